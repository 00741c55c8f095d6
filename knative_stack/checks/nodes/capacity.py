"""Whether the nodes have enough resources for the change's pods, and for the `capacity.reserve`."""

from collections import Counter
from collections.abc import Iterator, Mapping

from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.errors import count
from knative_stack.forecast.rollouts import Room
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import POD_SPEC, get
from knative_stack.kube.quantity import show_amount
from knative_stack.kube.runtime import autoscalers
from knative_stack.kube.scheduling import Amounts, Node, amounts, eligible, fits, pod_requests
from knative_stack.transforms.scale import MAX_REPLICAS, cpu_target

_TITLES = {"cpu": "CPU", "memory": "Memory"}
# How the scheduler says that a node is full.
_NO_ROOM = ("Insufficient", "Too many pods")


def check_capacity(facts: Facts) -> Iterator[Finding]:
    """Yield how each node's requests change, which rollouts find no room, and whether the reserve stays free."""
    room, nodes = facts.room, facts.live.nodes
    for node in nodes:
        for resource, title in _TITLES.items():
            old = show_amount(resource, room.before[node.name][resource])
            new = show_amount(resource, room.after[node.name][resource])
            if old != new:
                total = show_amount(resource, node.allocatable[resource])
                yield note(f"{title} requested on {node.name}: {old} → {new} of {total}")
    for rollout in room.stuck:
        yield warn(
            f"{rollout.ref}: no node has room for a new pod ({_size(rollout.requests)}) in addition to "
            "the running pods. `up` would wait for it until it times out. Free some capacity first."
        )
    yield from _check_reserve(facts.stack.config.capacity.reserve, nodes, room)


def reserve_problem(reserve: Mapping[str, str], nodes: list[Node], used: Mapping[str, Amounts]) -> str | None:
    """Return why a pod of the reserve's size does not fit, or None if it does.

    The reserve stands for a pod with no tolerations, so tainted and cordoned nodes do not count.
    """
    wanted, open_nodes = amounts(reserve), eligible({}, nodes)
    if not wanted or any(fits(wanted + Counter(pods=1), node, used[node.name]) for node in open_nodes):
        return None
    free: dict[str, Amounts] = {}
    for node in open_nodes:
        free[node.name] = Counter({name: max(0, node.allocatable[name] - used[node.name][name]) for name in wanted})
    roomiest_first = sorted(free, key=lambda name: list(free[name].values()), reverse=True)
    left = some((f"{name} has {_size(free[name])} free" for name in roomiest_first), 3) or "no node accepts such a pod"
    return f"a pod of {_size(wanted)} fits on no node: {left}"


def _check_reserve(reserve: Mapping[str, str], nodes: list[Node], room: Room) -> Iterator[Finding]:
    """Yield a refusal if the change is why the reserve is not free, and a warning if it is not free anyway."""
    if not (problem := reserve_problem(reserve, nodes, room.after)):
        return
    open_nodes = [node.name for node in eligible({}, nodes)]
    growth = [room.growth(resource, open_nodes) for resource in reserve]
    takes_room, frees_room = max(growth) > 0, min(growth) < 0
    fitted_before = not reserve_problem(reserve, nodes, room.before)
    # Rescheduling pods can fragment the free resources, even if the pods request no more in total.
    if takes_room or (fitted_before and not frees_room):
        yield refuse(
            f"capacity.reserve: after this change, {problem}.\n  Request less, add a node, or lower the reserve."
        )
    else:
        yield warn(f"capacity.reserve: {problem}. This change uses none of that capacity.")


def warn_of_pending_pods(facts: Facts) -> Iterator[Finding]:
    """Yield a warning if the scheduler has already found no room for some pods."""
    pending = [pod for pod in facts.live.pods if any(words in pod.unschedulable for words in _NO_ROOM)]
    if pending:
        yield warn(
            "These pods are already Pending for lack of capacity: "
            f"{some(f'{pod} ({_size(pod.requests)})' for pod in pending)}."
        )


def note_autoscalers(facts: Facts) -> Iterator[Finding]:
    """Yield a note for each HPA that will scale out at another load, or up to another total.

    An HPA's target is a share of the request, so a lower request scales out sooner.
    """
    desired, live = facts.desired.objects, facts.live.objects
    for deployment, hpa in autoscalers(desired).items():
        old_request, new_request = _cpu_request(live.get(deployment)), _cpu_request(desired.get(deployment))
        target, most = cpu_target(desired[hpa]), get(desired[hpa], MAX_REPLICAS)
        if not (target and old_request and new_request):
            continue
        old_load = old_request * (cpu_target(live.get(hpa, {})) or target) // 100
        new_load = new_request * target // 100
        old_total = old_request * (get(live.get(hpa), MAX_REPLICAS) or most)
        maximum = f"maximum of {count(most, 'pod')} it requests {new_request * most}m."
        if old_load != new_load:
            yield note(
                f"{deployment.name} scales out at {new_load}m of CPU a pod (it was {old_load}m). At its {maximum}"
            )
        elif old_total != new_request * most:
            yield note(f"At {deployment.name}'s {maximum}")


def _cpu_request(deployment: Obj | None) -> int:
    return pod_requests(get(deployment, POD_SPEC) or {})["cpu"]


def _size(requests: Amounts) -> str:
    return ", ".join(f"{name} {show_amount(name, number)}" for name, number in requests.items() if name != "pods")
