"""The engine calls these hooks before each of the provider's writes. A hook that raises stops that write."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import pulumi
from pulumi.runtime.rpc import is_rpc_secret, unwrap_rpc_secret

from knative_stack.changes import Action
from knative_stack.components.entry import StackPlan, for_pulumi
from knative_stack.components.run import Run
from knative_stack.components.state import RECEIPT_AND_INVENTORY, identity, is_provider_object
from knative_stack.errors import StackError
from knative_stack.knative.serving.names import INVENTORY, RECEIPT
from knative_stack.kube.objects import ObjectRef, with_integers

# A plain `pulumi destroy` runs no program. It fails, and prints the names of the state's delete hooks.
_ADVICE = "to remove the install, set knative-stack:uninstall to true and run pulumi up"
_Hook = Callable[[pulumi.ResourceHookArgs], Awaitable[None]]


class Hooks:
    """The same hooks are bound in a preview as in `up`. Any difference makes the engine rewrite its whole state."""

    def __init__(self, component: str, plan: StackPlan, run: Run) -> None:
        self._plan, self._run, self._executor = plan, run, run.executor
        create = _register(f"{component}-before-create", partial(self._before_write, is_update=False))
        update = _register(f"{component}-before-update", partial(self._before_write, is_update=True))
        binding = partial(pulumi.ResourceHookBinding, before_create=create, before_update=update)
        self.of_objects = binding(before_delete=_register(f"{component}-before-delete", self._before_delete))
        self.of_receipt = binding(before_delete=_register(f"{component}-before-delete: {_ADVICE}", self._before_delete))
        # For resources that `pulumi destroy` may remove from the state.
        self.of_writes = binding()

    async def _before_write(self, args: pulumi.ResourceHookArgs, *, is_update: bool) -> None:
        sent = await _plain(args.new_inputs)
        ref, facts = ObjectRef.of(sent), self._plan.facts
        is_replaced = facts.changes.action(ref) == Action.REPLACE
        if ref not in RECEIPT_AND_INVENTORY and not is_provider_object(self._plan, ref):
            raise _unlisted_deletion(ref)
        # `--replace` begins with a create. So does an adoption, but the state does not have that object.
        exists = ref in facts.live.objects or ref in facts.live.stored.config_maps
        if not is_update and exists and ref in self._plan.state.objects and not is_replaced:
            raise _unlisted_deletion(ref)
        if pulumi.runtime.is_dry_run():
            return
        if ref not in RECEIPT_AND_INVENTORY:
            await self._executor.before_provider_write(sent, is_update=is_update)
            return
        if ref == RECEIPT and not self._run.is_complete:
            raise StackError("The change is not complete, so no receipt is written. Run `pulumi up` without --target.")
        await self._executor.before_receipt_or_inventory(ref, is_update=is_update)
        self._run.is_armed = self._run.is_armed or ref == INVENTORY

    async def _before_delete(self, args: pulumi.ResourceHookArgs) -> None:
        """The executor makes the deletions. So the provider's may happen only if it will find the object gone."""
        api_version, ref = identity(args.type, args.id)
        plan, entry = self._plan, self._plan.state.objects.get(ref)
        is_registered = is_provider_object(plan, ref) or (ref == RECEIPT and plan.writes_receipt)
        if not is_registered and (ref == INVENTORY or (entry and entry.is_retained)):
            return  # Pulumi only forgets the object, or it is our own note.
        action = plan.facts.changes.action(ref)
        if pulumi.runtime.is_dry_run() and action in (Action.DELETE, Action.REPLACE):
            return
        if self._run.is_armed and is_registered:
            await self._executor.delete_for_replacement(ref)
        if await self._executor.call(partial(plan.client.get, api_version, ref)):
            raise _unlisted_deletion(ref)


def _register(name: str, function: _Hook) -> list[Any]:
    """Return the hook. The state stores its name, so that cannot change."""

    async def hook(args: pulumi.ResourceHookArgs) -> None:
        try:
            await function(args)
        except StackError as error:
            raise StackError(for_pulumi(str(error))) from None

    return [pulumi.ResourceHook(name, hook, pulumi.ResourceHookOptions(on_dry_run=True))]


def _unlisted_deletion(ref: ObjectRef) -> StackError:
    return StackError(
        f"Pulumi would delete or replace {ref}, which the report does not list. It was not touched.\n"
        "  To delete it, take it out of the config and run `pulumi up`, without --replace.\n"
        "  To remove the install, set this and run `pulumi up`: knative-stack:uninstall: true"
    )


async def _plain(value: Any) -> Any:
    """Return a resource's inputs as the provider will send them, with the secret ones in clear."""
    if isinstance(value, pulumi.Output):
        value = await value.future(with_unknowns=True)
    if is_rpc_secret(value):
        value = unwrap_rpc_secret(value)
    if isinstance(value, dict):
        return {key: await _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [await _plain(item) for item in value]
    return with_integers(value)
