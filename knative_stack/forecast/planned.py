"""A change, and the objects that the cluster will have after it, whether or not they belong to the stack."""

from dataclasses import dataclass
from functools import cached_property

from knative_stack.changes import Action, ObjectChange
from knative_stack.changes.changeset import ChangeSet
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.kube.objects import CONFIG_MAP, ObjectRef, Objects
from knative_stack.kube.paths import get


@dataclass(frozen=True)
class PlannedChange:
    stack: Stack
    desired: Desired
    live: Snapshot
    changes: ChangeSet

    @cached_property
    def config_maps_after(self) -> Objects:
        """Each declared ConfigMap, plus the live keys that the change leaves alone, such as those set by hand."""
        after = {}
        for ref, wanted in self.desired.objects.items():
            if ref.type == CONFIG_MAP:
                changed = {field.path for field in self.changes.fields(ref)}
                live = get(self.live.objects.get(ref), ("data",)) or {}
                kept = {key: text for key, text in live.items() if ("data", key) not in changed}
                after[ref] = wanted | {"data": kept | (wanted.get("data") or {})}
        return after

    @cached_property
    def deleted(self) -> list[ObjectRef]:
        """The objects that the change deletes."""
        return list(filter(self.is_deleted, self.changes.objects))

    def objects_after(self, kind: tuple[str, str]) -> Objects:
        """Return the objects of the kind that are declared, or that the gate has read and that are not deleted."""
        known = self.live.others | self.live.services | self.desired.objects
        return {ref: obj for ref, obj in known.items() if ref.type == kind and not self.is_deleted(ref)}

    def with_action(self, *actions: Action) -> list[ObjectChange]:
        return [change for change in self.changes.objects.values() if change.action in actions]

    def is_deleted(self, ref: ObjectRef) -> bool:
        return self.changes.action(ref) == Action.DELETE

    def will_exist(self, ref: ObjectRef) -> bool:
        """Return whether the object is declared, or was looked up and is not deleted. Orphaning does not delete it."""
        return ref in self.desired.objects or (ref in self.live.others and not self.is_deleted(ref))

    def is_forbidden(self, ref: ObjectRef) -> bool:
        """Return whether RBAC forbade the gate's look-up of this object, or of all objects of its kind."""
        lookups = (ref, ref._replace(name=""), ref._replace(namespace="", name=""))
        return any(lookup in self.live.forbidden for lookup in lookups)
