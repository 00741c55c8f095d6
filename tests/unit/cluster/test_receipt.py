import json

import pytest

from knative_stack.cluster.receipt import Receipt, ReceiptAndInventory
from knative_stack.errors import StackError
from knative_stack.knative.serving.names import INVENTORY, KNATIVE_SERVICE, RECEIPT
from knative_stack.kube.objects import DEPLOYMENT, NAMESPACE, SECRET, ObjectRef

TOKEN = ObjectRef(*SECRET, "default", "token")
OWN = ObjectRef(*DEPLOYMENT, "knative-serving", "controller")
ROLE = ObjectRef("rbac.authorization.k8s.io", "ClusterRole", "", "a role")
LISTING = {TOKEN: "v1", OWN: "apps/v1", ROLE: "rbac.authorization.k8s.io/v1"}
LINES = [
    "apps/v1 Deployment knative-serving controller",
    "rbac.authorization.k8s.io/v1 ClusterRole  a role",
    "v1 Secret default token",
]
FORMAT_1 = {
    "adopted_from": None,
    "approvers": None,
    "change": "0123abcd",
    "config": {},
    "format": 1,
    "objects": LINES,
    "stack": "prod",
    "version": "v1.22.0",
}


class Stored:
    """Stands for a client."""

    def __init__(self, receipt=None, inventory=None):
        self.data = {RECEIPT: receipt and {"receipt.json": receipt}, INVENTORY: inventory and {"objects": inventory}}

    def get(self, _, ref):
        metadata = {"name": ref.name, "namespace": ref.namespace}
        return self.data[ref] and {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata,
            "data": self.data[ref],
        }


def test_format_1_is_read_whole_and_written_back_byte_for_byte():
    text = json.dumps(FORMAT_1, indent=1)
    read = ReceiptAndInventory.read(Stored(text, "\n".join(LINES)))
    assert read.objects_of("prod") == read.inventory == LISTING
    assert read.objects_of("another") == {}
    assert read.receipt.manifest()["data"] == {"receipt.json": text}
    assert read.inventory_manifest()["data"] == {"objects": "\n".join(LINES)}


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (Stored("{"), "receipt is damaged"),
        (Stored(json.dumps(FORMAT_1 | {"format": 99})), "Upgrade it"),
        (Stored(inventory="v1 Secret"), "inventory is damaged"),
    ],
)
def test_a_receipt_or_inventory_that_cannot_be_read_is_named(stored, message):
    with pytest.raises(StackError, match=message):
        ReceiptAndInventory.read(stored)


def test_the_inventory_lists_what_no_later_run_would_look_for():
    read = ReceiptAndInventory(Receipt("prod", "0123abcd", "v1.22.0", None, {OWN: "apps/v1"}))
    found_anyway = {
        ObjectRef(*KNATIVE_SERVICE, "default", "web"): "serving.knative.dev/v1",
        ObjectRef(*NAMESPACE, "", "shop"): "v1",
    }
    assert set(read.inventory_for({OWN: "apps/v1"}, LISTING | found_anyway, upstream={OWN, ROLE})) == {TOKEN, ROLE}
    assert set(read.inventory_for({OWN: "apps/v1"}, {}, upstream={OWN})) == {OWN}
