"""What Kubernetes deletes along with the objects that a change deletes or replaces."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from knative_stack.changes.changeset import Action, ChangeSet
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.kube.objects import NAMESPACE, POD, PVC, Obj, ObjectRef, Objects, controller_of
from knative_stack.kube.paths import get


class Cascade:
    """Predicts the garbage collector, which deletes an object once all of its owners are gone."""

    def __init__(self, destroyed: Iterable[ObjectRef], known: Objects) -> None:
        self._known = known
        self._dependents: dict[str, list[ObjectRef]] = defaultdict(list)
        for ref, obj in known.items():
            for uid in owner_uids(obj):
                self._dependents[uid].append(ref)
        # The destroyed objects, and all that the garbage collector deletes after them.
        self.everything = set(destroyed)
        # An owner that was not read counts as gone, so that a loss is never overlooked.
        staying = {obj["metadata"].get("uid") for ref, obj in known.items() if ref not in self.everything}
        pending = list(self.everything)
        while pending:
            for ref in self._owned_by(pending.pop()):
                if ref not in self.everything and not owner_uids(known[ref]) & staying:
                    self.everything.add(ref)
                    staying.discard(known[ref]["metadata"].get("uid"))
                    pending.append(ref)

    def deleted_with(self, owner: ObjectRef) -> list[ObjectRef]:
        """Return the objects that are deleted because this one is, through any chain of owners."""
        found, pending = {owner}, [owner]
        while pending:
            new = [ref for ref in self._owned_by(pending.pop()) if ref in self.everything and ref not in found]
            found.update(new)
            pending += new
        return sorted(found - {owner})

    def pvcs_deleted_with(self, ref: ObjectRef) -> list[ObjectRef]:
        """Return the PVCs that a namespace contains, or that any other object owns, without pods' scratch volumes."""
        if ref.type == NAMESPACE:
            affected = sorted(other for other in self._known if other.namespace == ref.name)
        else:
            affected = self.deleted_with(ref)
        return [other for other in affected if other.type == PVC and not self._is_ephemeral(other)]

    def _owned_by(self, owner: ObjectRef) -> list[ObjectRef]:
        return self._dependents.get(self._known[owner]["metadata"].get("uid"), [])

    def _is_ephemeral(self, pvc: ObjectRef) -> bool:
        """Return whether the PVC is a pod's `ephemeral` volume, which like an emptyDir is lost at every restart."""
        pod = controller_of(self._known[pvc])
        if pod is None or pod.type != POD:
            return False
        volumes = get(self._known.get(pod), ("spec", "volumes")) or []
        return any("ephemeral" in volume and pvc.name == f"{pod.name}-{volume['name']}" for volume in volumes)


def destroyed_by(changes: ChangeSet) -> list[ObjectRef]:
    """Return the objects that `up` deletes, including those that it then creates again."""
    return [ref for ref, change in changes.objects.items() if change.action in (Action.DELETE, Action.REPLACE)]


def cascade_of(changes: ChangeSet, live: Snapshot, more: Objects | None = None) -> Cascade:
    """Return the change's cascade among the stack's objects, the surveyed ones and any `more`."""
    destroyed = destroyed_by(changes)
    return Cascade(destroyed, (more or {}) | live.survey.objects | live.objects if destroyed else {})


def mark_lost_pvcs(changes: ChangeSet, live: Snapshot) -> None:
    """Set `loses_data` on each deletion or replacement that deletes a PVC."""
    cascade = cascade_of(changes, live)
    for ref in destroyed_by(changes):
        if cascade.pvcs_deleted_with(ref):
            changes.objects[ref] = replace(changes.objects[ref], loses_data=True)


def owner_uids(obj: Obj) -> set[str]:
    return {owner["uid"] for owner in obj["metadata"].get("ownerReferences", [])}
