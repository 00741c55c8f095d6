"""Hold the engine to the report. It calls these hooks before each write, and a hook that raises stops that write."""

import asyncio
from typing import Any

import pulumi

from knative_stack.changes.comparison import is_as_declared
from knative_stack.changes.confirmation import altered_fields
from knative_stack.changes.permission import Operation, is_permitted
from knative_stack.checks.state import forget_command, is_only_forgotten, unlisted_deletion, unlisted_loss
from knative_stack.components.entry import for_pulumi
from knative_stack.components.state import api_version_and_kind, has_hooks
from knative_stack.errors import StackError
from knative_stack.gate import Plan
from knative_stack.kube.objects import SECRET, ObjectRef, whole_numbers


def hooks_for(component: str, plan: Plan) -> pulumi.ResourceHookBinding | None:
    """The hooks for each of the plan's objects, or None if this Pulumi has none."""
    if not has_hooks():
        return None
    referee = _Referee(plan)

    def hook(event: str, function: Any) -> list[Any]:
        return [pulumi.ResourceHook(f"{component}-{event}", function, pulumi.ResourceHookOptions(on_dry_run=True))]

    # The state stores this hook's name, so the name cannot change, and it is registered also while it is not bound.
    before_delete = hook("before-delete", referee.before_delete)
    after_dry_run = hook("after-dry-run", referee.after_dry_run) if pulumi.runtime.is_dry_run() else None
    return pulumi.ResourceHookBinding(
        before_create=hook("before-create", referee.before_create),
        before_update=hook("before-update", referee.before_update),
        # A state with delete hooks makes plain `pulumi destroy` fail, as requiring approval is meant to.
        before_delete=before_delete if plan.receipt.approvers is not None else None,
        after_create=after_dry_run,
        after_update=after_dry_run,
    )


class _Referee:
    """Puts each of the engine's operations to `is_permitted`."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._facts = plan, plan.facts

    async def before_create(self, args: pulumi.ResourceHookArgs) -> None:
        """`--replace` begins with a create. So does an adoption, but the state does not have that object."""
        ref = _ref_of(args)
        entry = (self._plan.state or {}).get(ref)
        live = await asyncio.to_thread(self._plan.client.get, entry.api_version, ref) if entry else None
        self._judge(Operation.REPLACE if live else Operation.CREATE, ref, args.urn)

    def before_update(self, args: pulumi.ResourceHookArgs) -> None:
        self._judge(Operation.UPDATE, _ref_of(args), args.urn)

    def before_delete(self, args: pulumi.ResourceHookArgs) -> None:
        ref = _ref_of(args)
        if ref in self._facts.desired.objects or not is_only_forgotten(ref):
            self._judge(Operation.DELETE, ref, args.urn)

    def after_dry_run(self, args: pulumi.ResourceHookArgs) -> None:
        """Warn of what admission will do to the object. The outputs are the API server's answer to the dry run."""
        ref, answer = _ref_of(args), dict(args.new_outputs or {})
        was_tried = "uid" in answer.get("metadata", {})
        # A Secret's data arrives sealed.
        if was_tried and ref.type != SECRET and (change := self._facts.changes.objects.get(ref)):
            for sentence in altered_fields(change, self._facts.desired.objects[ref], whole_numbers(answer)):
                pulumi.log.warn(for_pulumi(f"The dry run is not as reported. {sentence}"))

    def _judge(self, operation: Operation, ref: ObjectRef, urn: str) -> None:
        listed, loses_fields = self._facts.changes.action(ref), self._loses_fields(operation, ref)
        as_declared = listed is None and self._is_as_declared(ref)
        if not is_permitted(operation, listed, as_declared=as_declared, loses_fields=loses_fields):
            raise StackError(for_pulumi(self._veto(operation, ref, urn)))

    def _is_as_declared(self, ref: ObjectRef) -> bool:
        live, wanted = self._facts.live.objects.get(ref), self._facts.desired.objects.get(ref)
        return live is not None and wanted is not None and is_as_declared(live, wanted, self._facts.stack.label)

    def _loses_fields(self, operation: Operation, ref: ObjectRef) -> bool:
        changes = self._facts.changes
        if operation == Operation.CREATE:
            return ref in changes.lose_fields_on_any_write
        return operation == Operation.UPDATE and ref in changes.lose_fields_on_update

    def _veto(self, operation: Operation, ref: ObjectRef, urn: str) -> str:
        """What Pulumi wanted, and how to go on if that was meant and if it was not."""
        facts = self._facts
        if ref not in facts.desired.objects:
            return unlisted_deletion(ref, urn)
        if operation in (Operation.REPLACE, Operation.DELETE):
            return (
                f"Pulumi would delete or replace {ref}, which the report does not list. It was not touched.\n"
                "  If that is meant: take it out of the config for one `up`, or delete it with kubectl. The report\n"
                "  then lists that `up` creates it.\n"
                "  If not: run `up` without --replace."
            )
        if ref in facts.changes.lose_fields_on_any_write:
            return unlisted_loss(ref)
        if self._loses_fields(operation, ref):
            return (
                f"Pulumi would update {ref} and so remove what kubectl set in it, which the report does not list.\n"
                "  If that is meant: remove those fields with kubectl.\n"
                f"  If not, make Pulumi adopt the object again, which keeps them: {forget_command(urn)}"
            )
        return (
            f"Pulumi would {operation} {ref}, which the report does not list. It was not touched.\n"
            "  If that is meant: the gate has missed a change. Report that bug, with `pulumi preview --diff`.\n"
            "  If not: put back the config that was last applied."
        )


def _ref_of(args: pulumi.ResourceHookArgs) -> ObjectRef:
    api_version, kind = api_version_and_kind(args.type)
    metadata = (args.new_inputs or args.old_inputs or {})["metadata"]
    return ObjectRef(api_version.rpartition("/")[0], kind, metadata.get("namespace", ""), metadata["name"])
