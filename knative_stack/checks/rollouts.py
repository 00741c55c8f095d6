"""Play a change's rollouts on the nodes, to see what is requested afterwards and what finds no room."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from knative_stack.changes.restarts import changes_template
from knative_stack.checks.findings import Facts
from knative_stack.cluster.pods import Pod, pods_of
from knative_stack.kube.knative import MIN_SCALE, settings
from knative_stack.kube.objects import DEPLOYMENT, KNATIVE_SERVICE, Obj, ObjectRef
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, get
from knative_stack.kube.runtime import REPLICAS, autoscalers
from knative_stack.kube.scheduling import Amounts, Node, amounts, container_requests, eligible, fits, pod_requests
from knative_stack.transforms.scale import MAX_REPLICAS, MIN_REPLICAS
from knative_stack.transforms.transform import Objects

_RESOURCES = ("cpu", "memory", "ephemeral-storage")


@dataclass
class Rollout:
    ref: ObjectRef
    # The pods that go, and the number that come.
    old: list[Pod]
    new: int = 0
    requests: Amounts = field(default_factory=Counter)
    nodes: list[Node] = field(default_factory=list)
    # Whether a new pod must run before an old one goes.
    surges: bool = True


@dataclass
class Outcome:
    before: dict[str, Amounts]
    after: dict[str, Amounts]
    # Those with a new pod that no node has room for.
    stuck: list[Rollout] = field(default_factory=list)

    def growth(self, resource: str, nodes: Iterable[str] | None = None) -> int:
        """Return how much more of the resource is requested afterwards, on these nodes or on all."""
        names = list(self.after) if nodes is None else nodes
        return sum(self.after[name][resource] - self.before[name][resource] for name in names)


def requested(pods: list[Pod]) -> dict[str, Amounts]:
    used: dict[str, Amounts] = defaultdict(Counter)
    for pod in pods:
        used[pod.node or ""].update(pod.requests)
    return used


def play(facts: Facts) -> Outcome:
    """A new pod is put where its predecessor ran if it can be, and else where there is most CPU free."""
    outcome = Outcome(requested(facts.live.pods), requested(facts.live.pods))
    used, waiting = outcome.after, list(_rollouts(facts))
    _resize_sidecars(facts, used, {rollout.ref.key for rollout in waiting if rollout.ref.type == KNATIVE_SERVICE})
    # One rollout may free the room that another waits for.
    while sum(_advance(rollout, used) for rollout in waiting):
        waiting = [rollout for rollout in waiting if rollout.new]
    outcome.stuck = [rollout for rollout in waiting if rollout.new and rollout.nodes]
    for rollout in outcome.stuck:
        while rollout.new:
            _replace(rollout, _preferred(rollout, rollout.nodes, used), used)
    return outcome


def _advance(rollout: Rollout, used: dict[str, Amounts]) -> bool:
    began = rollout.new, len(rollout.old)
    while len(rollout.old) > rollout.new:
        _remove(rollout, used)
    while rollout.new:
        if roomy := [node for node in rollout.nodes if fits(rollout.requests, node, used[node.name])]:
            _replace(rollout, _preferred(rollout, roomy, used), used)
        elif rollout.old and not rollout.surges:
            _remove(rollout, used)
        else:
            break
    return began != (rollout.new, len(rollout.old))


def _preferred(rollout: Rollout, nodes: list[Node], used: dict[str, Amounts]) -> Node:
    previous = rollout.old[-1].node if rollout.old else None
    return max(nodes, key=lambda node: (node.name == previous, node.allocatable["cpu"] - used[node.name]["cpu"]))


def _replace(rollout: Rollout, node: Node, used: dict[str, Amounts]) -> None:
    used[node.name].update(rollout.requests)
    rollout.new -= 1
    if rollout.old:
        _remove(rollout, used)


def _remove(rollout: Rollout, used: dict[str, Amounts]) -> None:
    pod = rollout.old.pop()
    used[pod.node or ""].subtract(pod.requests)


def _rollouts(facts: Facts) -> Iterator[Rollout]:
    live, desired, changes = facts.live, facts.desired.objects, facts.changes
    scaled = autoscalers(desired)
    for ref in desired | live.objects:
        hpa = scaled.get(ref)
        if ref.type not in (DEPLOYMENT, KNATIVE_SERVICE) or not (changes.alters(ref) or (hpa and changes.alters(hpa))):
            continue
        current, wanted = live.objects.get(ref), desired.get(ref)
        if ref.type == KNATIVE_SERVICE:
            old = list(live.service_pods.get(ref.key, []))
        else:
            old = pods_of(current, live.pods) if current else []
        if not wanted:
            yield Rollout(ref, old)
            continue
        spec = get(wanted, POD_SPEC) or {}
        rolls = changes_template(f.path for f in changes.fields(ref)) or not current
        if ref.type == KNATIVE_SERVICE:
            # Those above the minimum come and go with the traffic, so as many are counted as run now.
            floor = get(wanted, (*POD_METADATA, "annotations", MIN_SCALE)) or settings(
                desired, "config-autoscaler"
            ).get("min-scale")
            number = max(int(str(floor)) if str(floor).isdecimal() else 0, len(old)) if rolls else len(old)
            requests, surges = _revision_requests(spec, desired), True
        else:
            number = _replicas(facts, ref, wanted, desired[hpa] if hpa else None)
            requests, surges = pod_requests(spec), _surges(wanted, number)
        staying = 0 if rolls else min(number, len(old))
        yield Rollout(ref, old[staying:], number - staying, requests, eligible(spec, live.nodes), surges)


def _replicas(facts: Facts, ref: ObjectRef, wanted: Obj, hpa: Obj | None) -> int:
    declared, running = get(wanted, REPLICAS), get(facts.live.objects.get(ref), REPLICAS)
    reset = running is None or any(f.path == REPLICAS for f in facts.changes.fields(ref))
    number = declared if declared is not None else 1 if reset else running
    return int(min(max(number, get(hpa, MIN_REPLICAS) or 1), get(hpa, MAX_REPLICAS)) if hpa else number)


def _surges(deployment: Obj, replicas: int) -> bool:
    strategy = get(deployment, ("spec", "strategy")) or {}
    bounds = {"maxUnavailable": "25%", "maxSurge": "25%"} | (strategy.get("rollingUpdate") or {})
    given = str(bounds["maxUnavailable"])
    unavailable = math.floor(int(given[:-1]) * replicas / 100) if given.endswith("%") else int(given)
    return strategy.get("type") != "Recreate" and not unavailable and bounds["maxSurge"] not in (0, "0%")


def _setting_requests(objects: Objects, name: str, prefix: str) -> Amounts:
    values = settings(objects, name)
    return amounts({resource: values.get(f"{prefix}-{resource}-request") for resource in _RESOURCES})


def _sidecar(objects: Objects) -> Amounts:
    return Counter({"cpu": 25, **_setting_requests(objects, "config-deployment", "queue-sidecar")})


def _revision_requests(spec: Obj, objects: Objects) -> Amounts:
    own = {name for container in spec.get("containers", []) for name in container_requests(container)}
    defaults = {k: v for k, v in _setting_requests(objects, "config-defaults", "revision").items() if k not in own}
    return pod_requests(spec) + _sidecar(objects) + Counter(defaults)


def _resize_sidecars(facts: Facts, used: dict[str, Amounts], rolling: set[str]) -> None:
    """Every running revision gets the queue-proxy's new requests."""
    if any(key.startswith("queue-sidecar-") for key in facts.changes.restarting_settings()):
        growth = _sidecar(facts.desired.objects)
        growth.subtract(_sidecar(facts.live.objects))
        for pod in (pod for key, pods in facts.live.service_pods.items() if key not in rolling for pod in pods):
            used[pod.node or ""].update(growth)
