"""Delete or orphan an object, and tell what a deletion is waiting for."""

import time
from collections.abc import Callable, Collection, Iterable
from http import HTTPStatus
from typing import TypeVar

from knative_stack.cluster.client import ApiError, Client
from knative_stack.cluster.pods import Pod
from knative_stack.cluster.snapshot import read_pods
from knative_stack.kinds import kind_of
from knative_stack.kube.bookkeeping import FIELD_MANAGER, PREFIXES
from knative_stack.kube.objects import PVC, Listing, Obj, ObjectRef
from knative_stack.kube.status import NotReady

_Result = TypeVar("_Result")
_ATTEMPTS = 8
_PAUSE = 0.2


def delete(client: Client, live: Obj) -> None:
    """Start deleting the object, if it still has the same UID. A built-in workload is deleted after its pods."""
    ref = ObjectRef.of(live)
    # Foreground deletion ends with an update, which a webhook can block. So only built-in workloads use it.
    policy = "Foreground" if ref.is_built_in and kind_of(ref).pod else "Background"
    options = {"propagationPolicy": policy, "preconditions": {"uid": live["metadata"]["uid"]}}
    try:
        client.request("DELETE", client.path(live["apiVersion"], ref), options)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise


def unmark(client: Client, live: Obj) -> None:
    """Orphan the object: remove the stack's labels, annotations and field manager, and change nothing else."""
    metadata = live["metadata"]
    patch: Obj = {
        field: {key: None for key in metadata.get(field) or () if key.startswith(PREFIXES)}
        for field in ("labels", "annotations")
    }
    # An empty list would leave the managers as they are.
    patch["managedFields"] = [e for e in metadata.get("managedFields", []) if e["manager"] != FIELD_MANAGER] or [{}]
    set_metadata(client, live, patch)


def set_metadata(client: Client, live: Obj, patch: Obj) -> Obj:
    """Patch the metadata and return the object. Raise ApiError with a conflict if it has changed since it was read."""
    unchanged = {"resourceVersion": live["metadata"]["resourceVersion"]}
    return client.request("PATCH", client.path(live["apiVersion"], ObjectRef.of(live)), {"metadata": patch | unchanged})


def again_on_conflict(action: Callable[[], _Result]) -> _Result:
    """Return the action's result, retrying after a conflict. A controller may update a status at any moment."""
    for attempt in range(1, _ATTEMPTS):
        try:
            return action()
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
        time.sleep(_PAUSE * attempt)
    return action()


def deletion_obstacle(client: Client, deleted: Obj) -> NotReady | None:
    """Return why the deleted object is still there, or None once it is gone."""
    ref = ObjectRef.of(deleted)
    live = client.get(deleted["apiVersion"], ref)
    if live and live["metadata"]["uid"] == deleted["metadata"]["uid"]:
        return NotReady(f"{ref} is still being deleted. {_finalizers(live)}")
    return None


def dependents_obstacle(client: Client, kinds: Listing, staying: Collection[ObjectRef]) -> NotReady | None:
    """Return an obstacle while an object of these kinds is terminating or has an owner, and otherwise None.

    Such an object is being deleted with its owner, and may need its controller to finish. Those in `staying` are
    ignored.
    """
    for kind, api_version in kinds.items():
        for live in client.each(api_version, kind.kind):
            metadata = live["metadata"]
            has_an_owner = any(owner["kind"] != "Namespace" for owner in metadata.get("ownerReferences", []))
            if ObjectRef.of(live) not in staying and (has_an_owner or "deletionTimestamp" in metadata):
                return NotReady(
                    f"{ObjectRef.of(live)} has not been garbage-collected with its owner yet. {_finalizers(live)}"
                )
    return None


def mount_obstacle(client: Client, refs: Collection[ObjectRef]) -> NotReady | None:
    """Return an obstacle while a pod mounts one of the PVCs among these objects, and otherwise None.

    A PVC that was deleted now would stay Terminating, and its data would be lost later, when the pod stops.
    """
    pvcs = [ref for ref in refs if ref.type == PVC]
    pods = read_pods(client) if pvcs else []
    for pvc in pvcs:
        for pod in pods_mounting(pvc, pods):
            return NotReady(f"{pvc} is not deleted while {pod} mounts it.")
    return None


def pods_mounting(pvc: ObjectRef, pods: Iterable[Pod]) -> list[Pod]:
    return [pod for pod in pods if pod.namespace == pvc.namespace and pvc.name in pod.pvcs]


def _finalizers(live: Obj) -> str:
    return f"Its finalizers: {', '.join(live['metadata'].get('finalizers') or ['none'])}."
