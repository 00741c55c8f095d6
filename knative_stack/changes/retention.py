"""Updates that lose stored data because of a retention policy, although they delete no object themselves."""

from knative_stack.changes.changeset import ChangeSet
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.desired import Desired
from knative_stack.kube.objects import HPA, PVC, STATEFUL_SET, VOLUME, Listing, Obj, ObjectRef
from knative_stack.kube.paths import Path, get, overlap, put_all
from knative_stack.kube.runtime import REPLICAS

_WHEN_SCALED: Path = ("spec", "persistentVolumeClaimRetentionPolicy", "whenScaled")
_FIRST_ORDINAL: Path = ("spec", "ordinals", "start")
_RECLAIM_POLICY: Path = ("spec", "persistentVolumeReclaimPolicy")
_MOST_REPLICAS: Path = ("spec", "maxReplicas")


def lookups(desired: Desired) -> Listing:
    """Return the look-ups of the undeclared StatefulSets that a declared autoscaler scales."""
    targets = filter(None, (_scaled_stateful_set(ref, obj) for ref, obj in desired.objects.items()))
    return {target: "apps/v1" for target in targets if target not in desired.objects}


def pvcs_deleted_by_scaling(ref: ObjectRef, desired: Desired, live: Snapshot, changes: ChangeSet) -> list[ObjectRef]:
    """Return the PVCs that `whenScaled: Delete` deletes after this change to a StatefulSet or to its autoscaler."""
    target = ref if ref.type == STATEFUL_SET else _scaled_stateful_set(ref, desired.objects.get(ref))
    before = target and (live.objects.get(target) or live.others.get(target))
    if not target or not before or (target in changes.objects and changes.objects[target].is_removal):
        return []
    after = _after(before, changes)
    if get(after, _WHEN_SCALED) != "Delete":
        return []
    old, new = _ordinals(before), _ordinals(after)
    if ref.type == HPA:
        old, new = new, new[: get(desired.objects[ref], _MOST_REPLICAS)]
    templates = [
        get(template, ("metadata", "name")) for template in get(before, ("spec", "volumeClaimTemplates")) or []
    ]
    return [
        ObjectRef(*PVC, target.namespace, f"{template}-{target.name}-{ordinal}")
        for ordinal in old
        if ordinal not in new
        for template in templates
    ]


def reclaims_released_volume(ref: ObjectRef, live: Snapshot, changes: ChangeSet) -> bool:
    """Return whether the change stops retaining a PV whose PVC is gone. Kubernetes then erases it at once."""
    before = live.objects.get(ref)
    if ref.type != VOLUME or not before or get(before, ("status", "phase")) != "Released":
        return False
    policies = [get(obj, _RECLAIM_POLICY) or "Retain" for obj in (before, _after(before, changes))]
    return bool(policies[0] == "Retain" != policies[1])


def _after(live: Obj, changes: ChangeSet) -> Obj:
    """Return the live object with the change's scale and policies. A value that someone else has set stays."""
    read = (REPLICAS, _FIRST_ORDINAL, _WHEN_SCALED, _RECLAIM_POLICY)
    fields = [each for each in changes.fields(ObjectRef.of(live)) if any(overlap(each.path, path) for path in read)]
    return put_all(live, {field.path: field.wanted for field in fields})


def _ordinals(stateful_set: Obj) -> range:
    first, replicas = get(stateful_set, _FIRST_ORDINAL) or 0, get(stateful_set, REPLICAS)
    return range(first, first + (1 if replicas is None else replicas))


def _scaled_stateful_set(ref: ObjectRef, obj: Obj | None) -> ObjectRef | None:
    """Return the StatefulSet that the object scales, if it is an autoscaler of one."""
    target = get(obj, ("spec", "scaleTargetRef")) if ref.type == HPA else None
    is_stateful_set = target and target.get("kind") == "StatefulSet"
    return ObjectRef(*STATEFUL_SET, ref.namespace, target["name"]) if target and is_stateful_set else None
