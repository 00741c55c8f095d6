"""With a stand-in for the provider resource, so these prove the wiring only."""

import pulumi
import pulumi_kubernetes
import pytest

from knative_stack.components import make_provider
from knative_stack.components.provider import given_provider


class Provider:
    def __init__(self, name, **inputs):
        self.inputs = inputs


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setattr(pulumi_kubernetes, "Provider", Provider)


@pytest.mark.parametrize(
    ("constructor", "expected"), [(lambda self: None, None), (lambda self, upsert_existing_objects=None: None, True)]
)
def test_a_provider_that_knows_of_upserts_is_told_to_make_them(monkeypatch, constructor, expected):
    monkeypatch.setattr(pulumi_kubernetes.ProviderArgs, "__init__", constructor)
    assert make_provider("prod").inputs.get("upsert_existing_objects") is expected


def test_a_given_provider_must_be_ours_and_for_the_cluster_that_the_gate_read():
    ours = make_provider("prod")
    assert given_provider(pulumi.ResourceOptions(providers={"kubernetes": ours}), "prod") is ours
    with pytest.raises(pulumi.RunError, match="is for the context prod, but the gate read test"):
        given_provider(pulumi.ResourceOptions(provider=ours), "test")
    with pytest.raises(pulumi.RunError, match="is not from make_provider"):
        given_provider(pulumi.ResourceOptions(provider=Provider("own")), "prod")
