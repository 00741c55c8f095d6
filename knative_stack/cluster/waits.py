"""What `up` waits for: ready objects, webhooks that have registered their rules, and hosts that the gateway routes.

An obstacle is the reason why `up` cannot continue yet, or None if it can. Each `…_obstacle` function polls the cluster
once, and a `Wait` decides how long to keep polling.
"""

import os
import time
from collections.abc import Callable
from http import HTTPStatus

from knative_stack.cluster.client import ApiError, Client, UnreachableError
from knative_stack.cluster.diagnosis import Diagnosis, diagnose, last_event, newest_revision, unready_pods
from knative_stack.cluster.probe import probe
from knative_stack.cluster.readiness import unready
from knative_stack.cluster.secrecy import Censor
from knative_stack.cluster.snapshot import read_many
from knative_stack.errors import StackError, count, found
from knative_stack.kinds import has_readiness, not_ready
from knative_stack.knative.model import Entrances, has_rules
from knative_stack.knative.serving.kinds import NO_REASON_YET
from knative_stack.knative.serving.names import DOMAIN_MAPPING, KNATIVE_SERVICE, NETWORK, SERVICE_API_VERSION
from knative_stack.knative.serving.routing import is_rolling_out, rollout_seconds
from knative_stack.kube.objects import JOB, Listing, Obj, ObjectRef, Objects
from knative_stack.kube.status import NotReady, is_unschedulable

# The seconds that one wait may last, and the environment variable that changes them.
PATIENCE = 600
PATIENCE_VARIABLE = "KNATIVE_STACK_WAIT_SECONDS"
# Knative needs a moment to see a new setting, or a pod that was slow to start. A failure must last this long to count.
GRACE = 10
# The seconds for which an image may be unavailable. The kubelet tries to pull it three times in that time.
IMAGE_GRACE = 60
SHORTEST_PAUSE = 0.3
LONGEST_PAUSE = 8.0

# This many objects are explained in a message; the rest are counted.
_EXPLAINED = 5
# Like any 5xx, these do not mean that the request is wrong: a token was being renewed, or the server was busy.
_TEMPORARY = (HTTPStatus.UNAUTHORIZED, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.GONE, HTTPStatus.TOO_MANY_REQUESTS)

Obstacle = NotReady | None


class Wait:
    """The state of one wait. Call `reason` until it returns None, and sleep for `pause` seconds between calls.

    The caller does the sleeping, so that the wait can be cancelled.
    """

    def __init__(self, obstacle: Callable[[], Obstacle], clock: Callable[[], float] = time.monotonic) -> None:
        self.pause = SHORTEST_PAUSE
        self._obstacle, self._clock = obstacle, clock
        self._patience = self._allowed = patience()
        self._began = self._last_hopeful = clock()
        self._without_image_since: dict[ObjectRef, float] = {}

    def reason(self) -> str | None:
        """Return why the wait continues, or None when it is over. Raise StackError on a failure or a timeout."""
        obstacle = self._look()
        if obstacle is None:
            return None
        reason, now = obstacle.reason, self._clock()
        self._allowed = max(self._allowed, self._patience + obstacle.takes)
        self._without_image_since = {ref: self._without_image_since.get(ref, now) for ref in obstacle.without_image}
        if not obstacle.final:
            self._last_hopeful = now
        if now - self._last_hopeful > GRACE:
            raise StackError(f"{reason}\n  Fix the cause, then run pulumi up again.")
        if any(now - since > IMAGE_GRACE for since in self._without_image_since.values()):
            raise StackError(
                f"{reason}\n  The image has been unavailable for {count(IMAGE_GRACE, 'second')}. "
                "Check its name, its tag and the registry's credentials, then run pulumi up again."
            )
        if now - self._began > self._allowed:
            raise StackError(
                f"{reason}\n  Gave up after {count(self._allowed, 'second')}; {PATIENCE_VARIABLE} sets that time. "
                "Fix the cause, then run pulumi up again."
            )
        return reason

    def _look(self) -> Obstacle:
        """Return the current obstacle. A temporary API error counts as one, and doubles the pause."""
        started = self._clock()
        try:
            obstacle = self._obstacle()
        except StackError as error:
            if not is_temporary(error):
                raise
            self.pause = min(self.pause * 2, LONGEST_PAUSE)
            return NotReady(str(error))
        # Polling hundreds of objects is slow. Pause for as long as the poll took, to limit the load on the API server.
        self.pause = min(max(self._clock() - started, SHORTEST_PAUSE), LONGEST_PAUSE)
        return obstacle


def patience() -> int:
    """Return the seconds that one wait may last."""
    text = os.environ.get(PATIENCE_VARIABLE) or str(PATIENCE)
    if not text.isdecimal():
        raise StackError(f"{PATIENCE_VARIABLE} is {found(text)}. Expected an integer number of seconds, such as 900.")
    return int(text)


def is_temporary(error: StackError) -> bool:
    """Return whether the request that raised this may succeed if it is sent again."""
    if isinstance(error, ApiError):
        return error.status in _TEMPORARY or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR
    return isinstance(error, UnreachableError)


def ready_obstacle(client: Client, listing: Listing, seen: Objects, *, https: bool = False) -> Obstacle:
    """Return why the listed objects are not all ready, with the cause first. Each object read is stored in `seen`.

    With `https`, a public Service or domain is ready only once it has its certificate.
    """
    wanted = {ref: version for ref, version in listing.items() if has_readiness(ref)}
    live = read_many(client, wanted)
    seen.update(live)
    problems = unready(client, live, listing, https=https)
    problems |= {ref: problem for ref in wanted if ref not in live and (problem := _missing(client, ref, seen))}
    if not problems:
        return None
    if len(live) < len(wanted):
        client.forget_kinds()  # Perhaps its kind was installed a moment ago.
    failed = _failed(client, problems, live)
    censor, reported = Censor(client, seen, listing), failed or list(problems)
    diagnoses = {
        ref: diagnose(client, live[ref], censor) if ref in live else Diagnosis([]) for ref in reported[:_EXPLAINED]
    }
    # Progress shows only the first line, so an object with a known cause comes before one that is merely slow.
    worst_first = sorted(diagnoses, key=lambda ref: (not diagnoses[ref].lacks_image, not diagnoses[ref].causes))
    entries = [_describe(ref, problems[ref], diagnoses[ref], seen, censor) for ref in worst_first]
    return NotReady(
        _first_lines(entries, len(reported)),
        final=bool(failed),
        takes=_declared_seconds(client, [live.get(ref, {}) for ref in problems]),
        without_image=frozenset(ref for ref, diagnosis in diagnoses.items() if diagnosis.lacks_image),
    )


def rules_obstacle(client: Client, configurations: Listing) -> Obstacle:
    """Return an obstacle if one of the release's webhooks has not registered its rules and certificate yet."""
    for ref, api_version in configurations.items():
        live = client.get(api_version, ref)
        if not live or not has_rules(live):
            return NotReady(f"{ref}: Knative's webhook has not registered its rules. Read the webhook's log.")
    return None


def probe_obstacle(client: Client, declared: Objects, entrances: Entrances) -> Obstacle:
    """Return an obstacle that lists the unrouted hosts, or None. It is final, since everything is ready by now."""
    failures = probe(client, declared, entrances).failures
    return NotReady(_first_lines(failures[:_EXPLAINED], len(failures)), final=True) if failures else None


def _missing(client: Client, ref: ObjectRef, seen: Objects) -> NotReady | None:
    """Return why a missing object counts as failed, or None for a Job that succeeded and was deleted by its TTL."""
    if ref.type != JOB:
        return NotReady("it is gone", final=True)
    if ref in seen and (last := not_ready(seen[ref])) and last.final:
        return last
    event = last_event(client, ref)
    return NotReady(f"it has failed: {event.get('reason')}", final=True) if event.get("type") == "Warning" else None


def _declared_seconds(client: Client, waited_for: list[Obj]) -> int:
    """Return the longest `rollout-duration` if every object is in a gradual rollout, and otherwise 0."""
    if not all(map(is_rolling_out, waited_for)):
        return 0
    settings = read_many(client, {NETWORK: "v1"})
    return max(rollout_seconds(service, settings) for service in waited_for)


def _failed(client: Client, problems: dict[ObjectRef, NotReady], live: Objects) -> list[ObjectRef]:
    """Return the objects that have failed, except those that report a failure while they wait for something else."""
    failed = [ref for ref, problem in problems.items() if problem.final]
    if any(ref.type == KNATIVE_SERVICE for ref in problems):
        # A DomainMapping says that it has failed until its Service has an address.
        failed = [ref for ref in failed if ref.type != DOMAIN_MAPPING]
    waiting = _waiting_for_a_node(client, [live[ref] for ref in failed if ref in live])
    return [ref for ref in failed if ref not in waiting]


def _waiting_for_a_node(client: Client, objects: list[Obj]) -> set[ObjectRef]:
    """Return the objects whose pod is unschedulable, since the cluster may be adding a node."""
    waiting, revisions = set(), {}
    for obj in objects:
        ref = ObjectRef.of(obj)
        if ref.type != KNATIVE_SERVICE:
            if any(map(is_unschedulable, unready_pods(client, obj))):
                waiting.add(ref)
        elif revision := newest_revision(obj):
            # Check the Revision, because it stays Unschedulable until the pod has started on the new node.
            revisions[revision] = ref
    for revision, obj in read_many(client, dict.fromkeys(revisions, SERVICE_API_VERSION)).items():
        if is_unschedulable(obj):
            waiting.add(revisions[revision])
    return waiting


def _describe(ref: ObjectRef, problem: NotReady, diagnosis: Diagnosis, seen: Objects, censor: Censor) -> str:
    """Return why the object is not ready: first what its pods say, and then what its own status adds to that."""
    reason = censor.status(problem.reason, seen[ref]) if ref in seen else problem.reason
    lines = diagnosis.causes if diagnosis.causes and reason == NO_REASON_YET else [*diagnosis.causes, reason]
    return f"{ref} is not Ready: " + "\n  ".join(dict.fromkeys(lines))


def _first_lines(entries: list[str], total: int) -> str:
    rest = [f"And {total - len(entries)} more."] if total > len(entries) else []
    return "\n".join([*entries, *rest])
