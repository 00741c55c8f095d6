"""Hold the engine to the report. It calls these hooks before each write, and a hook that raises stops that write."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pulumi
from pulumi.runtime.rpc import is_rpc_secret, unwrap_rpc_secret

from knative_stack.cluster.connection import CONNECTIONS
from knative_stack.cluster.waits import Obstacle, Wait
from knative_stack.components.engine import is_targeted
from knative_stack.components.entry import for_pulumi
from knative_stack.components.state import identity
from knative_stack.enforcement.enforcer import Enforcer
from knative_stack.errors import StackError
from knative_stack.gate import Plan
from knative_stack.knative.serving.names import INVENTORY, RECEIPT
from knative_stack.kube.objects import Obj, ObjectRef, whole_numbers

# A plain `pulumi destroy` runs no program. It fails, and prints the names of the state's delete hooks.
_ADVICE = "to remove the install, set knative-stack:uninstall to true and run pulumi up"
# The default pool would deadlock: each of its threads can be waiting for the engine, which waits for a hook.
_THREADS = ThreadPoolExecutor(CONNECTIONS)


class Hooks:
    """The same hooks are bound in a preview as in `up`. Any difference makes the engine rewrite its whole state."""

    def __init__(self, component: str, plan: Plan) -> None:
        self._plan, self._enforcer = plan, Enforcer(plan, _wait_for)

        def hook(event: str, function: Callable[[pulumi.ResourceHookArgs], Awaitable[None]]) -> list[Any]:
            # The state stores these names, so they cannot change.
            return [pulumi.ResourceHook(f"{component}-{event}", function, pulumi.ResourceHookOptions(on_dry_run=True))]

        create, update = hook("before-create", self._before_create), hook("before-update", self._before_update)
        with_writes = partial(pulumi.ResourceHookBinding, before_create=create, before_update=update)
        self.of_objects = with_writes(before_delete=hook("before-delete", self._before_delete))
        self.of_receipt = with_writes(before_delete=hook(f"before-delete: {_ADVICE}", self._before_delete))
        # For what Pulumi will only forget.
        self.of_writes = with_writes()

    async def _before_create(self, args: pulumi.ResourceHookArgs) -> None:
        await _run(self._before_write, await _plain(args.new_inputs), is_update=False)

    async def _before_update(self, args: pulumi.ResourceHookArgs) -> None:
        await _run(self._before_write, await _plain(args.new_inputs), is_update=True)

    async def _before_delete(self, args: pulumi.ResourceHookArgs) -> None:
        api_version, ref = identity(args.type, args.id)
        await _run(self._enforcer.before_deletion, ref, api_version)

    def _before_write(self, sent: Obj, *, is_update: bool) -> list[str] | None:
        ref, is_preview = ObjectRef.of(sent), pulumi.runtime.is_dry_run()
        if ref not in (RECEIPT, INVENTORY):
            write = self._enforcer.preview_write if is_preview else self._enforcer.before_write
            return write(sent, is_update=is_update)
        self._enforcer.before_ledger_write(sent, is_update=is_update)
        # The receipt says that the change is complete. So the removals come before it, and only if it is written.
        if ref == RECEIPT and not is_preview and any(c.is_removal for c in self._plan.facts.changes.objects.values()):
            if is_targeted():
                raise StackError("The change is not complete: its deletions are left. Run `up` without --target.")
            self._enforcer.remove()
        return None


async def _run(function: Callable[..., list[str] | None], *args: Any, **options: Any) -> None:
    """Call the function in a thread, since it waits for the API server, and log the warnings that it returns."""
    try:
        warnings = await asyncio.wrap_future(_THREADS.submit(function, *args, **options))
    except StackError as error:
        raise StackError(for_pulumi(str(error))) from None
    for sentence in warnings or ():
        pulumi.log.warn(for_pulumi(f"The dry run is not as reported, so `up` would fail. {sentence}"))


async def _plain(value: Any) -> Any:
    """A resource's inputs as the provider will send them, with the secret ones in clear."""
    if isinstance(value, pulumi.Output):
        value = await value.future(with_unknowns=True)
    if is_rpc_secret(value):
        value = unwrap_rpc_secret(value)
    if isinstance(value, dict):
        return {key: await _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [await _plain(item) for item in value]
    return whole_numbers(value)


def _wait_for(obstacle: Callable[[], Obstacle]) -> None:
    waiting = Wait(obstacle)
    while waiting.reason():
        time.sleep(waiting.pause)
