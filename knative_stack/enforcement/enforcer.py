"""Carry out a plan under the referee. The program calls this before each of Pulumi's writes, and before the receipt."""

from collections.abc import Callable
from functools import partial

from knative_stack.changes import Action
from knative_stack.changes.confirmation import altered_fields
from knative_stack.checks.objects.removals import kind_defined_by
from knative_stack.cluster import removal
from knative_stack.cluster.client import ApiError
from knative_stack.cluster.ledger import Ledger
from knative_stack.cluster.snapshot import api_versions, read_objects
from knative_stack.cluster.waits import Obstacle
from knative_stack.desired.secrets import as_comparable
from knative_stack.gate import Plan
from knative_stack.knative.serving.names import INVENTORY, RECEIPT
from knative_stack.kube.objects import CRD, Listing, Obj, ObjectRef
from knative_stack.kube.ownership import MANIFESTIVAL, manager_names, with_claims
from knative_stack.planner import has_no_dry_run
from knative_stack.referee import Entry, Listed, Referee, StoppedError, trial
from knative_stack.referee.rules import unlisted_deletion

# Returns once the obstacle has gone, and raises if it does not.
WaitFor = Callable[[Callable[[], Obstacle]], None]

_LISTED = {
    Action.CREATE: Listed.CREATION,
    Action.ADOPT: Listed.WRITE,
    Action.CHANGE: Listed.WRITE,
    Action.REPLACE: Listed.REPLACEMENT,
    Action.DELETE: Listed.DELETION,
}


def entries_of(plan: Plan) -> dict[ObjectRef, Entry]:
    """The report as the referee reads it."""
    facts, entries = plan.facts, {}
    for ref in facts.live.objects | facts.desired.objects:
        change = facts.changes.objects.get(ref)
        entries[ref] = Entry(
            listed=_LISTED.get(change.action, Listed.NOTHING) if change else Listed.NOTHING,
            seen=facts.live.objects.get(ref),
            declared=facts.desired.objects.get(ref),
            paths=[field.path for field in (*change.fields, *change.left_to_cluster)]
            if change and ref in facts.live.objects
            else (),
            pinned=facts.changes.pinned.get(ref, ()),
            assumed=change.assumed if change else (),
            target=facts.changes.target(ref),
        )
    return entries


class Enforcer:
    """Each method raises a StackError to stop the write."""

    def __init__(self, plan: Plan, wait_for: WaitFor) -> None:
        self._plan, self._facts, self._client, self._wait_for = plan, plan.facts, plan.client, wait_for
        self._referee = Referee(plan.client, entries_of(plan))

    def before_write(self, sent: Obj, *, is_update: bool) -> None:
        """Judge the write that `up` is about to make, and prepare the object for it."""
        removal.again_on_conflict(partial(self._prepare, sent, is_update=is_update))

    def preview_write(self, sent: Obj, *, is_update: bool) -> list[str]:
        """Judge the write as far as a preview can. Return a sentence for each declared value that would not land."""
        ref = ObjectRef.of(sent)
        live = self._client.get(sent["apiVersion"], ref)
        self._refuse_unlisted_replacement(ref, live, is_update=is_update)
        if has_no_dry_run(self._facts, ref) or not self._client.resource(sent["apiVersion"], ref.kind):
            return []
        try:
            after = self._referee.permit_write(live, sent, is_update=is_update)
            if not after and ref in self._facts.desired.causes:
                after = trial.apply(self._client, sent)
        except ApiError:
            return []  # The provider's own dry run tells of that, if it is not for what an earlier step mends.
        if not after or ref not in self._facts.desired.objects:
            return []
        wanted = self._facts.changes.as_written(self._facts.desired.objects[ref], after)
        # A Secret's encrypted values are known by their marks, which only the real write settles.
        return list(altered_fields(wanted, as_comparable(after, wanted)))

    def before_ledger_write(self, sent: Obj, *, is_update: bool) -> None:
        """The ledger may change only from what the gate read, and only in its own keys."""
        ref, ledger = ObjectRef.of(sent), Ledger.read(self._client)
        seen = self._facts.live.ledger
        if ledger.receipt != seen.receipt or (ref == INVENTORY and ledger.inventory != seen.inventory):
            raise StoppedError(
                f"{ref} was not written, because someone has changed the ledger since the report was made.\n"
                "  If another `up` is running, let it end. Then run `up` again."
            )
        if live := self._client.get("v1", ref):
            way_on = "Remove that with kubectl, then run `up` again."
            entry = Entry(Listed.WRITE, live, paths=[("data", key) for key in sent["data"]], way_on=way_on)
            Referee(self._client, {ref: entry}).permit_write(live, sent, is_update=is_update)

    def before_deletion(self, ref: ObjectRef, api_version: str) -> None:
        """Judge one of Pulumi's own deletions. As a rule, the object is gone by then."""
        entry, is_declared = self._plan.state.objects.get(ref), self._is_declared(ref)
        if not is_declared and (ref == INVENTORY or (entry and entry.is_retained)):
            return  # Pulumi only forgets it, or it is the gate's own note.
        if is_declared and self._facts.changes.action(ref) != Action.REPLACE:
            raise unlisted_deletion(ref)
        self._referee.permit_deletion(ref, self._client.get(api_version, ref))
        if self._facts.changes.action(ref) == Action.REPLACE and (
            mounted := removal.mount_obstacle(self._client, [ref])
        ):
            raise StoppedError(f"{mounted.reason} Stop that pod, then run `up` again.")

    def remove(self) -> None:
        """Let go of what is kept, and make each listed deletion, whatever Pulumi's state has."""
        changes, release = self._facts.changes.objects, self._facts.desired.release
        for ref in [ref for ref, change in changes.items() if change.action == Action.KEEP]:
            removal.again_on_conflict(partial(self._unmark, ref))
        deleted = [ref for ref, change in changes.items() if change.action == Action.DELETE]
        kinds: Listing = {}
        for ref in deleted:
            if ref.type == CRD:
                kinds |= kind_defined_by(self._facts.live.objects[ref])
        for group in removal.in_deletion_order(
            {ref: self._facts.live.objects[ref] for ref in deleted}, release.objects
        ):
            if any(ref.is_built_in for ref in group):
                self._wait_for(partial(removal.dependents_obstacle, self._client, kinds, deleted))
                kinds = {}
            self._delete(group)

    def _is_declared(self, ref: ObjectRef) -> bool:
        is_ledger = (ref == RECEIPT and self._plan.writes_receipt) or (ref == INVENTORY and bool(self._plan.inventory))
        return is_ledger or (ref in self._facts.desired.objects and ref not in self._facts.changes.finished)

    def _prepare(self, sent: Obj, *, is_update: bool) -> None:
        ref = ObjectRef.of(sent)
        self._client.forget_kinds_lacking(sent["apiVersion"], ref.kind)
        change, live = self._facts.changes.objects.get(ref), self._client.get(sent["apiVersion"], ref)
        self._refuse_unlisted_replacement(ref, live, is_update=is_update)
        if live and change and change.action == Action.REPLACE:
            self._delete([ref])  # Pulumi would have, if its state had the object.
            return
        if not (live and change and (change.claimed or MANIFESTIVAL in manager_names(live))):
            self._referee.permit_write(live, sent, is_update=is_update)
            return
        ours = with_claims(live, change.claimed)
        self._referee.permit_write(ours, sent, is_update=is_update)
        removal.set_metadata(self._client, live, {"managedFields": ours["metadata"]["managedFields"]})

    def _refuse_unlisted_replacement(self, ref: ObjectRef, live: Obj | None, *, is_update: bool) -> None:
        """`--replace` begins with a create. So does an adoption, but the state does not have that object."""
        is_replacement = live and not is_update and ref in self._plan.state.objects
        if is_replacement and self._facts.changes.action(ref) != Action.REPLACE:
            raise unlisted_deletion(ref)

    def _delete(self, refs: list[ObjectRef]) -> None:
        self._wait_for(partial(removal.mount_obstacle, self._client, refs))
        existing = read_objects(self._client, api_versions({ref: self._facts.live.objects[ref] for ref in refs}))
        for ref, live in existing.items():
            self._referee.permit_deletion(ref, live)
        for live in existing.values():
            removal.delete(self._client, live)
        self._wait_for(partial(removal.deletion_obstacle, self._client, existing))

    def _unmark(self, ref: ObjectRef) -> None:
        if live := self._client.get(self._facts.live.objects[ref]["apiVersion"], ref):
            removal.unmark(self._client, live)
