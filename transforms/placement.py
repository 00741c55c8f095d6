"""Convert placement settings to pod spec fields, merge placements, and detect contradictions between them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import Any

from knative_stack.config.placement import Placement
from knative_stack.errors import Key, Problem
from knative_stack.knative.serving.names import SERVICE_LABEL
from knative_stack.kube.objects import Obj, ObjectRef, without_empty
from knative_stack.kube.paths import POD_SPEC, Path, get, leaves, put
from knative_stack.kube.scheduling import PREFERRED, REQUIRED_TERMS, holds, show_expression
from knative_stack.transforms.transform import Declared, Transform

PLACEMENT_FIELDS = ("nodeSelector", "tolerations", "affinity")
TERM_FIELDS = ("matchExpressions", "matchFields")
PREFERRED_TERMS: Path = ("affinity", "nodeAffinity", PREFERRED)
ANTI_AFFINITY: Path = ("affinity", "podAntiAffinity")
SPREAD_TERMS: Path = (*ANTI_AFFINITY, PREFERRED)


def pod_fields(placement: Placement) -> Obj:
    """Return the placement as pod spec fields. All required rules go in one term, because Kubernetes ORs the terms."""
    required = _without_repeats(rule.manifest() for rule in placement.node_affinity if rule.type == "Required")
    preferred = [
        {"weight": rule.weight, "preference": {"matchExpressions": [rule.manifest()]}}
        for rule in placement.node_affinity
        if rule.type == "Preferred"
    ]
    tolerations = [toleration.manifest() for toleration in placement.tolerations]
    fields: Obj = without_empty({"nodeSelector": placement.node_selector, "tolerations": tolerations})
    if required:
        fields = put(fields, REQUIRED_TERMS, [{"matchExpressions": required}])
    if preferred:
        fields = put(fields, PREFERRED_TERMS, preferred)
    return merged(fields, {"affinity": placement.affinity.written() if placement.affinity else {}})


def merged(spec: Obj, added: Obj) -> Obj:
    """Return pod spec fields that satisfy both placements. Adding the same rules again changes nothing."""
    result = {field: spec[field] for field in PLACEMENT_FIELDS if spec.get(field)}
    for path, value in leaves(added).items():
        own = get(result, path)
        if path == REQUIRED_TERMS and own:
            combined = _terms_for_both(own, value)
            possible = [term for term in combined if not _conflict(term)]
            # If no term can be satisfied, keep them all, so that `contradiction` reports it.
            result = put(result, path, _without_repeats(possible or combined))
        elif isinstance(value, list) and value:
            result = put(result, path, _without_repeats([*(own or []), *value]))
        elif value not in ({}, []):
            result = put(result, path, value)
    return result


def contradiction(*specs: Obj) -> str | None:
    """Return why no node could ever satisfy all of these placements, or None if some node could."""
    terms: list[Obj] = [{}]
    for spec in specs:
        terms = _terms_for_both(terms, [selector_term(spec)])
        terms = _terms_for_both(terms, get(spec, REQUIRED_TERMS) or [{}])
    conflicts = [_conflict(term) for term in terms]
    return f"no node can have {conflicts[0]}. Change one of these rules." if all(conflicts) else None


def selector_term(spec: Obj) -> Obj:
    """Return the pod's `nodeSelector` as a node affinity term."""
    selector = spec.get("nodeSelector") or {}
    rules = [{"key": key, "operator": "In", "values": [value]} for key, value in selector.items()]
    return without_empty({"matchExpressions": rules})


def spread_term(service: str) -> Obj:
    """Return the preferred anti-affinity term that spreads a Knative Service's pods over nodes."""
    selector = {"matchLabels": {SERVICE_LABEL: service}}
    return {"weight": 100, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}}


def place_workload(cause: Key, ref: ObjectRef, spec: Obj, placement: Placement) -> Declared:
    """Add the placement to a pod spec of the release. Upstream's own affinity rules are kept."""
    fields = pod_fields(placement)
    if not fields:
        return
    if reason := contradiction(spec, fields):
        yield Problem(cause, reason)
    result = merged(spec, fields)
    for path in leaves(fields):
        key = "nodeAffinity" if path[0] == "affinity" and not placement.affinity else str(path[0])
        yield Transform((*cause, key), ref, {(*POD_SPEC, *path): get(result, path)})


def place_service(cause: Key, ref: ObjectRef, spec: Obj, default: Placement, *, spread: bool) -> Declared:
    """Add the cluster's placement to a Knative Service.

    Knative adds its default anti-affinity only to a revision that has no affinity at all. With `spread`, it is
    therefore added here. A Service can opt out with an empty `podAntiAffinity`, which is then removed.
    """
    shared = pod_fields(default)
    # A `manifests` entry can contain several Services, so the message must say which one is meant.
    subject = "" if cause[0] == "services" else f"{ref}: "
    if reason := contradiction(spec):
        yield Problem(cause, f"{subject}{reason}")
    elif reason := contradiction(spec, shared):
        yield Problem(cause, f"{subject}contradicts the cluster's placement: {reason}")
    result = merged(spec, shared)
    assignments: dict[Path, Any] = {
        (*POD_SPEC, field): value for field, value in result.items() if value != spec.get(field)
    }
    if assignments:
        yield Transform(("placement",), ref, assignments)
    anti_affinity = get(result, ANTI_AFFINITY)
    if anti_affinity == {}:
        yield Transform(cause, ref, {(*POD_SPEC, *ANTI_AFFINITY): None})
    elif spread and result.get("affinity") and anti_affinity is None:
        yield Transform(cause, ref, {(*POD_SPEC, *SPREAD_TERMS): [spread_term(ref.name)]})


def _without_repeats(items: Iterable[Any]) -> list[Any]:
    unique = []
    for item in items:
        if item not in unique:
            unique.append(item)
    return unique


def _terms_for_both(terms: list[Obj], others: list[Obj]) -> list[Obj]:
    """Return the terms that match a node which satisfies one of `terms` and one of `others`: one for each pair."""
    combined = []
    for term, other in product(terms, others):
        rules = {
            field: _without_repeats([*(term.get(field) or []), *(other.get(field) or [])]) for field in TERM_FIELDS
        }
        combined.append(without_empty(rules))
    return combined


def _conflict(term: Obj) -> str | None:
    """Return a description of the rules on one key that contradict each other, or None if the term can be satisfied."""
    by_key: dict[tuple[str, str], list[Obj]] = defaultdict(list)
    for field in TERM_FIELDS:
        for rule in term.get(field) or []:
            by_key[field, rule["key"]].append(rule)
    for (_, key), rules in by_key.items():
        if not _can_be_met(key, rules):
            return " and ".join(map(show_expression, rules))
    return None


def _can_be_met(key: str, rules: list[Obj]) -> bool:
    """Return whether some value of the label satisfies all the rules.

    It is enough to try these: no label, each listed value, one unlisted value, and the integers near each Gt or Lt
    bound.
    """
    listed = [value for rule in rules for value in rule.get("values") or []]
    values = [*listed, "any other"]
    # Try more integers than NotIn rules could list, so that at least one is not excluded.
    reach = len(listed) + 1
    for rule in rules:
        if rule["operator"] in ("Gt", "Lt"):
            bound = int(rule["values"][0])
            values += map(str, range(bound - reach, bound + reach + 1))
    candidates = [{}, *({key: value} for value in values)]
    return any(all(holds(rule, labels) for rule in rules) for labels in candidates)
