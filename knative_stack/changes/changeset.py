"""Desired against live, for every object."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from knative_stack.changes.claims import claims_of
from knative_stack.changes.comparison import Comparison, Surroundings, compare_object
from knative_stack.changes.deviations import Deviation, deviations
from knative_stack.changes.outcomes import Outcome, Removal
from knative_stack.changes.owners import other_owner
from knative_stack.changes.replacement import holds_data, pinned_fields, replacing_fields, stays_when_undeclared
from knative_stack.cluster.pods import pods_of
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import Stack
from knative_stack.config.stack import Discard
from knative_stack.desired import Desired
from knative_stack.kinds import normalized
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.kube.bookkeeping import RETAINED, STACK_LABEL
from knative_stack.kube.display import short_path
from knative_stack.kube.objects import CRD, HPA, Listing, Obj, ObjectRef, Objects, labels, targets_of
from knative_stack.kube.ownership import ownership
from knative_stack.kube.paths import Path, changes_template, get, show, within
from knative_stack.kube.runtime import REPLICAS
from knative_stack.releases import Release


class Action(StrEnum):
    DELETE = "deleted"
    # It loses the stack's marks, and goes on running.
    KEEP = "kept"
    REPLACE = "replaced"
    CHANGE = "changed"
    CREATE = "created"
    ADOPT = "adopted"


@dataclass(frozen=True)
class ObjectChange:
    ref: ObjectRef
    action: Action
    # For a new object of the release, only where it differs from upstream's. A changed object has none if its
    # declaration changes and no live value does.
    fields: Sequence[Deviation] = ()
    # For a Deployment whose pods are replaced, how many there are.
    restarts: int | None = None
    # The object is deleted or replaced, and holds data that no manifest brings back.
    loses_data: bool = False
    # The changed fields that cannot change in place.
    fixed: Sequence[Path] = ()
    # The values that the cluster removes or works out anew, because of the other changes.
    left_to_cluster: Sequence[Deviation] = ()
    # The fields that go only if they are first made ours: an apply removes nothing else.
    claimed: Sequence[Path] = ()
    # The pinned fields that are believed to be what a new object would have, though they are not declared so.
    assumed: Sequence[Path] = ()
    # The fields that are no longer declared, and stay because they cannot change.
    staying: Sequence[Path] = ()

    @property
    def is_removal(self) -> bool:
        """Whether the object leaves the stack."""
        return self.action in (Action.DELETE, Action.KEEP)


@dataclass
class ChangeSet:
    """All that `up` writes. An object that is not in `objects` is not written."""

    objects: dict[ObjectRef, ObjectChange] = field(default_factory=dict)
    # Fields that kubectl set, and that the config does not declare.
    undeclared: list[tuple[ObjectRef, Deviation, Outcome]] = field(default_factory=list)
    # CRDs and namespaces that the stack no longer declares, and that stay on the cluster with its marks.
    retained: list[ObjectRef] = field(default_factory=list)
    # For each live object, the fields that Pulumi must leave as they are.
    pinned: dict[ObjectRef, list[Path]] = field(default_factory=dict)
    # The objects that are as declared, and in which Pulumi would see a difference all the same.
    settled: set[ObjectRef] = field(default_factory=set)
    # Upstream's objects of each part that this change takes off the cluster.
    withdrawn: Objects = field(default_factory=dict)
    # What the report and the config call each declared or live object.
    targets: dict[ObjectRef, str] = field(default_factory=dict)

    def target(self, ref: ObjectRef) -> str:
        return self.targets.get(ref) or str(ref)

    def wish(self, stack: Stack, ref: ObjectRef) -> str | None:
        """What `removals` says of the object. A target may name the kind's group also where it need not."""
        return stack.config.removals.get(self.target(ref)) or stack.config.removals.get(ref.qualified)

    def discards(self, entry: Discard, ref: ObjectRef, path: Path) -> bool:
        """Whether the entry names this field or one around it, in any of the ways that the gate writes a path."""
        if entry.target not in (self.target(ref), ref.qualified):
            return False
        outer_paths = [path[:end] for end in range(1, len(path) + 1)]
        return any(entry.path in (show(outer), show(outer, quote=False), short_path(outer)) for outer in outer_paths)

    def action(self, ref: ObjectRef) -> Action | None:
        return self.objects[ref].action if ref in self.objects else None

    def fields(self, ref: ObjectRef) -> Sequence[Deviation]:
        return self.objects[ref].fields if ref in self.objects else ()

    def alters(self, ref: ObjectRef) -> bool:
        """Whether `up` creates or deletes the object, or changes a field of it. Adopting it as it is does not count."""
        return self.action(ref) in (Action.CREATE, Action.DELETE) or bool(self.fields(ref))


def compare(desired: Desired, live: Snapshot, stack: Stack, earlier: Sequence[Release] = ()) -> ChangeSet:
    """What `up` will do. `earlier` are the other releases that live objects come from."""
    changes = ChangeSet(
        targets=targets_of(desired.objects | live.objects), withdrawn=_withdrawn(desired, stack, earlier)
    )
    surroundings = _surroundings(changes, desired, live, stack, earlier)
    for ref in sorted(live.objects.keys() - desired.objects.keys()):
        _add_dropped_object(changes, live.objects[ref], stack, live.others)
    for ref, wanted in desired.objects.items():
        if ref in live.objects:
            comparison = compare_object(live.objects[ref], wanted, surroundings)
            _add_existing_object(changes, comparison, desired, live, stack.label)
        else:
            changes.objects[ref] = _creation(ref, wanted, desired.release.objects.get(ref))
    return changes


def lookups(desired: Desired, live: Snapshot) -> Listing:
    """The autoscalers of others, where the config leaves out replicas that a write would reset."""
    wanted: Listing = {}
    for ref, obj in desired.objects.items():
        current = live.objects.get(ref)
        is_left_out = current and get(obj, REPLICAS) is None and get(current, REPLICAS) not in (None, 1)
        if current and is_left_out and ownership(current, REPLICAS).removable:
            wanted[ObjectRef(*HPA, ref.namespace, "")] = "autoscaling/v2"
    return wanted


def _withdrawn(desired: Desired, stack: Stack, earlier: Sequence[Release]) -> Objects:
    staying = [] if stack.config.uninstall else desired.release.parts
    return {
        ref: obj
        for release in (*earlier, desired.release)
        for ref, obj in release.objects.items()
        if ref not in desired.sources and release.origins[ref] not in staying
    }


def _surroundings(
    changes: ChangeSet, desired: Desired, live: Snapshot, stack: Stack, earlier: Sequence[Release]
) -> Surroundings:
    forms = live.receipt.stored_forms if live.receipt else {}
    return Surroundings(
        live={ref: obj for ref, obj in live.others.items() if ref.type == HPA} | live.objects,
        desired=desired.objects,
        stack=stack.label,
        releases=[release.objects for release in (desired.release, *earlier)],
        receipted=frozenset(live.ledger.objects_of(stack.label)),
        stored_forms={ref: forms[name] for ref, name in changes.targets.items() if name in forms},
        is_discarded=lambda ref, path: any(changes.discards(entry, ref, path) for entry in stack.config.discard),
    )


def _add_dropped_object(changes: ChangeSet, live: Obj, stack: Stack, others: Objects) -> None:
    """An object that was the stack's is deleted, unless it is kept, is of a retained kind or has another owner now."""
    ref, is_labelled = ObjectRef.of(live), STACK_LABEL in labels(live)
    wish = changes.wish(stack, ref)
    if wish is None and (stack.config.uninstall or ref in changes.withdrawn) and ref.type in RETAINED:
        # A namespace, or a CRD of the user's, may hold what the stack knows nothing of.
        wish = "delete" if ref.type == CRD and ref in changes.withdrawn else "keep"
    if wish == "keep":
        changes.objects[ref] = ObjectChange(ref, Action.KEEP)
    elif ref.type in RETAINED and wish is None:
        if is_labelled:
            changes.retained.append(ref)
    elif is_labelled or not other_owner(live, None, stack.label):
        loses_data = holds_data(live) or bool(claims_of(live, others))
        changes.objects[ref] = ObjectChange(ref, Action.DELETE, loses_data=loses_data)


def _add_existing_object(
    changes: ChangeSet, comparison: Comparison, desired: Desired, live: Snapshot, stack: str
) -> None:
    ref, current, wanted = comparison.ref, live.objects[comparison.ref], desired.objects[comparison.ref]
    fixed = replacing_fields(current, wanted, comparison.changes)
    is_replaced = bool(fixed) and comparison.is_presumed_in_state
    pinned: list[Path] = []
    if is_replaced:
        action = Action.REPLACE
        comparison.replace_object()
    else:
        is_adopted = labels(current).get(STACK_LABEL) != stack or not comparison.is_presumed_in_state
        action = Action.ADOPT if is_adopted else Action.CHANGE
        pinned = pinned_fields(current, wanted, comparison.changes, comparison.defaulted)
        changes.pinned[ref] = pinned + [REPLICAS] * comparison.hands_over_replicas
    for each in comparison.fields:
        if each.outcome not in (Outcome.CHANGES, Outcome.IGNORED):
            changes.undeclared.append((ref, each.deviation, each.outcome))
    fields = comparison.changes
    if not (comparison.is_written or fields or action == Action.ADOPT):
        if comparison.misleads_provider:
            changes.settled.add(ref)
        return
    rolls = desired.counts_pods_of(ref) and (is_replaced or changes_template(f.path for f in fields))
    left = [each for each in comparison.left_to_cluster if not _is_within(each.path, pinned)]
    changes.objects[ref] = ObjectChange(
        ref,
        action,
        fields,
        restarts=len(pods_of(current, live.pods)) if rolls else None,
        loses_data=is_replaced and holds_data(current),
        fixed=fixed,
        left_to_cluster=left,
        claimed=[] if is_replaced else [each.path for each in [*fields, *left] if _needs_claim(each, wanted)],
        staying=[
            f.deviation.path for f in comparison.fields if f.removal != Removal.NOW and _was_given_up(ref, f.deviation)
        ],
        assumed=[each.path for each in comparison.folded if _is_assumed(ref, each, pinned)],
    )


def _needs_claim(deviation: Deviation, wanted: Obj) -> bool:
    """Whether the live value is to go, and leaving it out of our apply would not be enough for that."""
    owner, declared = deviation.owner, get(wanted, deviation.path)
    # A list that we own is written whole. A mapping may only seem to be ours whole, because we once sent it empty.
    is_in_a_list = owner.whole is not None and isinstance(get(wanted, owner.whole), list)
    is_ours_alone = owner.ours_by_name and not owner.has_other_managers
    return not declared and deviation.live is not None and not (is_in_a_list or is_ours_alone)


def _was_given_up(ref: ObjectRef, deviation: Deviation) -> bool:
    return deviation.owner.ours and stays_when_undeclared(ref, deviation.path)


def _is_assumed(ref: ObjectRef, folded: Deviation, pinned: list[Path]) -> bool:
    """Whether only the table of defaults says that pinning this field loses no change. Knative judges its own."""
    is_excused = ref.type == KNATIVE_SERVICE or stays_when_undeclared(ref, folded.path)
    return (folded.owner.ours or not folded.addition) and _is_within(folded.path, pinned) and not is_excused


def _is_within(path: Path, outer_paths: list[Path]) -> bool:
    return any(within(path, outer) for outer in outer_paths)


def _creation(ref: ObjectRef, wanted: Obj, upstream: Obj | None) -> ObjectChange:
    identity = {key: value for key, value in wanted["metadata"].items() if key in ("name", "namespace")}
    base = upstream or {"apiVersion": wanted["apiVersion"], "kind": ref.kind, "metadata": identity}
    if base is wanted:
        return ObjectChange(ref, Action.CREATE)
    # The summary has the fields that are declared at their defaults apart from the others.
    old, new = normalized(base), normalized(wanted)
    return ObjectChange(
        ref, Action.CREATE, [d for d in deviations(base, wanted) if get(old, d.path) != get(new, d.path)]
    )
