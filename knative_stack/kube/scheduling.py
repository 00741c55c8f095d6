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
INTEGER = re.compile(r"[+-]?\d{1,18}", re.ASCII)

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}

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
    return Counter({name: amount(name, text) for name, text in (quantities or {}).items() if is_quantity(text)})


def container_requests(container: Obj) -> Amounts:
    """A limit without a request is the request too."""
    resources = container.get("resources") or {}
    return amounts({**(resources.get("limits") or {}), **(resources.get("requests") or {})})


def pod_requests(spec: Obj) -> Amounts:
    """Sidecars run beside everything after them; other init containers run one at a time, before the rest."""
    sidecars: Amounts = Counter()
    start: Amounts = Counter()
    for container in spec.get("initContainers") or []:
        if container.get("restartPolicy") == "Always":
            sidecars += container_requests(container)
        else:
            start |= sidecars + container_requests(container)
    total = sum(map(container_requests, spec.get("containers") or []), sidecars) | start
    whole_pod = amounts(get(spec, ("resources", "requests")))
    return Counter({**total, **whole_pod}) + amounts(spec.get("overhead")) + Counter(pods=1)


def fits(requests: Amounts, node: Node, used: Amounts) -> bool:
    return all(used[name] + wanted <= node.allocatable[name] for name, wanted in requests.items() if wanted)


def holds(expression: Obj, values: Mapping[str, str]) -> bool:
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
            if value is None or not INTEGER.fullmatch(value):
                return False
            return int(value) > int(listed[0]) if operator == "Gt" else int(value) < int(listed[0])


def selects(selector: Obj, values: Mapping[str, str]) -> bool:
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
    """Each rule of the pod's selector and required node affinity that the node breaks."""
    for key, value in (spec.get("nodeSelector") or {}).items():
        if node.labels.get(key) != value:
            yield f"nodeSelector {key}={value}"
    broken = [_broken(term, node) for term in get(spec, REQUIRED_TERMS) or []]
    if broken and all(broken):
        yield from dict.fromkeys(f"nodeAffinity {rule}" for rules in broken for rule in rules)


def objections(spec: Obj, node: Node) -> Iterator[str]:
    """Each reason, room aside, why the pod cannot be scheduled on the node."""
    yield from label_objections(spec, node)
    for taint in node.taints:
        if taint["effect"] != "PreferNoSchedule" and not any(
            tolerates(t, taint) for t in spec.get("tolerations") or []
        ):
            name = f"{taint['key']}={taint.get('value', '')}".removesuffix("=")
            yield "a cordon" if taint == _CORDON else f"the taint {name}:{taint['effect']}"


def eligible(spec: Obj, nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if next(objections(spec, node), None) is None]


def _broken(term: Obj, node: Node) -> list[str]:
    rules = [(e, node.labels) for e in term.get("matchExpressions") or []]
    rules += [(e, {"metadata.name": node.name}) for e in term.get("matchFields") or []]
    return [show_expression(e) for e, values in rules if not holds(e, values)] if rules else ["with an empty term"]
