"""What each object waits for. Pulumi records these edges in its state, and deletes along them in reverse."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any

import pulumi

from knative_stack.cluster import handover
from knative_stack.cluster.removal import again_on_conflict
from knative_stack.cluster.revisions import restart, restart_obstacle
from knative_stack.cluster.snapshot import api_versions
from knative_stack.cluster.waits import Obstacle, Wait, patience, probe_obstacle, ready_obstacle, webhook_obstacle
from knative_stack.components.engine import is_targeted
from knative_stack.components.entry import clean_errors, for_pulumi
from knative_stack.components.manifest import Resources
from knative_stack.desired.stages import Stage
from knative_stack.enforcement.confirmation import confirm
from knative_stack.errors import StackError
from knative_stack.gate import Plan
from knative_stack.kube.objects import CRD, DEPLOYMENT, Listing, Obj, ObjectRef
from knative_stack.kube.paths import get
from knative_stack.planner import plan_steps
from knative_stack.transforms.features import flags_used

Dependencies = pulumi.Output[list[pulumi.Resource]]


class Order:
    """The planner's steps as Pulumi's dependencies.

    The resources exist only once their ConfigFiles are read, so these are promises that `resolve` keeps.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, finished = plan, plan.facts.changes.finished
        self._objects = {ref: obj for ref, obj in plan.facts.desired.objects.items() if ref not in finished}
        with clean_errors():
            patience()  # A bad value should stop `up` before its first write, not at its first wait.
        # The last that was seen of each object, for its URL.
        self._seen = plan.facts.live.services | plan.facts.live.objects
        # For the receipt. It is complete once `everything` is.
        self.stored_forms = plan.receipt.stored_forms
        self._resources: pulumi.Output[Resources]
        self.resolve: Callable[[pulumi.Output[Resources]], None]
        self._resources, self.resolve = pulumi.deferred_output()
        # For each object, what must be done before it is written.
        self.before: dict[ObjectRef, Dependencies] = {}
        done: list[ObjectRef] = []
        previous: list[ObjectRef] = []
        for stage, refs in plan_steps(plan.facts, with_inventory=bool(plan.inventory)).items():
            after_previous = self._before(stage, refs, previous, done)
            # The steps wait for the CRDs in any case. For the release's objects, the state says so explicitly.
            with_crds = _joined(after_previous, self._of(ref for ref in done if ref.type == CRD))
            self.before |= {
                ref: with_crds if ref in plan.facts.desired.release.objects else after_previous for ref in refs
            }
            done, previous = done + refs, refs
        # Every object, once all are written, ready and confirmed.
        self.everything = self._after_confirmation(
            self._after_ready(self._after_handover(self._of(done)), api_versions(self._objects))
        )

    def _after_webhooks(self, dependencies: Dependencies, probes: Sequence[Obj]) -> Dependencies:
        """The same resources, once the release's webhooks answer and accept the `probes`."""
        refs = [webhook.configuration for webhook in self._plan.facts.desired.webhooks]
        configurations = [self._objects[ref] for ref in refs if ref in self._objects]
        return _after_wait(dependencies, partial(webhook_obstacle, self._plan.client, configurations, probes))

    def _after_ready(self, dependencies: Dependencies, listing: Listing) -> Dependencies:
        """The same resources, once the listed objects are ready."""
        tls = self._plan.facts.stack.config.tls
        https = bool(tls and tls.cluster_issuer)
        return _after_wait(dependencies, partial(ready_obstacle, self._plan.client, listing, self._seen, https=https))

    def url(self, ref: ObjectRef) -> Any:
        """The URL of a Knative Service or a DomainMapping that is ready. In a preview it may be unknown."""
        return get(self._seen.get(ref), ("status", "url")) or pulumi.UNKNOWN

    def _before(
        self, stage: Stage, refs: list[ObjectRef], previous: list[ObjectRef], done: list[ObjectRef]
    ) -> Dependencies:
        """The step before these objects' own, once all that their step needs is there."""
        dependencies = self._of(previous)
        written = self._plan.facts.changes.objects
        awaited = [ref for ref in previous if ref.type == CRD and ref in written]
        if stage.needs_rollouts:
            # An app that was broken before this change does not keep the others from being written.
            own = self._plan.facts.desired.release.objects
            awaited += [ref for ref in done if ref.type == DEPLOYMENT and (ref in own or ref in written)]
        if awaited:
            dependencies = self._after_ready(dependencies, {ref: self._objects[ref]["apiVersion"] for ref in awaited})
        if stage.needs_webhooks:
            dependencies = self._after_webhooks(dependencies, self._probes(refs))
        if stage == Stage.SERVICES and self._plan.facts.changes.rolls.revisions:
            dependencies = self._after_restarts(dependencies)
        return dependencies

    def _after_restarts(self, dependencies: Dependencies) -> Dependencies:
        """The same resources, once the listed revisions run with the new values. No traffic moves to them before."""
        client, facts = self._plan.client, self._plan.facts
        marks = facts.changes.rolls.revisions

        async def restart_all() -> None:
            if is_targeted():
                raise StackError("This change restarts revisions, which --target cannot name. Run `up` without it.")
            for ref, mark in marks.items():
                await asyncio.to_thread(restart, client, facts.live.others[ref], mark)

        return _after_wait(_after(dependencies, restart_all), partial(restart_obstacle, client, marks))

    def _after_handover(self, dependencies: Dependencies) -> Dependencies:
        """The same resources, once each route that moves is ready on its new ingress. The old one is deleted later."""
        client, facts = self._plan.client, self._plan.facts
        moving, ending = facts.moves.moving, facts.moves.ending
        if not (moving or ending):
            return dependencies

        async def ask_all() -> None:
            for ref in (*moving, *ending):
                await asyncio.to_thread(again_on_conflict, partial(handover.ask_again, client, ref))

        asked = _after(_after_wait(dependencies, partial(handover.class_obstacle, client, moving)), ask_all)
        going = set(filter(facts.is_deleted, facts.changes.objects))
        return _after_wait(asked, partial(handover.handover_obstacle, client, moving, going))

    def _after_confirmation(self, dependencies: Dependencies) -> Dependencies:
        async def read_back() -> None:
            self.stored_forms = await asyncio.to_thread(confirm, self._plan)

        facts = self._plan.facts
        confirmed = _after(dependencies, read_back)
        config, entrances = facts.stack.config, facts.desired.release.ingress.entrances
        if not (config.gateway.probe and entrances) or config.uninstall:
            return confirmed
        return _after_wait(confirmed, partial(probe_obstacle, self._plan.client, facts.desired.objects, entrances))

    def _of(self, refs: Iterable[ObjectRef]) -> Dependencies:
        names = list(dict.fromkeys(ref.qualified for ref in refs))
        return self._resources.apply(lambda found: [found[name] for name in names])

    def _probes(self, refs: list[ObjectRef]) -> list[Obj]:
        """Of those objects that will be written, one for each kind and set of feature flags."""
        written = [self._objects[ref] for ref in refs if ref in self._plan.facts.changes.objects]
        return list({(ObjectRef.of(obj).type, *flags_used(obj)): obj for obj in written}.values())


def _joined(one: Dependencies, other: Dependencies) -> Dependencies:
    return pulumi.Output.all(one, other).apply(lambda both: list(dict.fromkeys([*both[0], *both[1]])))


def _after_wait(dependencies: Dependencies, obstacle: Callable[[], Obstacle]) -> Dependencies:
    async def wait() -> None:
        waiting, shown = Wait(obstacle), ""
        while reason := await asyncio.to_thread(waiting.reason):
            if reason != shown:
                shown = reason
                pulumi.log.info(for_pulumi(f"Waiting: {reason.splitlines()[0]}"), ephemeral=True)
            await asyncio.sleep(waiting.pause)

    return _after(dependencies, wait)


def _after(dependencies: Dependencies, action: Callable[[], Awaitable[None]]) -> Dependencies:
    """The same resources, once they are written and then `action` has run. A preview runs no action."""
    if pulumi.runtime.is_dry_run():
        return dependencies

    async def run(resources: list[pulumi.Resource]) -> list[pulumi.Resource]:
        # A URN arrives when the engine is done with the resource.
        await asyncio.gather(*(resource.urn.future() for resource in resources))
        with clean_errors():
            await action()
        return resources

    return dependencies.apply(run)
