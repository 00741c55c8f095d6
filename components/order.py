"""What each object waits for. Pulumi records these edges in its state, and deletes along them in reverse."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import pulumi

from knative_stack.cluster.waits import Obstacle, Wait, rollout_obstacle, service_obstacle, webhook_obstacle
from knative_stack.components.entry import clean_errors, for_pulumi
from knative_stack.components.manifest import Resources
from knative_stack.components.steps import Step, is_written, steps
from knative_stack.gate import Plan
from knative_stack.kube.knative import is_knative_webhook
from knative_stack.kube.objects import CRD, DEPLOYMENT, Obj, ObjectRef
from knative_stack.kube.paths import get
from knative_stack.transforms.features import flags_used

Dependencies = pulumi.Output[list[pulumi.Resource]]


class Order:
    """The resources exist only once their ConfigFiles are read, so these are promises that `resolve` keeps."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._objects = plan, plan.facts.desired.objects
        self._resources: pulumi.Output[Resources]
        self.resolve: Callable[[pulumi.Output[Resources]], None]
        self._resources, self.resolve = pulumi.deferred_output()
        self.before: dict[ObjectRef, Dependencies] = {}
        done: list[ObjectRef] = []
        last: list[ObjectRef] = []
        for step in steps(plan.facts, inventory=bool(plan.inventory)):
            earlier = self._of([*last, *(ref for ref in done if ref.type == CRD)])
            earlier = self._after_rollouts(earlier, done) if step.needs_rollouts else earlier
            earlier = self.after_webhook(earlier, self._probes(step)) if step.needs_webhook else earlier
            self.before |= dict.fromkeys(step.refs, earlier)
            done, last = done + step.refs, step.refs
        self.everything = self._after_rollouts(self._of(done), done)

    def after_webhook(self, dependencies: Dependencies, probes: Sequence[Obj]) -> Dependencies:
        configurations = [obj for ref, obj in self._objects.items() if is_knative_webhook(ref)]
        return _then(dependencies, partial(webhook_obstacle, self._plan.client, configurations, probes))

    def after_ready(
        self, dependencies: Dependencies, refs: Sequence[ObjectRef]
    ) -> tuple[Dependencies, pulumi.Output[dict[str, Any]]]:
        """The same resources once these Services are Ready, and the Services' URLs."""
        seen = dict(self._plan.facts.live.services)
        ready = _then(dependencies, partial(service_obstacle, self._plan.client, refs, seen)) if refs else dependencies
        return ready, ready.apply(
            lambda _: {ref.key: get(seen.get(ref), ("status", "url")) or pulumi.UNKNOWN for ref in refs}
        )

    def _after_rollouts(self, dependencies: Dependencies, refs: list[ObjectRef]) -> Dependencies:
        return _then(
            dependencies, partial(rollout_obstacle, self._plan.client, [r for r in refs if r.type == DEPLOYMENT])
        )

    def _of(self, refs: Iterable[ObjectRef]) -> Dependencies:
        names = list(dict.fromkeys(map(str, refs)))
        return self._resources.apply(lambda found: [found[name] for name in names])

    def _probes(self, step: Step) -> list[Obj]:
        """Of the objects that will be written, one for each set of feature flags."""
        due = (self._objects[ref] for ref in step.refs if is_written(self._plan.facts, ref))
        return list({(obj["kind"], *flags_used(obj)): obj for obj in due}.values())


def _then(dependencies: Dependencies, obstacle: Callable[[], Obstacle]) -> Dependencies:
    if pulumi.runtime.is_dry_run():
        return dependencies

    async def wait(resources: list[pulumi.Resource]) -> list[pulumi.Resource]:
        # A URN arrives when the engine is done with the resource.
        await asyncio.gather(*(resource.urn.future() for resource in resources))
        waiting, shown = Wait(obstacle), ""
        with clean_errors():
            while reason := await asyncio.to_thread(waiting.reason):
                if reason != shown:
                    pulumi.log.info(for_pulumi(f"Waiting: {(shown := reason).splitlines()[0]}"), ephemeral=True)
                await asyncio.sleep(0.3)
        return resources

    return dependencies.apply(wait)
