"""What each object waits for. Pulumi records these edges in its state, and deletes along them in reverse."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pulumi

from knative_stack.cluster.waits import Obstacle, Wait, service_obstacle, webhook_obstacle
from knative_stack.components.entry import clean_errors
from knative_stack.components.manifest import Resources
from knative_stack.desired.stages import Stage
from knative_stack.gate import Plan
from knative_stack.kube.knative import WEBHOOK, has_rules, is_knative_webhook
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import get
from knative_stack.transforms.features import flags_used

Dependencies = pulumi.Output[list[pulumi.Resource]]


def webhook_is_down(plan: Plan) -> bool:
    """Its rules are registered, and fail closed, but no pod answers."""
    live = plan.facts.live.objects
    registered = any(is_knative_webhook(ref) and has_rules(obj) for ref, obj in live.items())
    return registered and not get(live.get(WEBHOOK), ("status", "availableReplicas"))


class Order:
    """The resources exist only once their ConfigFiles are read, so these are promises that `resolve` keeps."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.desired = plan, plan.facts.desired
        self._resources: pulumi.Output[Resources]
        self.resolve: Callable[[pulumi.Output[Resources]], None]
        self._resources, self.resolve = pulumi.deferred_output()
        stages = sorted({self.desired.stage(ref) for ref in self.desired.objects})
        behind_webhook = {Stage.SERVICES}
        if webhook_is_down(plan):
            # The settings cannot be written until the Deployments have mended it.
            stages.sort(key=lambda stage: Stage.WEBHOOKS + 0.5 if stage == Stage.SETTINGS else stage)
            behind_webhook.add(Stage.SETTINGS)
        self.before: dict[Stage, Dependencies] = {}
        for index, stage in enumerate(stages):
            earlier = self._of({Stage.CRDS, stages[index - 1]} if index else set())
            self.before[stage] = (
                self.after_webhook(earlier, self._probes(stage)) if stage in behind_webhook else earlier
            )
        self.everything = self._of(set(stages))

    def after_webhook(self, dependencies: Dependencies, probes: Sequence[Obj]) -> Dependencies:
        configurations = [obj for ref, obj in self.desired.objects.items() if is_knative_webhook(ref)]
        return _then(dependencies, partial(webhook_obstacle, self.plan.client, configurations, probes))

    def after_ready(
        self, dependencies: Dependencies, refs: Sequence[ObjectRef]
    ) -> tuple[Dependencies, pulumi.Output[dict[str, Any]]]:
        """The same resources once these Services are Ready, and the Services' URLs."""
        seen = dict(self.plan.facts.live.services)
        ready = _then(dependencies, partial(service_obstacle, self.plan.client, refs, seen)) if refs else dependencies
        return ready, ready.apply(
            lambda _: {ref.key: get(seen.get(ref), ("status", "url")) or pulumi.UNKNOWN for ref in refs}
        )

    def _of(self, stages: set[Stage]) -> Dependencies:
        names = [str(ref) for ref in self.desired.objects if self.desired.stage(ref) in stages]
        return self._resources.apply(lambda found: [found[name] for name in names])

    def _probes(self, stage: Stage) -> list[Obj]:
        """Of the objects that will be written, one for each set of feature flags."""
        changes = self.plan.facts.changes
        refs = (ref for ref in self.desired.objects if self.desired.stage(ref) == stage)
        due = (self.desired.objects[ref] for ref in refs if ref in changes.written or ref in changes.objects)
        return list({(obj["kind"], *flags_used(obj)): obj for obj in due}.values())


def _then(dependencies: Dependencies, obstacle: Callable[[], Obstacle]) -> Dependencies:
    if pulumi.runtime.is_dry_run():
        return dependencies

    async def wait(resources: list[pulumi.Resource]) -> list[pulumi.Resource]:
        # A URN arrives when the engine is done with the resource.
        await asyncio.gather(*(resource.urn.future() for resource in resources))
        waiting = Wait(obstacle)
        with clean_errors():
            while not await asyncio.to_thread(waiting.over):
                await asyncio.sleep(0.5)
        return resources

    return dependencies.apply(wait)
