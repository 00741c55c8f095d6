"""The scheduler's rules: what a pod requests, and which nodes it may run on."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from knative_stack.kube.objects import Obj, labels
from knative_stack.kube.paths import Path, get
from knative_stack.kube.quantity import amount, is_quantity

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED_TERMS: Path = ("affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
INTEGER_PATTERN = re.compile(r"[+-]?\d{1,18}", re.ASCII)

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}

# By resource: CPU in thousandths of a core, and anything else in whole units.
Amounts = Counter[str]


@dataclass(frozen=True)
class Node:
    name: str
    labels: Mapping[str, str]
    taints: tuple[Obj, ...]
    allocatable: Amounts
    runtime_handlers: tuple[str, ...] = ()

    @classmethod
    def of(cls, node: Obj) -> Self:
        spec, status = node.get("spec", {}), node.get("status", {})
        taints = [taint for taint in spec.get("taints", []) if taint["key"] != _CORDON["key"]]
        return cls(
            node["metadata"]["name"],
            labels(node),
            (*taints, *([_CORDON] if spec.get("unschedulable") else [])),
            amounts(status.get("allocatable")),
            tuple(handler["name"] for handler in status.get("runtimeHandlers", []) if handler.get("name")),
        )


def amounts(quantities: Mapping[str, object] | None) -> Amounts:
    """Return the quantities as numbers. A value that is not a valid quantity is left out."""
    return Counter({name: amount(name, text) for name, text in (quantities or {}).items() if is_quantity(text)})


def container_requests(container: Obj) -> Amounts:
    """Return the container's requests. A missing request defaults to the limit."""
    resources = container.get("resources") or {}
    return amounts({**(resources.get("limits") or {}), **(resources.get("requests") or {})})


def pod_requests(spec: Obj) -> Amounts:
    """Return the pod's effective requests, as the scheduler computes them.

    Sidecars run alongside every container that starts after them. Other init containers run one at a time, before the
    app containers.
    """
    sidecars: Amounts = Counter()
    at_start: Amounts = Counter()
    for container in spec.get("initContainers") or []:
        if container.get("restartPolicy") == "Always":
            sidecars += container_requests(container)
        else:
            at_start = _larger(at_start, sidecars + container_requests(container))
    running = sum(map(container_requests, spec.get("containers") or []), sidecars)
    total = _larger(running, at_start)
    whole_pod = amounts(get(spec, ("resources", "requests")))
    return Counter({**total, **whole_pod}) + amounts(spec.get("overhead")) + Counter(pods=1)


def _larger(one: Amounts, other: Amounts) -> Amounts:
    """Return the larger amount of each resource."""
    return one | other


def fits(requests: Amounts, node: Node, used: Amounts) -> bool:
    """Return whether the node has room for the requests beside what is `used` on it."""
    return all(used[name] + wanted <= node.allocatable[name] for name, wanted in requests.items() if wanted)


def holds(expression: Obj, values: Mapping[str, str]) -> bool:
    """Return whether the labels meet one expression of a selector."""
    value, listed = values.get(expression["key"]), expression.get("values") or []
    match expression["operator"]:
        case "In":
            return value in listed
        case "NotIn":
            return value not in listed
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case operator:
            if value is None or not INTEGER_PATTERN.fullmatch(value):
                return False
            return int(value) > int(listed[0]) if operator == "Gt" else int(value) < int(listed[0])


def selects(selector: Obj, values: Mapping[str, str]) -> bool:
    """Return whether the labels meet the whole of a label selector."""
    wanted = selector.get("matchLabels") or {}
    return wanted.items() <= values.items() and all(holds(e, values) for e in selector.get("matchExpressions") or [])


def tolerates(toleration: Obj, taint: Obj) -> bool:
    return (
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
    )


def show_expression(expression: Obj) -> str:
    values = f" [{', '.join(expression['values'])}]" if expression.get("values") else ""
    return f"{expression['key']} {expression['operator']}{values}"


def label_objections(spec: Obj, node: Node) -> Iterator[str]:
    """Yield each rule of the pod's node selector and required node affinity that the node does not satisfy."""
    for key, value in (spec.get("nodeSelector") or {}).items():
        if node.labels.get(key) != value:
            yield f"nodeSelector {key}={value}"
    broken = [_broken(term, node) for term in get(spec, REQUIRED_TERMS) or []]
    # The terms are alternatives, so the node is excluded only if it breaks every one.
    if broken and all(broken):
        yield from dict.fromkeys(f"nodeAffinity {rule}" for rules in broken for rule in rules)


def objections(spec: Obj, node: Node) -> Iterator[str]:
    """Yield each reason why the pod cannot be scheduled on the node, apart from a lack of resources."""
    yield from label_objections(spec, node)
    for taint in node.taints:
        is_tolerated = any(tolerates(toleration, taint) for toleration in spec.get("tolerations") or [])
        if taint["effect"] != "PreferNoSchedule" and not is_tolerated:
            name = f"{taint['key']}={taint.get('value', '')}".removesuffix("=")
            yield "a cordon" if taint == _CORDON else f"the taint {name}:{taint['effect']}"


def eligible(spec: Obj, nodes: list[Node]) -> list[Node]:
    """Return the nodes on which the pod may run, whether or not they have enough free resources."""
    return [node for node in nodes if next(objections(spec, node), None) is None]


def _broken(term: Obj, node: Node) -> list[str]:
    """Return the expressions of one node selector term that the node breaks. An empty term matches no node."""
    rules = [(e, node.labels) for e in term.get("matchExpressions") or []]
    rules += [(e, {"metadata.name": node.name}) for e in term.get("matchFields") or []]
    if not rules:
        return ["with an empty term"]
    return [show_expression(expression) for expression, values in rules if not holds(expression, values)]
