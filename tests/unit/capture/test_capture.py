"""What `capture` reads from the receipt. tests/cluster/test_gate.py has it against a real API server."""

import base64

import yaml

from knative_stack.capture import describe
from knative_stack.cluster.receipt import Delegation, Receipt, ReceiptAndInventory
from knative_stack.knative.serving.names import config_map
from knative_stack.releases import Store
from tests.unit.cluster_model import cluster


def public_key(filler):
    blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + filler * 32
    return f"ssh-ed25519 {base64.b64encode(blob).decode()}"


def test_the_approvers_and_the_delegates_in_force_are_captured(stack_of, release, folder):
    approval = {
        "required": True,
        "approvers": {"founder": public_key(b"a")},
        "delegates": {"ci": {"key": public_key(b"b"), "may": ["image", "traffic"]}},
    }
    stack = stack_of(approval=approval)
    delegation = Delegation.model_construct(delegates=stack.config.approval.delegates)
    live = cluster(stack, release)
    live.stored = ReceiptAndInventory(
        Receipt("test", "change", release.version, approval["approvers"], {}, delegation=delegation)
    )
    config = yaml.safe_load(describe(release.version, live, Store(folder), folder))["config"]
    assert config["knative-stack:approval"] == approval


def test_a_missing_key_that_the_stack_adds_is_named_once(stack_of, release, folder):
    live = cluster(stack_of(), release, by="kubectl")
    del live.objects[config_map("config-network")]["data"]["ingress-class"]
    lines = describe(release.version, live, Store(folder), folder).splitlines()
    assert [line for line in lines if "ingress-class" in line] == [
        "# Not expressed: ConfigMap/knative-serving/config-network data.ingress-class is missing"
    ]
