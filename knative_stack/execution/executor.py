"""Run the steps of a plan, wave by wave."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from itertools import groupby
from typing import TypeVar

from knative_stack.changes import Action
from knative_stack.checks.objects.removals import kind_defined_by
from knative_stack.cluster import handover, removal, revisions
from knative_stack.cluster.client import ApiError
from knative_stack.cluster.connection import CONNECTIONS
from knative_stack.cluster.receipt import ReceiptAndInventory, record_finished_jobs
from knative_stack.cluster.snapshot import api_versions, read_objects
from knative_stack.cluster.waits import Obstacle, Wait, is_temporary, probe_obstacle, ready_obstacle, rules_obstacle
from knative_stack.errors import StackError
from knative_stack.execution.writes import Writes, describe_altered
from knative_stack.gate import Plan
from knative_stack.knative.serving.names import INVENTORY
from knative_stack.kube.bookkeeping import declaration_digest, is_redeclared
from knative_stack.kube.objects import Listing, Obj, ObjectRef
from knative_stack.kube.status import NotReady, removes_itself
from knative_stack.steps import Step, Verb

_Result = TypeVar("_Result")
# Lets Pulumi's provider write one of the release's objects, and returns when the engine is done with it.
ProviderWrite = Callable[[ObjectRef], Awaitable[None]]


class Executor:
    """Runs the steps of one plan. Its methods raise StackError when a step fails, and no further wave starts."""

    def __init__(self, plan: Plan, writes: Writes, show_progress: Callable[[str], None]) -> None:
        self._plan, self._facts, self._client = plan, plan.facts, plan.client
        self._writes, self._show_progress = writes, show_progress
        # asyncio's default pool would deadlock: each of its threads can be waiting for the engine, which waits for us.
        self._threads = ThreadPoolExecutor(CONNECTIONS)
        self._waits: dict[frozenset[ObjectRef], asyncio.Task[None]] = {}
        self._job_watchers: list[asyncio.Task[None]] = []
        self._finished_jobs = dict(self._facts.live.stored.finished_jobs)
        self._recording_a_job = asyncio.Lock()
        self._confirmed: frozenset[ObjectRef] = frozenset()
        self._being_replaced: set[ObjectRef] = set()
        self._done = 0
        # The last reading of each object, which has the URLs of the Services.
        self.seen = self._facts.live.services | self._facts.live.objects

    async def run(self, steps: Iterable[Step], provider_write: ProviderWrite) -> None:
        """Run the steps. The provider sends the applies of the release's objects."""
        for ref in self._facts.live.objects.keys() - self._facts.changes.objects.keys():
            self._watch_if_job(ref)  # An earlier `up` may have failed while the Job was still running.
        for _, group in groupby(steps, key=lambda step: step.wave):
            wave = list(group)
            if wave[0].verb == Verb.DELETE:  # The deletions of one wave all wait for the same objects.
                await self._confirm(wave[0].needs_ready)
                await self._wait_until_finalized(wave[0].needs_finalized)
            await self._run_wave(wave, provider_write)
            await self._wait_for_handover(wave)
        if any(step.verb == Verb.DELETE for step in self._plan.steps):
            # A deletion may have broken an object that was ready before it.
            self._confirmed, self._waits = frozenset(), {}

    async def finish(self) -> None:
        """Wait until every declared object is ready, and check that the cluster has what the report showed."""
        await self._confirm(frozenset(self._facts.desired.objects.keys() - self._facts.changes.finished))
        await asyncio.gather(*self._job_watchers)

    async def before_provider_write(self, sent: Obj, *, is_update: bool) -> None:
        """Check the write that the provider is about to make."""
        ref = ObjectRef.of(sent)
        await self.delete_for_replacement(ref)
        await self._until_accepted(ref, partial(self._writes.prepare_for_provider, sent, is_update=is_update))

    async def before_receipt_or_inventory(self, ref: ObjectRef, *, is_update: bool) -> None:
        """Check that no other `up` has written the receipt or the inventory since the report was made."""
        await self.call(partial(self._writes.prepare_receipt_or_inventory, ref, is_update=is_update))

    async def check_inventory_is_written(self) -> None:
        stored = await self.call(partial(ReceiptAndInventory.read, self._client))
        if stored.write_trigger in (None, self._facts.live.stored.write_trigger):
            raise StackError(f"Pulumi did not write {INVENTORY}, so no step was started.")

    async def delete_for_replacement(self, ref: ObjectRef) -> None:
        """Delete the old object if the report lists a replacement, once it is known that the new one is valid."""
        if self._facts.changes.action(ref) == Action.REPLACE:
            await self._until_accepted(ref, partial(self._writes.try_replacement, ref))
            self._being_replaced.add(ref)
            await self._delete(ref)

    async def call(self, function: Callable[[], _Result]) -> _Result:
        """Call a function that waits for the API server. It is called again if an object changes under it."""
        return await asyncio.wrap_future(self._threads.submit(removal.again_on_conflict, function))

    async def _run_wave(self, wave: list[Step], provider_write: ProviderWrite) -> None:
        """Run the steps in parallel. When one fails, the others are cancelled before their next request.

        A replacement that has begun is finished all the same, or its object would stay deleted.
        """
        tasks = {step.ref: asyncio.ensure_future(self._run_step(step, provider_write)) for step in wave}
        try:
            await asyncio.gather(*tasks.values())
        finally:
            for ref in tasks.keys() - self._being_replaced:
                tasks[ref].cancel()
            await asyncio.gather(*(tasks[ref] for ref in tasks.keys() & self._being_replaced), return_exceptions=True)

    async def _run_step(self, step: Step, provider_write: ProviderWrite) -> None:
        ref = step.ref
        if step.verb == Verb.APPLY:
            await self._wait_until_ready(step.needs_ready, with_webhooks=True)
        match step.verb:
            case Verb.APPLY if ref in self._facts.desired.release.objects:
                await provider_write(ref)
                await self.call(partial(self._writes.finish_for_provider, ref))
            case Verb.APPLY:
                await self.delete_for_replacement(ref)
                await self._until_accepted(ref, partial(self._writes.apply, ref))
                self._watch_if_job(ref)
            case Verb.DELETE:
                await self._delete(ref)
            case Verb.ORPHAN:
                await self.call(partial(self._writes.orphan, ref))
            case Verb.RESTART:
                await self.call(partial(self._writes.restart, ref))
                _, tokens = self._facts.changes.rolls.revisions[ref]
                await self._wait(partial(revisions.restart_obstacle, self._client, ref, tokens))
            case Verb.HAND_OVER:
                if new_class := self._facts.moves.moving.get(ref):
                    await self._wait(partial(handover.class_obstacle, self._client, {ref: new_class}))
                await self.call(partial(self._writes.hand_over, ref))
        self._done += 1
        self._show_progress(f"Step {self._done} of {len(self._plan.steps)}: {step.verb} {ref}")

    async def _delete(self, ref: ObjectRef) -> None:
        await self._wait(partial(removal.mount_obstacle, self._client, [ref]))
        if deleted := await self.call(partial(self._writes.delete, ref)):
            await self._wait(partial(removal.deletion_obstacle, self._client, deleted))

    async def _until_accepted(self, ref: ObjectRef, write: Callable[[], object]) -> None:
        """Try the write until it is accepted. A webhook may be starting, or may not have seen a new setting yet."""
        api_version = self._facts.desired.objects[ref]["apiVersion"]

        def attempt() -> Obstacle:
            self._client.forget_kinds_lacking(api_version, ref.kind)
            if not self._client.resource(api_version, ref.kind):
                return NotReady(f"{ref}: the cluster does not serve its kind yet.")
            try:
                write()
            except ApiError as error:
                if error.status == HTTPStatus.CONFLICT:
                    raise
                reason = self._writes.describe_rejection(ref, error)
                return NotReady(f"{ref} cannot be written: {reason}", final=not is_temporary(error))
            return None

        await self._wait(partial(removal.again_on_conflict, attempt))

    def _watch_if_job(self, ref: ObjectRef) -> None:
        declared = self._facts.desired.objects.get(ref)
        if declared and removes_itself(declared):
            self._job_watchers.append(asyncio.create_task(self._record_when_finished(ref)))

    async def _record_when_finished(self, job: ObjectRef) -> None:
        """Record at once that a Job has succeeded. Its time to live may remove it before any `up` completes."""
        try:
            await self._wait_until_ready(frozenset([job]))
        except StackError:
            return  # The wait for all objects reports the failure.
        async with self._recording_a_job:
            self._finished_jobs[job.qualified] = declaration_digest(self._facts.desired.objects[job])
            await self.call(partial(record_finished_jobs, self._client, self._facts.live.receipt, self._finished_jobs))

    async def _confirm(self, refs: frozenset[ObjectRef]) -> None:
        """Wait until these objects are ready, read back what was written, and send the probe if it is turned on."""
        if not refs or refs == self._confirmed:
            return
        await self._wait_until_ready(refs)
        await self.call(self._read_back)
        self._confirmed = refs
        config, desired = self._facts.stack.config, self._facts.desired
        if config.gateway.probe and (entrances := desired.release.ingress.entrances):
            routed = {ref: obj for ref, obj in desired.objects.items() if ref in refs}
            await self._wait(partial(probe_obstacle, self._client, routed, entrances))

    def _read_back(self) -> None:
        """Raise if a written object is gone, or if someone has changed a declared value since the write."""
        written = {ref: obj for ref, obj in self._facts.desired.objects.items() if ref in self._facts.changes.objects}
        stored, problems = read_objects(self._client, api_versions(written)), []
        for ref, declared in written.items():
            if ref not in stored and not removes_itself(declared):
                problems.append(f"{ref} does not exist. Find out what deletes it, and run `pulumi up` again.")
            elif ref in stored and is_redeclared(stored[ref], declared):
                problems.append(f"{ref} was not written, or has been overwritten. Run `pulumi up` again.")
            elif ref in stored:
                problems += [describe_altered(ref, each) for each in self._writes.altered_values(stored[ref])]
        if problems:
            raise StackError("\n".join(f"Not as reported: {sentence}" for sentence in problems))

    async def _wait_until_ready(self, refs: frozenset[ObjectRef], *, with_webhooks: bool = False) -> None:
        """Wait until these objects are ready. Steps that wait for the same objects share one wait."""
        if not refs:
            return
        if refs not in self._waits:
            obstacle = partial(self._readiness_obstacle, refs, with_webhooks=with_webhooks)
            self._waits[refs] = asyncio.create_task(self._wait(obstacle))
        await self._waits[refs]

    def _readiness_obstacle(self, refs: Collection[ObjectRef], *, with_webhooks: bool) -> Obstacle:
        """Return why these objects are not all ready, or None if they are.

        With `with_webhooks`, a webhook configuration of the release is ready only once it has its rules.
        """
        desired, tls = self._facts.desired, self._facts.stack.config.tls
        listing = {ref: obj["apiVersion"] for ref, obj in desired.objects.items() if ref in refs}
        webhooks = [each.configuration for each in desired.webhooks if with_webhooks and each.configuration in refs]
        unready = ready_obstacle(self._client, listing, self.seen, https=bool(tls and tls.cluster_issuer))
        return unready or rules_obstacle(self._client, {ref: listing[ref] for ref in webhooks})

    async def _wait_until_finalized(self, crds: Collection[ObjectRef]) -> None:
        """Wait until no object of these CRDs' kinds is left."""
        kinds: Listing = {}
        for crd in crds:
            kinds |= kind_defined_by(self._facts.live.objects[crd])
        if kinds:
            await self._wait(partial(removal.dependents_obstacle, self._client, kinds, self._facts.deleted))

    async def _wait_for_handover(self, wave: list[Step]) -> None:
        """Wait until each route that was handed over is ready on its new ingress. The old one is deleted after that."""
        if wave[0].verb == Verb.HAND_OVER:
            moving, deleted = self._facts.moves.moving, self._facts.deleted
            await self._wait(partial(handover.handover_obstacle, self._client, moving, deleted))

    async def _wait(self, obstacle: Callable[[], Obstacle]) -> None:
        waiting, shown = Wait(obstacle), ""
        while reason := await asyncio.wrap_future(self._threads.submit(waiting.reason)):
            if reason != shown:
                shown = reason
                self._show_progress(f"Waiting: {reason.splitlines()[0]}")
            await asyncio.sleep(waiting.pause)
