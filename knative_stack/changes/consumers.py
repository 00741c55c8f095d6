"""Find the undeclared consumers of objects: whatever keeps running from a pod spec that the config does not declare.

These are routed revisions, the workloads of others, and pods that a new template does not replace.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from knative_stack.cluster.snapshot import Snapshot
from knative_stack.desired import Desired
from knative_stack.kinds import kind_of
from knative_stack.kinds.references import references
from knative_stack.knative.serving.names import KNATIVE_SERVICE, REVISION, SERVICE_API_VERSION
from knative_stack.knative.serving.traffic import named_revisions, routed_revisions
from knative_stack.kube.objects import (
    CONFIG_MAP,
    CRON_JOB,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    POD,
    PRIORITY_CLASS,
    REPLICA_SET,
    SECRET,
    SERVICE_ACCOUNT,
    STATEFUL_SET,
    Listing,
    Obj,
    ObjectRef,
    Objects,
    controller_of,
)
from knative_stack.kube.paths import get
from knative_stack.kube.runtime import REPLICAS
from knative_stack.kube.status import has_condition

# An object of these kinds that has left the config is not deleted while a consumer references it.
PROTECTED_WHILE_IN_USE = (CONFIG_MAP, SECRET, SERVICE_ACCOUNT, PRIORITY_CLASS)
_SEARCHED = {
    **dict.fromkeys((DEPLOYMENT, STATEFUL_SET, DAEMON_SET, REPLICA_SET), "apps/v1"),
    **dict.fromkeys((JOB, CRON_JOB), "batch/v1"),
    **dict.fromkeys((POD, SERVICE_ACCOUNT), "v1"),
    REVISION: SERVICE_API_VERSION,
}
_DEEPEST_OWNER = 5


class Consumer(NamedTuple):
    # What a report calls it: for a pod, its workload.
    name: ObjectRef
    obj: Obj


def search_around(targets: Iterable[ObjectRef]) -> Listing:
    """Return the look-ups of everything that could reference one of these objects."""
    namespaces = {target.namespace for target in targets}
    return {ObjectRef(*kind, namespace, ""): version for namespace in namespaces for kind, version in _SEARCHED.items()}


def undeclared_consumers(desired: Desired, live: Snapshot, deleted: Collection[ObjectRef]) -> Iterator[Consumer]:
    """Yield the undeclared consumers that the gate has read, and that remain once the `deleted` objects are gone."""
    known = live.others | live.objects
    for ref, service in (live.services | desired.objects).items():
        if ref.type != KNATIVE_SERVICE or ref in deleted:
            continue
        if ref not in desired.objects:
            yield Consumer(ref, service)
        routed = named_revisions(service) if ref in desired.objects else routed_revisions(service)
        yield from (Consumer(revision, known[revision]) for revision in routed if revision in known)
    for ref, obj in known.items():
        if ref.type not in _SEARCHED or _is_over(ref, obj):
            continue
        top = _top_owner(ref, known)
        if top in desired.objects:
            if top != ref and ref.type == POD and _keeps_old_pods(top, desired.objects[top]):
                yield Consumer(top, obj)
        elif top.type != REVISION and top not in deleted:
            yield Consumer(top, obj)


def consumers_by_object(running: Iterable[Consumer]) -> dict[ObjectRef, list[ObjectRef]]:
    """Map each object that is referenced, even as optional, to the names of the consumers that reference it."""
    consumers: dict[ObjectRef, set[ObjectRef]] = {}
    for name, obj in running:
        for reference in references(ObjectRef.of(obj), obj, optional_too=True):
            consumers.setdefault(reference.target, set()).add(name)
    return {target: sorted(names) for target, names in consumers.items()}


def _is_over(ref: ObjectRef, obj: Obj) -> bool:
    """Whether it will start no container again. A Deployment keeps its old ReplicaSets at zero."""
    has_ended = has_condition(obj, "Complete", "True") or has_condition(obj, "Failed", "True")
    has_ended = has_ended or get(obj, ("status", "phase")) in ("Succeeded", "Failed")
    return has_ended or "deletionTimestamp" in obj["metadata"] or (ref.type == REPLICA_SET and get(obj, REPLICAS) == 0)


def _top_owner(ref: ObjectRef, known: Objects) -> ObjectRef:
    """The object's controller's controller, and so on up to a revision or to one that the gate has not seen."""
    for _ in range(_DEEPEST_OWNER):
        owner = controller_of(known[ref]) if ref in known and ref.type != REVISION else None
        ref = owner or ref
    return ref


def _keeps_old_pods(ref: ObjectRef, wanted: Obj) -> bool:
    """Whether pods of an earlier template may still run once the declared workload is ready. A Job is replaced."""
    strategy = get(wanted, ("spec", "updateStrategy"))
    is_partial_rollout = get(strategy, ("type",)) == "OnDelete" or get(strategy, ("rollingUpdate", "partition"))
    return bool(is_partial_rollout or get(wanted, ("spec", "paused")) or not (kind_of(ref).rolls or ref.type == JOB))
