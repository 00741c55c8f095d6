"""A certificate under `secrets` that the gate may not read."""

from dataclasses import replace

from knative_stack.changes.unread_secrets import add_stand_ins
from knative_stack.cluster.receipt import Receipt, ReceiptAndInventory
from knative_stack.desired import build
from knative_stack.kube.objects import SECRET, ObjectRef
from tests.unit.cluster_model import cluster, findings

SITE = ObjectRef(*SECRET, "default", "site")


def test_its_stand_in_is_not_taken_for_a_broken_certificate(real, stack_of, release):
    secrets = {SITE.key: {"tls.crt": {"secure": "v1:a"}, "tls.key": {"secure": "v1:b"}}}
    stack = stack_of(secrets=secrets, tls={"secret": SITE.key})
    receipt = Receipt(stack.label, "0123abcd", release.version, None, {SITE: "v1"})
    live = replace(cluster(stack, release), stored=ReceiptAndInventory(receipt), unread_secrets={SITE})
    add_stand_ins(live, build(stack, release), stack.label)
    assert "cannot serve" not in findings(stack, release, live)
