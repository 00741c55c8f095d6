"""Whether everything still fits: the change's own pods, and the room that must stay free."""

from collections import Counter
from collections.abc import Iterator, Mapping

from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.checks.rollouts import Outcome, play
from knative_stack.errors import count
from knative_stack.kube.paths import POD_SPEC, get
from knative_stack.kube.quantity import show_amount
from knative_stack.kube.runtime import autoscalers
from knative_stack.kube.scheduling import Amounts, Node, amounts, eligible, fits, pod_requests
from knative_stack.transforms.scale import MAX_REPLICAS, cpu_target

_NAMES = {"cpu": "CPU", "memory": "Memory"}


def check_capacity(facts: Facts) -> Iterator[Finding]:
    outcome, nodes = play(facts), facts.live.nodes
    for node in nodes:
        before, after = outcome.before[node.name], outcome.after[node.name]
        for name in (name for name in _NAMES if before[name] != after[name]):
            old, new, room = (show_amount(name, side[name]) for side in (before, after, node.allocatable))
            yield note(f"{_NAMES[name]} requested on {node.name}: {old} → {new} of {room}")
    for rollout in outcome.stuck:
        yield warn(
            f"{rollout.ref}: no node has room for a new pod ({_size(rollout.requests)}) beside those that run. "
            "`up` would wait ten minutes for it, and fail. Make room first."
        )
    yield from _check_reserve(facts.stack.config.capacity.reserve, nodes, outcome)


def reserve_problem(reserve: Mapping[str, str], nodes: list[Node], used: Mapping[str, Amounts]) -> str | None:
    """The reserve stands for a pod with no tolerations, so tainted and cordoned nodes do not count."""
    wanted, open_nodes = amounts(reserve), eligible({}, nodes)
    if not wanted or any(fits(wanted + Counter(pods=1), node, used[node.name]) for node in open_nodes):
        return None
    free = {
        node.name: Counter({k: max(0, node.allocatable[k] - used[node.name][k]) for k in wanted}) for node in open_nodes
    }
    roomiest = sorted(free, key=lambda name: [-amount for amount in free[name].values()])
    left = some((f"{name} has {_size(free[name])} free" for name in roomiest), 3) or "no node takes such a pod"
    return f"a pod of {_size(wanted)} fits on no node: {left}"


def _check_reserve(reserve: Mapping[str, str], nodes: list[Node], outcome: Outcome) -> Iterator[Finding]:
    if not (problem := reserve_problem(reserve, nodes, outcome.after)):
        return
    growth = [
        sum(outcome.after[node.name][name] - outcome.before[node.name][name] for node in eligible({}, nodes))
        for name in reserve
    ]
    fitted = not reserve_problem(reserve, nodes, outcome.before)
    if max(growth) > 0 or (fitted and min(growth) == 0):
        yield refuse(
            f"capacity.reserve: after this change, {problem}.\n  Request less, add a node, or lower the reserve."
        )
    else:
        yield warn(f"capacity.reserve: {problem}. This change takes none of that room.")


def warn_of_pending_pods(facts: Facts) -> Iterator[Finding]:
    pending = [
        pod for pod in facts.live.pods if any(word in pod.unschedulable for word in ("Insufficient", "Too many pods"))
    ]
    if pending:
        yield warn(f"Pending already for lack of room: {some(f'{pod} ({_size(pod.requests)})' for pod in pending)}.")


def note_autoscalers(facts: Facts) -> Iterator[Finding]:
    """An HPA's target is a share of the request, so a lower request scales out sooner."""
    desired, live = facts.desired.objects, facts.live.objects
    for ref, hpa in autoscalers(desired).items():
        target, most = cpu_target(desired[hpa]), get(desired[hpa], MAX_REPLICAS)
        old, new = (pod_requests(get(side.get(ref), POD_SPEC) or {})["cpu"] for side in (live, desired))
        respecified = any(field.path[0] == "spec" for field in facts.changes.fields(hpa))
        if target and old and new and (old != new or respecified):
            was = old * (cpu_target(live.get(hpa, {})) or target) // 100
            yield note(
                f"{ref.name} scales out at {new * target // 100}m of CPU a pod (it was {was}m). "
                f"At its maximum of {count(most, 'pod')} it requests {new * most}m."
            )


def _size(requests: Amounts) -> str:
    return ", ".join(f"{name} {show_amount(name, number)}" for name, number in requests.items() if name != "pods")
