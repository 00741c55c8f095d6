"""Simulate a change's rollouts on the nodes, to see what is requested afterwards and which pods do not fit."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from knative_stack.changes import Action
from knative_stack.cluster.pods import Pod, pods_of
from knative_stack.forecast.planned import PlannedChange
from knative_stack.knative.catalog import handed_over
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.knative.serving.revision_pods import fewest_pods, revision_requests
from knative_stack.kube.objects import DEPLOYMENT, Obj, ObjectRef, Objects
from knative_stack.kube.paths import POD_SPEC, changes_template, get
from knative_stack.kube.runtime import REPLICAS, autoscalers
from knative_stack.kube.scheduling import Amounts, Node, eligible, fits, pod_requests
from knative_stack.transforms.scale import MAX_REPLICAS, MIN_REPLICAS


@dataclass
class Rollout:
    """The remaining work of replacing one workload's pods."""

    ref: ObjectRef
    # The pods to delete, and the number to create.
    old: list[Pod]
    new: int = 0
    requests: Amounts = field(default_factory=Counter)
    nodes: list[Node] = field(default_factory=list)
    # Whether a new pod must run before an old one is deleted.
    surges: bool = True


@dataclass
class Room:
    """The resources that pods request on each node before and after the change, by node name."""

    before: dict[str, Amounts]
    after: dict[str, Amounts]
    # The rollouts with a new pod that no node has room for.
    stuck: list[Rollout] = field(default_factory=list)

    def growth(self, resource: str, nodes: Iterable[str] | None = None) -> int:
        """Return how much more of the resource is requested afterwards, on these nodes or on all."""
        names = list(self.after) if nodes is None else nodes
        return sum(self.after[name][resource] - self.before[name][resource] for name in names)


def requested(pods: list[Pod]) -> dict[str, Amounts]:
    """Return what the pods request on each node. Those that have no node yet are under the empty name."""
    used: dict[str, Amounts] = defaultdict(Counter)
    for pod in pods:
        used[pod.node or ""].update(pod.requests)
    return used


def play(facts: PlannedChange) -> Room:
    """Simulate the rollouts. Return the requests before and after, and the rollouts whose pods fit on no node."""
    room = Room(requested(facts.live.pods), requested(facts.live.pods))
    used, settings = room.after, facts.config_maps_after
    waiting = [*_rollouts(facts, settings), *_by_new_settings(facts, settings)]
    # One rollout may free the resources that another needs, so repeat until none makes progress.
    advanced = True
    while advanced:
        advanced = False
        for rollout in waiting:
            if _advance(rollout, used):
                advanced = True
        waiting = [rollout for rollout in waiting if rollout.new]
    room.stuck = [rollout for rollout in waiting if rollout.new and rollout.nodes]
    # Count the pods that do not fit too, so that the totals show what the change asks for.
    for rollout in room.stuck:
        while rollout.new:
            _replace(rollout, _preferred(rollout, rollout.nodes, used), used)
    return room


def _advance(rollout: Rollout, used: dict[str, Amounts]) -> bool:
    """Advance the rollout as far as free resources allow, and return whether any pod was created or deleted."""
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
    """Return the node of the pod that is replaced if it is among these, and else the one with most CPU free."""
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


def _rollouts(facts: PlannedChange, settings: Objects) -> Iterator[Rollout]:
    """Yield a rollout for each workload that the change alters, or whose HPA it alters."""
    desired, changes = facts.desired.objects, facts.changes
    scaled = autoscalers(desired)
    for ref in desired | facts.live.objects:
        hpa = scaled.get(ref)
        is_altered = changes.alters(ref) or (hpa is not None and changes.alters(hpa))
        if not is_altered or not (ref.type == KNATIVE_SERVICE or facts.desired.counts_pods_of(ref)):
            continue
        running = _running_pods(facts, ref)
        if ref not in desired:
            yield Rollout(ref, running)
            continue
        wanted = desired[ref]
        spec = get(wanted, POD_SPEC) or {}
        replaces_pods = _replaces_pods(facts, ref)
        if ref.type == KNATIVE_SERVICE and not replaces_pods:
            continue
        if ref.type == KNATIVE_SERVICE:
            # The number of pods above the minimum depends on the traffic, so the current number is used.
            number = max(fewest_pods(wanted, settings), len(running))
            requests, surges = revision_requests(wanted, settings), True
        else:
            number = _replicas(facts, ref, wanted, desired[hpa] if hpa else None)
            requests, surges = pod_requests(spec), ref.type == DEPLOYMENT and _surges(wanted, number)
        staying = 0 if replaces_pods else min(number, len(running))
        yield Rollout(ref, running[staying:], number - staying, requests, eligible(spec, facts.live.nodes), surges)


def _running_pods(facts: PlannedChange, ref: ObjectRef) -> list[Pod]:
    if ref.type == KNATIVE_SERVICE:
        return list(facts.live.service_pods.get(ref.key, []))
    return pods_of(facts.live.objects[ref], facts.live.pods) if ref in facts.live.objects else []


def _replaces_pods(facts: PlannedChange, ref: ObjectRef) -> bool:
    """Return whether all the workload's pods are new afterwards."""
    change = facts.changes.objects.get(ref)
    if change and change.action in (Action.CREATE, Action.REPLACE):
        return True
    return changes_template(field.path for field in facts.changes.fields(ref))


def _replicas(facts: PlannedChange, ref: ObjectRef, wanted: Obj, hpa: Obj | None) -> int:
    """Return how many pods the Deployment has afterwards."""
    number = get(facts.live.objects.get(ref, wanted) if REPLICAS in handed_over(ref) else wanted, REPLICAS)
    if number is None:
        running = get(facts.live.objects.get(ref), REPLICAS)
        goes_back_to_default = any(field.path == REPLICAS for field in facts.changes.fields(ref))
        number = 1 if running is None or goes_back_to_default else running
    if hpa:
        number = min(max(number, get(hpa, MIN_REPLICAS) or 1), get(hpa, MAX_REPLICAS))
    return int(number)


def _surges(deployment: Obj, replicas: int) -> bool:
    """Return whether a new pod must run before an old one may be deleted."""
    strategy = get(deployment, ("spec", "strategy")) or {}
    bounds = {"maxUnavailable": "25%", "maxSurge": "25%"} | (strategy.get("rollingUpdate") or {})
    if strategy.get("type") == "Recreate" or bounds["maxSurge"] in (0, "0%"):
        return False
    given = str(bounds["maxUnavailable"])
    unavailable = math.floor(int(given[:-1]) * replicas / 100) if given.endswith("%") else int(given)
    return unavailable == 0


def _by_new_settings(facts: PlannedChange, settings: Objects) -> Iterator[Rollout]:
    """Yield a rollout for each Knative Service, declared or not, whose pod count or requests the settings change."""
    if not any(map(facts.changes.alters, settings)):
        return
    for ref, service in facts.live.services.items():
        if _replaces_pods(facts, ref) or facts.is_deleted(ref):
            continue
        running, requests = _running_pods(facts, ref), revision_requests(service, settings)
        old = running if requests != revision_requests(service, facts.live.objects) else []
        fewest = fewest_pods(service, settings)
        more = max(fewest - len(running), 0) if fewest > fewest_pods(service, facts.live.objects) else 0
        if old or more:
            yield Rollout(ref, old, len(old) + more, requests, eligible(get(service, POD_SPEC) or {}, facts.live.nodes))
