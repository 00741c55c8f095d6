"""One run of the program. It joins the executor's steps to the writes that Pulumi's engine makes.

A resource of the release is registered with `depends_on` an output, which resolves when the executor reaches its step.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable

import pulumi

from knative_stack.components.entry import StackPlan, clean_errors, for_pulumi
from knative_stack.components.manifest import Resources
from knative_stack.errors import StackError
from knative_stack.execution.executor import Executor
from knative_stack.knative.serving.names import INVENTORY
from knative_stack.kube.objects import CRD, NAMESPACE, ObjectRef
from knative_stack.steps import Verb
from knative_stack.steps.writes import INVENTORY_NAMESPACE

Dependencies = pulumi.Output[list[pulumi.Resource]]


class Run:
    def __init__(self, plan: StackPlan) -> None:
        self._plan, self._is_preview = plan, pulumi.runtime.is_dry_run()
        self.executor = Executor(plan, plan.writes, lambda text: pulumi.log.info(for_pulumi(text), ephemeral=True))
        # `refresh` and `destroy` can run the program too. Only the inventory's hook, which sets this, proves an `up`.
        self.is_armed = False
        # Whether every step has run, so that the receipt may be written.
        self.is_complete = False
        self._turns: dict[ObjectRef, asyncio.Event] = defaultdict(asyncio.Event)
        self._written = {step.ref for step in plan.steps if step.verb == Verb.APPLY}
        # The resources exist only once their ConfigFiles have been read.
        self._resources: pulumi.Output[Resources]
        self.set_resources: Callable[[pulumi.Output[Resources]], None]
        self._resources, self.set_resources = pulumi.deferred_output()
        self._task = None if self._is_preview else asyncio.ensure_future(self._execute())
        desired = plan.facts.desired
        self._release = [ref for ref in desired.objects if ref in desired.release.objects]
        self._crds = self._of(ref for ref in self._release if ref.type == CRD)
        self.inventory_namespace = self._of(ref for ref in self._release if ref == INVENTORY_NAMESPACE)

    def dependencies_of(self, ref: ObjectRef) -> Dependencies:
        """Return the release's CRDs, which its other objects depend on. They resolve when it is this object's turn."""
        dependencies = self._of([]) if ref.type in (CRD, NAMESPACE) else self._crds
        if ref not in self._written or ref == INVENTORY_NAMESPACE:
            return dependencies
        return self._after(dependencies, self._turns[ref])

    def everything(self) -> Dependencies:
        """Return every resource. They resolve when all steps have run, and every declared object is ready."""
        return self._after(self._resources.apply(lambda found: list(found.values())), asyncio.Event())

    async def _execute(self) -> None:
        steps = [step for step in self._plan.steps if (step.verb, step.ref) != (Verb.APPLY, INVENTORY_NAMESPACE)]
        with clean_errors():
            if self._plan.steps:
                await self._registered(INVENTORY)
                if not self.is_armed:
                    return
                await self.executor.check_inventory_is_written()
                await self.executor.run(steps, self._let_provider_write)
            await self.executor.finish()
        self.is_complete = True

    async def _let_provider_write(self, ref: ObjectRef) -> None:
        self._turns[ref].set()
        await self._registered(ref)

    async def _registered(self, ref: ObjectRef) -> None:
        """Return when the engine is done with the resource, whether or not it has written it."""
        resources = await self._resources.future()
        if resources is None:
            raise StackError("The release's files could not be loaded.")
        await resources[ref.qualified].urn.future()

    def _after(self, dependencies: Dependencies, turn: asyncio.Event) -> Dependencies:
        """Return the same resources, once the event is set or the executor has ended. Its error is raised."""
        if not (task := self._task):
            return dependencies

        async def wait(resources: list[pulumi.Resource]) -> list[pulumi.Resource]:
            waiting = asyncio.ensure_future(turn.wait())
            await asyncio.wait([waiting, task], return_when=asyncio.FIRST_COMPLETED)
            waiting.cancel()
            if task.done():
                task.result()
            return resources

        return dependencies.apply(wait)

    def _of(self, refs: Iterable[ObjectRef]) -> Dependencies:
        wanted = list(refs)
        return self._resources.apply(lambda found: [found[ref.qualified] for ref in wanted])
