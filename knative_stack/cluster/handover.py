"""Hand routes over to another ingress.

When the ingress class changes, Knative changes only the class annotation of each route's internal Ingress object. Its
status still has the old ingress's conditions and addresses, so the route stays Ready whether or not the new ingress
serves it, and Traefik never updates them. The object also keeps the old ingress's finalizer, which no controller would
remove.
"""

from collections.abc import Collection, Mapping

from knative_stack.cluster.client import Client
from knative_stack.cluster.removal import set_metadata
from knative_stack.cluster.snapshot import read_many
from knative_stack.knative.serving.annotations import INGRESS_CLASS
from knative_stack.knative.serving.kinds import knative_readiness
from knative_stack.knative.serving.names import INGRESS_API_VERSION
from knative_stack.kube.objects import ObjectRef, Objects, service_at
from knative_stack.kube.status import NotReady

_FINALIZER = "ingresses.networking.internal.knative.dev"


def class_obstacle(client: Client, moving: Mapping[ObjectRef, str]) -> NotReady | None:
    """Return an obstacle if Knative has not yet given one of the routes its new class, and otherwise None."""
    for ref, live in _read(client, moving).items():
        if INGRESS_CLASS.read(live["metadata"]) != moving[ref]:
            return NotReady(
                f"Knative has not moved the route {ref.key} to {moving[ref]}. It does so once that is Ready."
            )
    return None


def ask_again(client: Client, ref: ObjectRef) -> None:
    """Remove the old ingress's finalizer and `status.observedGeneration`, so that the new ingress must report.

    The route is served as before in the meantime.
    """
    if not (live := client.get(INGRESS_API_VERSION, ref)):
        return
    if _FINALIZER in (finalizers := live["metadata"].get("finalizers", [])):
        set_metadata(client, live, {"finalizers": [name for name in finalizers if name != _FINALIZER]})
    client.request("PATCH", f"{client.path(INGRESS_API_VERSION, ref)}/status", {"status": {"observedGeneration": None}})


def handover_obstacle(
    client: Client, moving: Mapping[ObjectRef, str], to_be_deleted: Collection[ObjectRef]
) -> NotReady | None:
    """Return an obstacle until the handover is complete, and then None.

    It is complete when the new ingress has made every route ready, and no route's cluster-local host resolves to one of
    the Services in `to_be_deleted`, which are about to be deleted.
    """
    for ref, live in _read(client, moving).items():
        if knative_readiness(live):
            return NotReady(f"{moving[ref]} has not made the route {ref.key} ready. Does its controller run?")
    for service in client.each("v1", "Service", fieldSelector="spec.type=ExternalName"):
        target = service_at(service["spec"]["externalName"])
        if target in to_be_deleted and service["metadata"].get("ownerReferences"):
            return NotReady(
                f"{ObjectRef.of(service)} still points to {target}, which this change deletes. "
                "Does the new ingress have a Service for cluster-local hosts?"
            )
    return None


def _read(client: Client, moving: Mapping[ObjectRef, str]) -> Objects:
    return read_many(client, dict.fromkeys(moving, INGRESS_API_VERSION))
