"""Desired against live, for every object."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from knative_stack.changes.comparison import Comparison, Field, Surroundings, compare_object
from knative_stack.changes.consumers import (
    PROTECTED_WHILE_IN_USE,
    Consumer,
    consumers_by_object,
    search_around,
    undeclared_consumers,
)
from knative_stack.changes.deviations import Deviation, deviations
from knative_stack.changes.naming import fields_named, named_part
from knative_stack.changes.owners import other_owner
from knative_stack.changes.replacement import holds_data, replacing_fields, stays_when_undeclared
from knative_stack.changes.rolls import ON_REVISION, Rolls, plan_rolls, sources_that_differ
from knative_stack.cluster.pods import pods_of
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import Stack
from knative_stack.config.stack import Discard
from knative_stack.desired import Desired
from knative_stack.kinds import normalized
from knative_stack.kinds.references import DATA_FIELDS, keys_of
from knative_stack.knative.ingress import INGRESSES
from knative_stack.knative.settings.startup import values_at_start
from knative_stack.kube.bookkeeping import RETAINED, STACK_LABEL, declaration_digest
from knative_stack.kube.objects import CRD, HPA, NAMESPACE, PVC, Listing, Obj, ObjectRef, Objects, labels, targets_of
from knative_stack.kube.ownership import Ownership, Writer, ownership, written_by_us
from knative_stack.kube.paths import Path, changes_template, get, put_all, put_in_place, within_any
from knative_stack.kube.runtime import REPLICAS
from knative_stack.releases import Release

_GATEWAY_NAMESPACES = [ObjectRef(*NAMESPACE, "", each.gateway.service.namespace) for each in INGRESSES if each.gateway]


class Action(StrEnum):
    DELETE = "deleted"
    # It is orphaned: it loses the stack's labels and annotations, and goes on running.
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
    # The fields that are no longer declared, and stay because they cannot change.
    staying: Sequence[Path] = ()

    @property
    def is_removal(self) -> bool:
        """Whether the object leaves the stack."""
        return self.action in (Action.DELETE, Action.KEEP)

    @property
    def removed_paths(self) -> list[Path]:
        """The fields that lose their value, or are left to get a default."""
        removed = [each for each in self.fields if each.live is not None and (each.addition or not each.wanted)]
        return [each.path for each in (*removed, *self.left_to_cluster)]

    @property
    def data_keys(self) -> set[str]:
        """For a ConfigMap or a Secret, the keys that are added, changed or removed."""
        return {str(each.path[1]) for each in self.fields if each.path[0] in DATA_FIELDS and each.path[1:]}


@dataclass
class ChangeSet:
    """All that `up` writes. An object that is not in `objects` is not written."""

    objects: dict[ObjectRef, ObjectChange] = field(default_factory=dict)
    # For each object, the fields that someone added by hand.
    hand_edits: dict[ObjectRef, list[Field]] = field(default_factory=dict)
    # For each adopted object, the fields that only an earlier release declared. Its next write removes them.
    left_over: dict[ObjectRef, list[Path]] = field(default_factory=dict)
    # CRDs and namespaces that the stack no longer declares, and that stay on the cluster with its label.
    retained: list[ObjectRef] = field(default_factory=list)
    # For each object that may be written, the fields that must keep their live values.
    left_alone: dict[ObjectRef, list[Path]] = field(default_factory=dict)
    # Upstream's objects of each part that this change takes off the cluster.
    withdrawn: Objects = field(default_factory=dict)
    # What the report and the config call each declared or live object.
    targets: dict[ObjectRef, str] = field(default_factory=dict)
    # The objects that have left the config and stay for now, each with what still needs it.
    in_use: dict[ObjectRef, list[ObjectRef]] = field(default_factory=dict)
    # The objects of the entries under `manifests` that have `orphan: true`.
    orphaned: Collection[ObjectRef] = ()
    undeclared_consumers: list[Consumer] = field(default_factory=list)
    # The Jobs that have run as they are declared, and that their time to live has removed.
    finished: set[ObjectRef] = field(default_factory=set)
    # For each live object, the fields that `ignore` names.
    ignored: dict[ObjectRef, list[Path]] = field(default_factory=dict)
    rolls: Rolls = field(default_factory=Rolls)

    def target(self, ref: ObjectRef) -> str:
        return self.targets.get(ref) or str(ref)

    def is_named(self, ref: ObjectRef, target: str) -> bool:
        """Whether the config's `target` is this object. It may name the kind's group also where it need not."""
        return target in (self.target(ref), ref.qualified)

    def wish(self, stack: Stack, ref: ObjectRef) -> str | None:
        """Return `keep` or `delete` if the config says so of an object that leaves it, and None otherwise."""
        if ref in self.orphaned:
            return "keep"
        entries = stack.config.removals
        return next((entries[key] for key in self.removal_keys(ref) if key in entries), None)

    def removal_keys(self, ref: ObjectRef) -> list[str]:
        """The keys of `removals` that match the object, the most specific first."""
        wildcards = (ref._replace(name="*"), ref._replace(namespace="", name="*"))
        return [self.target(ref), ref.qualified, *(key for each in wildcards for key in (each.qualified, str(each)))]

    def discards(self, entry: Discard, ref: ObjectRef, path: Path) -> bool:
        """Whether the entry names this field, one around it, or the whole object."""
        return self.is_named(ref, entry.target) and (entry.path is None or bool(named_part(entry.path, path)))

    def as_written(self, declared: Obj, live: Obj | None) -> Obj:
        """The declared object with its restart annotations, and with the live values of the `ignore` fields."""
        ref = ObjectRef.of(declared)
        theirs = {path: get(live, path) for path in self.ignored.get(ref, ())}
        return put_all(put_in_place(declared, theirs, like=live), self.rolls.annotations.get(ref, {}))

    def action(self, ref: ObjectRef) -> Action | None:
        return self.objects[ref].action if ref in self.objects else None

    def fields(self, ref: ObjectRef) -> Sequence[Deviation]:
        return self.objects[ref].fields if ref in self.objects else ()

    def alters(self, ref: ObjectRef) -> bool:
        """Whether `up` creates or deletes the object, or changes a field of it. Adopting it as it is does not count."""
        return self.action(ref) in (Action.CREATE, Action.DELETE) or bool(self.fields(ref))


def compare(desired: Desired, live: Snapshot, stack: Stack, earlier: Sequence[Release] = ()) -> ChangeSet:
    """What `up` will do. `earlier` are the other releases that live objects come from."""
    changes = ChangeSet(targets=targets_of(desired.objects | live.objects), orphaned=desired.orphaned)
    changes.withdrawn = _withdrawn(desired, stack, earlier)
    # The inventory lists the release's CRDs that an interrupted `up` had begun to delete.
    interrupted = [ref for ref in live.stored.inventory if ref.type == CRD and ref not in desired.sources]
    changes.withdrawn |= {ref: live.objects[ref] for ref in interrupted if ref in live.objects}
    changes.ignored = _ignored_fields(changes, desired, live, stack)
    surroundings = _surroundings(changes, desired, live, stack, earlier)
    changes.rolls = plan_rolls(desired, live, stack.config, _changed_keys(changes, desired, live, surroundings))
    for ref in sorted(live.objects.keys() - desired.objects.keys()):
        _add_dropped_object(changes, live.objects[ref], stack)
    _postpone_deletions_in_use(changes, desired, live, stack)
    for ref, declared in desired.objects.items():
        if _has_run(ref, declared, live):
            changes.finished.add(ref)
        elif ref in live.objects:
            wanted = changes.as_written(declared, live.objects[ref])
            comparison = compare_object(live.objects[ref], declared, surroundings, wanted)
            _add_existing_object(changes, comparison, wanted, desired, live, stack.label)
        else:
            changes.objects[ref] = _creation(ref, declared, desired.release.objects.get(ref))
    for ref, (old, new) in changes.rolls.revisions.items():
        restart = Deviation(ON_REVISION, old or None, new, Ownership())
        changes.objects[ref] = ObjectChange(ref, Action.CHANGE, [restart])
    return changes


def lookups(desired: Desired, live: Snapshot) -> Listing:
    """Who may use what goes or changes, and others' autoscalers where a write would reset the replicas."""
    dropped = [ref for ref in live.objects if ref not in desired.objects and ref.type in (*PROTECTED_WHILE_IN_USE, PVC)]
    altered = sources_that_differ(desired, live).keys() & live.objects.keys() - desired.release.objects.keys()
    wanted = search_around([*dropped, *altered])
    for ref, obj in desired.objects.items():
        current = live.objects.get(ref)
        is_left_out = current and get(obj, REPLICAS) is None and get(current, REPLICAS) not in (None, 1)
        if current and is_left_out and ownership(current, REPLICAS).managers:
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
        stored_forms={ref: forms[name] for ref, name in changes.targets.items() if name in forms},
        discards={
            ref: [entry.path for entry in stack.config.discard if changes.is_named(ref, entry.target)]
            for ref in (desired.objects if stack.config.discard else ())
        },
    )


def _ignored_fields(changes: ChangeSet, desired: Desired, live: Snapshot, stack: Stack) -> dict[ObjectRef, list[Path]]:
    ignored: dict[ObjectRef, list[Path]] = {}
    for entry in stack.config.ignore:
        for ref, declared in desired.objects.items():
            if ref in live.objects and changes.is_named(ref, entry.target):
                ignored.setdefault(ref, []).extend(fields_named(entry.path, declared, live.objects[ref]))
    return ignored


def _changed_keys(
    changes: ChangeSet, desired: Desired, live: Snapshot, surroundings: Surroundings
) -> dict[ObjectRef, set[str]]:
    """The keys that get another value, by ConfigMap or Secret. A setting of Knative's that is only respelt has none."""
    changed = {}
    for ref, declared in sources_that_differ(desired, live).items():
        if not (current := live.objects.get(ref)):
            changed[ref] = keys_of(declared)
            continue
        fields = compare_object(current, declared, surroundings, changes.as_written(declared, current)).changes
        changed[ref] = ObjectChange(ref, Action.CHANGE, fields).data_keys
        if settings := [each for each in desired.startup_settings if each.config_map == ref]:
            after = put_all(current, {each.path: each.wanted for each in fields})
            old, new = (values_at_start(settings, obj, desired.release.version_for(ref)) for obj in (current, after))
            changed[ref] = {key for key in old | new if old.get(key) != new.get(key)}
    return changed


def _has_run(ref: ObjectRef, declared: Obj, live: Snapshot) -> bool:
    """Whether the object is gone or going, and is a Job that has succeeded as it is declared now."""
    is_gone = ref not in live.objects or "deletionTimestamp" in live.objects[ref]["metadata"]
    finished_as = live.stored.finished_as(ref) if is_gone else None
    return finished_as is not None and finished_as == declaration_digest(declared)


def _postpone_deletions_in_use(changes: ChangeSet, desired: Desired, live: Snapshot, stack: Stack) -> None:
    """Postpone the deletion of objects that are in use. An uninstall has no later `up`, so it orphans them."""
    deleted = {ref for ref, change in changes.objects.items() if change.action == Action.DELETE}
    while True:
        changes.undeclared_consumers = list(undeclared_consumers(desired, live, deleted))
        consumers = consumers_by_object(changes.undeclared_consumers)
        needed = [ref for ref in sorted(deleted & consumers.keys()) if ref.type in PROTECTED_WHILE_IN_USE]
        # A ServiceAccount that stays may hold a Secret in its turn.
        if not (needed := [ref for ref in needed if changes.wish(stack, ref) is None]):
            return
        for ref in needed:
            deleted.remove(ref)
            if stack.config.uninstall:
                changes.objects[ref] = ObjectChange(ref, Action.KEEP)
            else:
                del changes.objects[ref]
                changes.in_use[ref] = consumers[ref]


def _add_dropped_object(changes: ChangeSet, live: Obj, stack: Stack) -> None:
    """An object that was the stack's is deleted, unless it is kept, is of a retained kind or has another owner now."""
    ref, is_labelled = ObjectRef.of(live), STACK_LABEL in labels(live)
    if stack.config.orphan and not is_labelled:
        return  # An earlier `up` has orphaned it, and failed before it wrote the receipt.
    wish = "keep" if stack.config.orphan else changes.wish(stack, ref)
    is_a_gateways = ref in _GATEWAY_NAMESPACES
    if wish is None and (stack.config.uninstall or ref in changes.withdrawn or is_a_gateways) and ref.type in RETAINED:
        # A namespace, or a CRD of the user's, may hold what the stack knows nothing of.
        wish = "delete" if ref.type == CRD and ref in changes.withdrawn else "keep"
    if wish == "keep":
        changes.objects[ref] = ObjectChange(ref, Action.KEEP)
    elif ref.type in RETAINED and wish is None:
        if is_labelled:
            changes.retained.append(ref)
    elif is_labelled or not other_owner(live, None, stack.label):
        changes.objects[ref] = ObjectChange(ref, Action.DELETE, loses_data=holds_data(live))


def _add_existing_object(
    changes: ChangeSet, comparison: Comparison, wanted: Obj, desired: Desired, live: Snapshot, stack: str
) -> None:
    ref, current = comparison.ref, live.objects[comparison.ref]
    fixed = replacing_fields(current, wanted, comparison.changes)
    # The receipt also lists an object that someone has since deleted and created again.
    was_ours = written_by_us(current) or ref in live.stored.objects_of(stack)
    if fixed and was_ours:
        action = Action.REPLACE
        comparison.replace_object()
    else:
        action = Action.CHANGE if was_ours and labels(current).get(STACK_LABEL) == stack else Action.ADOPT
    if hand_edits := [each for each in comparison.fields if each.writer == Writer.PERSON]:
        changes.hand_edits[ref] = hand_edits
    staying = [each.deviation for each in comparison.fields if each.writer == Writer.STACK and not each.is_changed]
    if left_over := [each.path for each in staying if ref in desired.release.objects and not each.owner.ours]:
        changes.left_over[ref] = left_over
    is_written = comparison.is_written or action == Action.ADOPT
    # The provider also writes an unchanged object of the release, if Pulumi's state has lost it.
    if is_written or ref in desired.release.objects:
        changes.left_alone[ref] = comparison.left_alone + changes.ignored.get(ref, [])
    if not is_written:
        return
    fields, is_replaced = comparison.changes, action == Action.REPLACE
    rolls = desired.counts_pods_of(ref) and (is_replaced or changes_template(each.path for each in fields))
    kept = [] if is_replaced else changes.left_alone[ref]
    changes.objects[ref] = ObjectChange(
        ref,
        action,
        fields,
        restarts=len(pods_of(current, live.pods)) if rolls else None,
        loses_data=is_replaced and holds_data(current),
        fixed=fixed,
        left_to_cluster=[each for each in comparison.left_to_cluster if not within_any(each.path, kept)],
        staying=[each.path for each in staying if stays_when_undeclared(ref, each.path)],
    )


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
