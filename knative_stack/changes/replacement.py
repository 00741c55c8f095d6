"""The fields that cannot change. To change one, Pulumi deletes the object and creates it again."""

from collections.abc import Iterable

from knative_stack.changes.deviations import Deviation
from knative_stack.kinds import kind_of
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.knative.serving.service_defaults import keeps_its_revision
from knative_stack.kube.objects import CLAIM, CONFIG_MAP, POD, SECRET, SERVICE, Obj, ObjectRef
from knative_stack.kube.ownership import ownership
from knative_stack.kube.paths import POD_SPEC, Path, get, overlap, within


def holds_data(live: Obj) -> bool:
    """Whether deleting the object can lose what no manifest brings back. A StatefulSet may take its claims with it."""
    deletes_claims = get(live, ("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")) == "Delete"
    return deletes_claims or kind_of(ObjectRef.of(live)).holds_data


def stays_when_undeclared(ref: ObjectRef, path: Path) -> bool:
    """Whether the field is a fixed one of a claim. To stop declaring it is no reason to lose the claim's data."""
    return ref.type == CLAIM and any(overlap(path, fixed) for fixed in kind_of(ref).fixed)


def replacing_fields(live: Obj, wanted: Obj, changes: Iterable[Deviation]) -> list[Path]:
    """The paths of those changes that need a new object."""
    fixed = _fixed_fields(live, wanted)
    return [change.path for change in changes if any(overlap(change.path, path) for path in fixed)]


def is_fixed(live: Obj, wanted: Obj, path: Path) -> bool:
    """Whether the field is, or is part of, one that cannot change."""
    return any(within(path, fixed) for fixed in _fixed_fields(live, wanted))


def pinned_fields(
    live: Obj, wanted: Obj, changes: Iterable[Deviation], defaulted: Iterable[Path], is_template_redeclared: bool | None
) -> list[Path]:
    """The fields that Pulumi is told to leave as they are, since writing them would cost more than the report says.

    The provider replaces an object when a fixed field is first declared, even at the value that it has. And writing a
    named revision's containers drops the defaults in them, which Knative denies.
    """
    if ObjectRef.of(wanted).type == KNATIVE_SERVICE:
        candidates = [path for path in defaulted if path[:-1] == POD_SPEC]
        if keeps_its_revision(live, wanted) and not is_template_redeclared:
            candidates += [(*POD_SPEC, field) for field in ("containers", "initContainers")]
    else:
        candidates = _fixed_fields(live, wanted)
    changing = [change.path for change in changes]
    pinned = []
    for path in candidates:
        # The provider takes ownership of a pinned field, so one that is the cluster's own is not pinned.
        is_ours = get(wanted, path) is not None or (get(live, path) is not None and ownership(live, path).removable)
        if is_ours and not any(overlap(path, other) for other in changing):
            pinned.append(path)
    return pinned


def _fixed_fields(live: Obj, wanted: Obj) -> list[Path]:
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
