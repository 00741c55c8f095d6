"""Placement as fields of a pod spec, and what it means for two placements to hold together."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from knative_stack.config.placement import Placement
from knative_stack.errors import Key, Problem
from knative_stack.kube.knative import SERVICE_LABEL
from knative_stack.kube.objects import Obj, ObjectRef, without_empty
from knative_stack.kube.paths import POD_SPEC, Path, get, leaves, put
from knative_stack.kube.scheduling import PREFERRED, REQUIRED_TERMS, holds, show_expression
from knative_stack.transforms.transform import Declared, declare

TERM_FIELDS = ("matchExpressions", "matchFields")
PREFERRED_TERMS: Path = ("affinity", "nodeAffinity", PREFERRED)
SPREAD_TERMS: Path = ("affinity", "podAntiAffinity", PREFERRED)


def pod_fields(placement: Placement) -> Obj:
    """All required rules go in one term, because Kubernetes takes terms as alternatives."""
    required = _union(rule.manifest() for rule in placement.node_affinity if rule.type == "Required")
    preferred = [
        {"weight": rule.weight, "preference": {"matchExpressions": [rule.manifest()]}}
        for rule in placement.node_affinity
        if rule.type == "Preferred"
    ]
    fields: Obj = without_empty(
        {"nodeSelector": placement.node_selector, "tolerations": [t.manifest() for t in placement.tolerations]}
    )
    fields = put(fields, REQUIRED_TERMS, [{"matchExpressions": required}] if required else None)
    fields = put(fields, PREFERRED_TERMS, preferred or None)
    return merged(fields, {"affinity": placement.affinity.written() if placement.affinity else {}})


def merged(spec: Obj, added: Obj) -> Obj:
    """The placement fields of a pod that obeys both. Adding the same rules again changes nothing."""
    result = {field: spec[field] for field in ("nodeSelector", "tolerations", "affinity") if spec.get(field)}
    for path, value in leaves(added).items():
        own = get(result, path)
        if path == REQUIRED_TERMS and own:
            both = [_both(term, other) for term in own for other in value]
            result = put(result, path, _union([term for term in both if not _conflict(term)] or both))
        elif path and value not in ({}, []):
            result = put(result, path, _union(own or [], value) if isinstance(value, list) else value)
    return result


def contradiction(*specs: Obj) -> str | None:
    """Why no node could ever meet all of these placements."""
    terms: list[Obj] = [{}]
    for spec in specs:
        for alternatives in ([selector_term(spec)], get(spec, REQUIRED_TERMS) or [{}]):
            terms = [_both(term, other) for term in terms for other in alternatives]
    conflicts = [_conflict(term) for term in terms]
    return f"no node can have {conflicts[0]}. Change one of these rules." if all(conflicts) else None


def selector_term(spec: Obj) -> Obj:
    pairs = (spec.get("nodeSelector") or {}).items()
    return without_empty({"matchExpressions": [{"key": key, "operator": "In", "values": [v]} for key, v in pairs]})


def spread_term(service: str) -> Obj:
    selector = {"matchLabels": {SERVICE_LABEL: service}}
    return {"weight": 100, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}}


def place_workload(cause: Key, ref: ObjectRef, spec: Obj, placement: Placement) -> Declared:
    """Upstream's own rules, such as the spread of the activator's pods, stay."""
    fields = pod_fields(placement)
    if reason := contradiction(spec, fields):
        yield Problem(cause, reason)
    result = merged(spec, fields)
    for path in leaves(fields) if fields else ():
        key = "nodeAffinity" if path[0] == "affinity" and not placement.affinity else str(path[0])
        yield declare((*cause, key), ref, {(*POD_SPEC, *path): get(result, path)})


def place_service(ref: ObjectRef, spec: Obj, default: Placement, *, spread: bool) -> Declared:
    """Knative spreads a revision's pods over nodes only if it has no affinity at all, so that spread is put back."""
    cause, shared = ("services", ref.key), pod_fields(default)
    if reason := contradiction(spec):
        yield Problem(cause, reason)
    elif reason := contradiction(spec, shared):
        yield Problem(cause, f"contradicts the cluster's placement: {reason}")
    result = merged(spec, shared)
    if claims := {(*POD_SPEC, field): value for field, value in result.items() if value != spec.get(field)}:
        yield declare(("placement",), ref, claims)
    if spread and result.get("affinity") and not get(result, SPREAD_TERMS[:-1]):
        yield declare(cause, ref, {(*POD_SPEC, *SPREAD_TERMS): [spread_term(ref.name)]})


def _union(*lists: Iterable[Any]) -> list[Any]:
    items = [item for items in lists for item in items]
    return [item for index, item in enumerate(items) if item not in items[:index]]


def _both(term: Obj, other: Obj) -> Obj:
    return without_empty({field: _union(term.get(field) or [], other.get(field) or []) for field in TERM_FIELDS})


def _conflict(term: Obj) -> str | None:
    by_key: dict[tuple[str, str], list[Obj]] = defaultdict(list)
    for field in TERM_FIELDS:
        for rule in term.get(field) or []:
            by_key[field, rule["key"]].append(rule)
    for (_, key), rules in by_key.items():
        # If any value meets all the rules, one of these does: none, one that is listed, or one just past a bound.
        listed = [value for rule in rules for value in rule.get("values") or []]
        bounds = [int(rule["values"][0]) for rule in rules if rule["operator"] in ("Gt", "Lt")]
        near = [str(bound + step) for bound in bounds for step in range(-len(listed) - 1, len(listed) + 2)]
        candidates = [{}, *({key: value} for value in [*listed, *near, "any other"])]
        if not any(all(holds(rule, candidate) for rule in rules) for candidate in candidates):
            return " and ".join(map(show_expression, rules))
    return None
