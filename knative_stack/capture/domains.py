"""`tls` and `domains`, from a live install."""

from knative_stack.cluster.snapshot import Snapshot
from knative_stack.kube.objects import Obj


def capture_routing(live: Snapshot) -> Obj:
    return {}
