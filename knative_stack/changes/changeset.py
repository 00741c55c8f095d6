"""Desired against live, for every object."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from knative_stack.changes.comparison import Comparison, Surroundings, compare_object
from knative_stack.changes.deviations import Deviation, deviations
from knative_stack.changes.outcomes import Outcome, Removal
from knative_stack.changes.owners import other_owner
from knative_stack.changes.replacement import holds_data, pinned_fields, replacing_fields
from knative_stack.changes.restarts import changes_template, restarts_every_revision, restarts_later
from knative_stack.cluster.pods import pods_of
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.desired import Desired
from knative_stack.kube.bookkeeping import RETAINED, STACK_LABEL
from knative_stack.kube.objects import DEPLOYMENT, Obj, ObjectRef, labels
from knative_stack.kube.paths import Path, within
from knative_stack.releases import Release


class Action(StrEnum):
    DELETE = "deleted"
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


@dataclass
class ChangeSet:
    """All that `up` writes. An object that is not in `objects` is not written."""

    objects: dict[ObjectRef, ObjectChange] = field(default_factory=dict)
    # Fields that kubectl set, and that the config does not declare.
    undeclared: list[tuple[ObjectRef, Deviation, Outcome]] = field(default_factory=list)
    # CRDs and namespaces that the stack no longer declares, and that Pulumi leaves on the cluster.
    retained: list[ObjectRef] = field(default_factory=list)
    # The objects from which an update would remove more than `objects` lists, and those of them from which creating
    # over the object would too.
    lose_fields_on_update: set[ObjectRef] = field(default_factory=set)
    lose_fields_on_any_write: set[ObjectRef] = field(default_factory=set)
    # For each live object, the fields that Pulumi must leave as they are.
    pinned: dict[ObjectRef, list[Path]] = field(default_factory=dict)

    def action(self, ref: ObjectRef) -> Action | None:
        return self.objects[ref].action if ref in self.objects else None

    def fields(self, ref: ObjectRef) -> Sequence[Deviation]:
        return self.objects[ref].fields if ref in self.objects else ()

    def alters(self, ref: ObjectRef) -> bool:
        """Whether `up` creates or deletes the object, or changes a field of it. Adopting it as it is does not count."""
        return self.action(ref) in (Action.CREATE, Action.DELETE) or bool(self.fields(ref))

    def restarting_settings(self, *, later: bool = False) -> list[str]:
        """The changed settings that restart the pods of every Knative Service, at once or `later`."""
        keys = []
        for ref, change in self.objects.items():
            if change.action != Action.CREATE and restarts_later(ref) == later:
                keys += [str(f.path[-1]) for f in change.fields if restarts_every_revision(ref, f.path)]
        return keys


def compare(desired: Desired, live: Snapshot, stack: str, earlier: Sequence[Release] = ()) -> ChangeSet:
    """What `up` will do. `earlier` are the other releases that live objects come from."""
    changes = ChangeSet()
    releases = [release.objects for release in (desired.release, *earlier)]
    surroundings = Surroundings(
        live.objects, desired.objects, stack, releases, frozenset(live.ledger.objects_of(stack))
    )
    for ref in sorted(live.objects.keys() - desired.objects.keys()):
        _add_dropped_object(changes, live.objects[ref], stack)
    for ref, wanted in desired.objects.items():
        if ref in live.objects:
            _add_existing_object(changes, compare_object(live.objects[ref], wanted, surroundings), wanted, live, stack)
        else:
            changes.objects[ref] = _creation(ref, wanted, desired.release.objects.get(ref))
    return changes


def _add_dropped_object(changes: ChangeSet, live: Obj, stack: str) -> None:
    """An object that was the stack's is deleted, unless its kind is retained or it has been left to another owner."""
    ref, is_labelled = ObjectRef.of(live), STACK_LABEL in labels(live)
    if ref.type in RETAINED:
        if is_labelled:
            changes.retained.append(ref)
    elif is_labelled or not other_owner(live, None, stack):
        changes.objects[ref] = ObjectChange(ref, Action.DELETE, loses_data=holds_data(live))


def _add_existing_object(changes: ChangeSet, comparison: Comparison, wanted: Obj, live: Snapshot, stack: str) -> None:
    ref, current = comparison.ref, live.objects[comparison.ref]
    fixed = replacing_fields(current, wanted, comparison.changes)
    is_replaced = bool(fixed) and comparison.is_presumed_in_state
    if is_replaced:
        action = Action.REPLACE
        comparison.replace_object()
    else:
        is_adopted = labels(current).get(STACK_LABEL) != stack or not comparison.is_presumed_in_state
        action = Action.ADOPT if is_adopted else Action.CHANGE
        changes.pinned[ref] = pinned_fields(current, wanted, comparison.changes, comparison.defaulted)
    _add_unlisted_fields(changes, comparison)
    fields = comparison.changes
    if comparison.is_written or fields or action == Action.ADOPT:
        rolls = ref.type == DEPLOYMENT and (is_replaced or changes_template(f.path for f in fields))
        restarts = len(pods_of(current, live.pods)) if rolls else None
        changes.objects[ref] = ObjectChange(ref, action, fields, restarts, is_replaced and holds_data(current), fixed)


def _add_unlisted_fields(changes: ChangeSet, comparison: Comparison) -> None:
    """Note the hand edits, and the fields that a write which is not planned would remove."""
    ref, pinned = comparison.ref, changes.pinned.get(comparison.ref, [])
    for each in comparison.fields:
        if each.outcome not in (Outcome.CHANGES, Outcome.IGNORED):
            changes.undeclared.append((ref, each.deviation, each.outcome))
        if each.removal == Removal.NEXT_UPDATE and not any(within(each.deviation.path, path) for path in pinned):
            changes.lose_fields_on_update.add(ref)
            if each.deviation.in_atomic_value:
                changes.lose_fields_on_any_write.add(ref)


def _creation(ref: ObjectRef, wanted: Obj, upstream: Obj | None) -> ObjectChange:
    identity = {key: value for key, value in wanted["metadata"].items() if key in ("name", "namespace")}
    base = upstream or {"apiVersion": wanted["apiVersion"], "kind": ref.kind, "metadata": identity}
    return ObjectChange(ref, Action.CREATE, [] if base is wanted else list(deviations(base, wanted)))
