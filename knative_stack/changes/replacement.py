"""The fields that cannot change. To change one, `up` deletes the object and creates it again."""

from collections.abc import Iterable

from knative_stack.changes.deviations import Deviation
from knative_stack.kinds import kind_of
from knative_stack.kube.objects import CONFIG_MAP, POD, PVC, SECRET, SERVICE, Obj, ObjectRef
from knative_stack.kube.paths import Path, get, overlap, within


def holds_data(live: Obj) -> bool:
    """Return whether deleting the object can lose data. Deleting a StatefulSet can also delete its PVCs."""
    deletes_pvcs = get(live, ("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")) == "Delete"
    return deletes_pvcs or kind_of(ObjectRef.of(live)).holds_data


def stays_when_undeclared(ref: ObjectRef, path: Path) -> bool:
    """Return whether this is an immutable field of a PVC. No longer declaring it must not replace the PVC."""
    return ref.type == PVC and any(overlap(path, fixed) for fixed in kind_of(ref).fixed)


def replacing_fields(live: Obj, wanted: Obj, changes: Iterable[Deviation]) -> list[Path]:
    """The paths of those changes that need a new object."""
    fixed = fixed_fields(live, wanted)
    return [change.path for change in changes if any(overlap(change.path, path) for path in fixed)]


def is_fixed(live: Obj, wanted: Obj, path: Path) -> bool:
    """Whether the field is, or is part of, one that cannot change."""
    return any(within(path, fixed) for fixed in fixed_fields(live, wanted))


def fixed_fields(live: Obj, wanted: Obj) -> list[Path]:
    """Return the immutable fields of this object."""
    kind = ObjectRef.of(wanted).type
    if kind == POD:
        return [("spec", name) for name in sorted(live.get("spec", {}).keys() | wanted.get("spec", {}).keys())]
    fixed = list(kind_of(ObjectRef.of(wanted)).fixed)
    if kind == SERVICE and all(get(obj, ("spec", "type")) == "LoadBalancer" for obj in (live, wanted)):
        fixed.append(("spec", "loadBalancerClass"))
    if kind in (CONFIG_MAP, SECRET) and (live.get("immutable") or wanted.get("immutable")):
        fixed += [("binaryData",), ("data",)] if kind == CONFIG_MAP else [("data",)]
        if live.get("immutable"):
            fixed.append(("immutable",))
    return fixed
