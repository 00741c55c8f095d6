"""Desired against live, for every object."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from knative_stack.changes.deviations import Deviation, deviations
from knative_stack.changes.fields import Fate, Write, fates
from knative_stack.changes.restarts import changes_template, restarts_every_revision, restarts_later
from knative_stack.cluster.pods import pods_of
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.desired import Desired
from knative_stack.desired.secrets import as_comparable
from knative_stack.kube.bookkeeping import RETAINED, STACK_LABEL, written_by_us
from knative_stack.kube.defaults import knative_defaults
from knative_stack.kube.knative import settings
from knative_stack.kube.objects import DEPLOYMENT, Obj, ObjectRef, labels
from knative_stack.kube.runtime import autoscalers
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
    # For a new object of the release, only where it differs from upstream's.
    fields: Sequence[Deviation] = ()
    # For a Deployment whose pods are replaced, how many there are.
    restarts: int | None = None
    # The object is deleted or replaced, and holds data that no manifest brings back.
    loses_data: bool = False


@dataclass
class ChangeSet:
    objects: dict[ObjectRef, ObjectChange] = field(default_factory=dict)
    # Fields that kubectl set, and that the config does not declare.
    undeclared: list[tuple[ObjectRef, Deviation, Fate]] = field(default_factory=list)
    # CRDs and namespaces that the stack no longer declares, and that Pulumi leaves on the cluster.
    retained: list[ObjectRef] = field(default_factory=list)
    # Every live object that Pulumi writes, if only for its bookkeeping.
    written: set[ObjectRef] = field(default_factory=set)

    def fields(self, ref: ObjectRef) -> Sequence[Deviation]:
        return self.objects[ref].fields if ref in self.objects else ()

    def alters(self, ref: ObjectRef) -> bool:
        """Adoption alone does not."""
        return ref in self.objects and (self.objects[ref].action != Action.ADOPT or bool(self.fields(ref)))

    def restarting_settings(self, *, later: bool = False) -> list[str]:
        """The settings whose change restarts the pods of every Knative Service, at once or `later`."""
        existing = (c for c in self.objects.values() if c.action != Action.CREATE and restarts_later(c.ref) == later)
        return [str(f.path[-1]) for c in existing for f in c.fields if restarts_every_revision(c.ref, f.path)]


def compare(desired: Desired, live: Snapshot, stack: str, earlier: Sequence[Release] = ()) -> ChangeSet:
    """`earlier` are the other releases that live objects come from."""
    changes, scaled = ChangeSet(), autoscalers(live.objects | desired.objects)
    knative = knative_defaults(settings(live.objects, "config-defaults"))
    for ref in sorted(live.objects.keys() - desired.objects.keys()):
        if ref.type not in RETAINED:
            changes.objects[ref] = ObjectChange(ref, Action.DELETE)
        elif STACK_LABEL in labels(live.objects[ref]):
            changes.retained.append(ref)
    for ref, wanted in desired.objects.items():
        if not (current := live.objects.get(ref)):
            changes.objects[ref] = _creation(ref, wanted, desired.release.objects.get(ref))
            continue
        current = as_comparable(current, wanted)
        found = list(deviations(current, wanted, knative))
        write = Write.of(current, wanted, stack, found)
        releases = [release.objects[ref] for release in (desired.release, *earlier) if ref in release.objects]
        outcome = list(fates(found, wanted, write, releases=releases, autoscaled=ref in scaled))
        fields = [deviation for deviation, fate in outcome if fate in (Fate.CHANGES, Fate.EDIT_LOST)]
        changes.undeclared += [(ref, deviation, fate) for deviation, fate in outcome if fate != Fate.CHANGES]
        adopted = labels(current).get(STACK_LABEL) != stack or not written_by_us(current)
        if write.happens:
            changes.written.add(ref)
        if fields or adopted:
            rolls = ref.type == DEPLOYMENT and changes_template(f.path for f in fields)
            restarts = len(pods_of(current, live.pods)) if rolls else None
            changes.objects[ref] = ObjectChange(ref, Action.ADOPT if adopted else Action.CHANGE, fields, restarts)
    return changes


def _creation(ref: ObjectRef, wanted: Obj, upstream: Obj | None) -> ObjectChange:
    identity = {key: value for key, value in wanted["metadata"].items() if key in ("name", "namespace")}
    base = upstream or {"apiVersion": wanted["apiVersion"], "kind": ref.kind, "metadata": identity}
    return ObjectChange(ref, Action.CREATE, [] if base is wanted else list(deviations(base, wanted)))
