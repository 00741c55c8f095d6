"""The objects that extend the cluster's placement to Services that others deploy."""

import json
from collections.abc import Iterator
from typing import Any

from knative_stack.config.placement import ClusterPlacement
from knative_stack.errors import Problem
from knative_stack.kube.knative import REVISION_LABEL, config_map
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import Path, get, leaves, put
from knative_stack.kube.scheduling import REQUIRED_TERMS
from knative_stack.transforms.placement import TERM_FIELDS, contradiction, merged, pod_fields, selector_term
from knative_stack.transforms.transform import Declared, declare

CAUSE = ("placement", "enforce")
NAME = "knative-stack-placement"
POLICY = "MutatingAdmissionPolicy"
RUNTIME_CLASS_KEY = "runtime-class-name"


def enforcers(placement: ClusterPlacement) -> Iterator[Obj]:
    fields = pod_fields(placement)
    if placement.enforce == "runtimeClass":
        kind = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": _class_name(placement)}}
        yield kind | {"handler": placement.runtime_handler, "scheduling": fields}
    if placement.enforce == "admissionPolicy":
        named = {
            "apiVersion": f"admissionregistration.k8s.io/{placement.policy_api_version}",
            "metadata": {"name": NAME},
        }
        policy = {
            "failurePolicy": "Fail",
            "reinvocationPolicy": "Never",
            "matchConstraints": {
                "resourceRules": [
                    {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
                ],
                "objectSelector": {"matchExpressions": [{"key": REVISION_LABEL, "operator": "Exists"}]},
            },
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": _mutation(fields)}}],
        }
        yield named | {"kind": POLICY, "spec": policy}
        yield named | {"kind": f"{POLICY}Binding", "spec": {"policyName": NAME}}


def enforce_placement(placement: ClusterPlacement) -> Declared:
    fields = pod_fields(placement)
    if reason := contradiction(fields):
        yield Problem(("placement",), reason)
    if placement.enforce and not fields:
        yield Problem(CAUSE, "there is no placement to enforce. Add nodeSelector, tolerations or nodeAffinity.")
    if placement.enforce == "runtimeClass":
        if "affinity" in fields:
            yield Problem(
                CAUSE,
                "a RuntimeClass expresses nodeSelector and tolerations, but no affinity. Label the nodes that may "
                "run Services and select that label, or use admissionPolicy.",
            )
        selector = f"{_class_name(placement)}: {{}}"
        yield declare(CAUSE, config_map("config-deployment"), {("data", RUNTIME_CLASS_KEY): selector})


def _class_name(placement: ClusterPlacement) -> str:
    """A RuntimeClass's handler cannot change, so another handler makes another class."""
    return f"{NAME}-{placement.runtime_handler}"


def _mutation(fields: Obj) -> str:
    """CEL for the JSON patch that does to a pod what `merged` does to a declared Service."""
    # As affinity, the selector cannot overwrite a pod's own value for the same label.
    selector = put({}, REQUIRED_TERMS, [selector_term(fields)] if "nodeSelector" in fields else None)
    lists = leaves(merged(put(fields, ("nodeSelector",), None), selector))
    parents = dict.fromkeys(path[:end] for path in lists for end in range(1, len(path)))
    return " +\n".join(
        [
            *(f"({_lookup(path)}.hasValue() ? [] : {_add(path, '{}')})" for path in parents),
            *(
                _add(path, _terms(items) if path == REQUIRED_TERMS else _with(_lookup(path), items))
                for path, items in lists.items()
            ),
        ]
    )


def _terms(terms: list[Obj]) -> str:
    own = f"{_lookup(REQUIRED_TERMS)}.orValue([{{}}])"
    parts = [", ".join(f'"{f}": {_with(f"term.?{f}", get(term, (f,)) or [])}' for f in TERM_FIELDS) for term in terms]
    return " + ".join(f"{own}.map(term, {{{part}}})" for part in parts)


def _with(lookup: str, items: list[Any]) -> str:
    own = f"{lookup}.orValue([])"
    return f"dyn({own} + {_literal(items)}.filter(item, !(item in {own})))" if items else f"dyn({own})"


def _lookup(path: Path) -> str:
    return "dyn(object).spec" + "".join(f".?{step}" for step in path)


def _add(path: Path, value: str) -> str:
    return f'[JSONPatch{{op: "add", path: "/spec/{"/".join(map(str, path))}", value: {value}}}]'


def _literal(value: Any) -> str:
    """A JSON string is a CEL string too, so users' text stays text. `dyn` lets a mapping's values differ in type."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: dyn({_literal(item)})" for key, item in sorted(value.items())) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(f"dyn({_literal(item)})" for item in value) + "]"
    return json.dumps(value)
