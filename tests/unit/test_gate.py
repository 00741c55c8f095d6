"""What the gate plans to write into the receipt and the inventory. tests/cluster does the same on a real API server."""

import json
from dataclasses import replace

import pytest

from knative_stack import gate
from knative_stack.cluster.receipt import Receipt
from knative_stack.releases import Store, load_release
from tests.unit.cluster_model import cluster


@pytest.fixture
def store(folder):
    return Store(folder)


@pytest.fixture
def review(store, monkeypatch):
    def plan(stack, live):
        monkeypatch.setattr(gate, "Client", lambda context: None)
        monkeypatch.setattr(gate, "_read_cluster", lambda *_: live)
        monkeypatch.setattr(gate, "read_objects", lambda *_: {})
        monkeypatch.setattr(gate, "look_up", lambda *_: ({}, set()))
        return gate.review(stack, store)

    return plan


def after(plan, stack, release):
    """The cluster once the plan's `up` is done."""
    live = cluster(stack, release)
    live.stored = replace(live.stored, receipt=plan.receipt, inventory=plan.inventory)
    return live


def test_with_nothing_to_change_the_receipt_and_inventory_stay_as_they_are(review, stack_of, release):
    stack = stack_of(capacity={"reserve": {"cpu": "500m"}})
    install = review(stack, cluster(stack, release, by=None))
    assert install.receipt.objects.keys() == release.objects.keys()
    assert install.receipt.config == {"capacity": {"reserve": {"cpu": "500m"}}}
    again = review(stack, after(install, stack, release))
    assert (again.receipt, again.inventory) == (install.receipt, install.inventory)


def test_each_change_has_a_receipt_of_its_own(review, stack_of, release):
    install = review(stack_of(), cluster(stack_of(), release, by=None))
    change = review(stack_of(gateway={"serviceType": "ClusterIP"}), after(install, stack_of(), release))
    assert change.decision.change.follows == install.receipt.change != change.receipt.change


def test_the_version_that_an_adoption_upgraded_is_kept_until_the_next_upgrade(real, review, store, stack_of, release):
    by_kubectl = cluster(stack_of(version="v1.21.1"), load_release("v1.21.1", store), by="kubectl")
    adoption = review(stack_of(), by_kubectl)
    live = after(adoption, stack_of(), release)
    assert adoption.receipt.adopted_from == review(stack_of(), live).receipt.adopted_from == "v1.21.1"
    assert review(stack_of(version="v1.23.0"), live).receipt.adopted_from is None
    assert review(stack_of(), cluster(stack_of(), release, by="kubectl")).receipt.adopted_from is None


def test_an_old_receipt_stays_byte_for_byte_until_there_is_a_change(review, stack_of, release):
    stack = stack_of(capacity={"reserve": {"cpu": "500m"}})
    install = review(stack, cluster(stack, release, by=None))
    live, old = after(install, stack, release), replace(install.receipt, format=1).manifest()
    live.stored = replace(live.stored, receipt=Receipt.of(old))
    assert review(stack, live).receipt.manifest() == old
    changed = review(stack_of(gateway={"serviceType": "ClusterIP"}), live).receipt
    assert json.loads(changed.manifest()["data"]["receipt.json"])["format"] == 4
