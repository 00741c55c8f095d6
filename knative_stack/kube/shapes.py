"""The form of the fields that the pipeline and the checks read.

Patches and manifests can hold anything, and offline there is no schema to hold them to. So each is held to the forms
below before any of our code reads it. Fields that are not listed are left to the cluster's own schema, in the gate.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from knative_stack.errors import found
from knative_stack.kube.objects import DEPLOYMENT, HPA, KNATIVE_SERVICE, PDB, SERVICE, WEBHOOK_KINDS, Obj, ObjectRef
from knative_stack.kube.paths import Path, item_of, show
from knative_stack.kube.quantity import is_quantity
from knative_stack.kube.scheduling import INTEGER

# A form is one of: a `Value`; `{field: form}` for a mapping; `[form]` for a list; a `MapOf`; a `Required`.
Form = Any


@dataclass(frozen=True)
class Value:
    """A single value of one of these types. With `choices`, it must be one of those."""

    expected: str
    types: tuple[type, ...]
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class MapOf:
    """A mapping with keys of the user's choosing."""

    form: Form


@dataclass(frozen=True)
class Required:
    """A field that its mapping must have."""

    form: Form


def _one_of(*choices: str) -> Value:
    return Value(f"one of {', '.join(choices)}", (str,), choices)


TEXT = Value("text", (str,))
WHOLE = Value("a whole number", (int,))
BOOLEAN = Value("true or false", (bool,))
PORT = Value("a port's number or name", (int, str))
QUANTITY = Value("a quantity such as 50m", (str, int, float))
COUNT_OR_PERCENT = Value("a whole number or a percentage such as 25%", (int, str))

_METADATA = {"name": TEXT, "labels": MapOf(TEXT), "annotations": MapOf(TEXT)}
_NAMED = {"name": TEXT}

_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_LABEL_RULE = {"key": Required(TEXT), "operator": Required(_one_of(*_SET_OPERATORS)), "values": [TEXT]}
_NODE_RULE = _LABEL_RULE | {"operator": Required(_one_of(*_SET_OPERATORS, "Gt", "Lt"))}
_SELECTOR = {"matchLabels": MapOf(TEXT), "matchExpressions": [_LABEL_RULE]}
_NODE_TERM = {"matchExpressions": [_NODE_RULE], "matchFields": [_NODE_RULE]}
_POD_TERM = {
    "topologyKey": Required(TEXT),
    "labelSelector": _SELECTOR,
    "namespaceSelector": _SELECTOR,
    "namespaces": [TEXT],
}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_POD_AFFINITY = {
    _REQUIRED: [_POD_TERM],
    _PREFERRED: [{"weight": Required(WHOLE), "podAffinityTerm": Required(_POD_TERM)}],
}
_AFFINITY = {
    "nodeAffinity": {
        _REQUIRED: {"nodeSelectorTerms": Required([_NODE_TERM])},
        _PREFERRED: [{"weight": Required(WHOLE), "preference": _NODE_TERM}],
    },
    "podAffinity": _POD_AFFINITY,
    "podAntiAffinity": _POD_AFFINITY,
}
_TOLERATION = {"key": TEXT, "operator": TEXT, "value": TEXT, "effect": TEXT, "tolerationSeconds": WHOLE}

_KEY_REFERENCE = {"name": TEXT, "key": Required(TEXT), "optional": BOOLEAN}
_REFERENCE = {"name": TEXT, "optional": BOOLEAN}
_KEYS_AS_FILES = _REFERENCE | {"items": [{"key": Required(TEXT)}]}
_PROBE = {"httpGet": {"port": PORT}, "tcpSocket": {"port": PORT}, "exec": {"command": [TEXT]}, "grpc": {}}
_VARIABLE = {
    "name": Required(TEXT),
    "value": TEXT,
    "valueFrom": {"secretKeyRef": _KEY_REFERENCE, "configMapKeyRef": _KEY_REFERENCE, "fieldRef": {}},
}
_CONTAINER = {
    "name": TEXT,
    "image": TEXT,
    "command": [TEXT],
    "args": [TEXT],
    "env": [_VARIABLE],
    "envFrom": [{"secretRef": _REFERENCE, "configMapRef": _REFERENCE}],
    "ports": [{"name": TEXT, "containerPort": WHOLE, "hostPort": WHOLE}],
    "resources": {"requests": MapOf(QUANTITY), "limits": MapOf(QUANTITY)},
    "volumeMounts": [{"name": Required(TEXT), "mountPath": Required(TEXT)}],
    "securityContext": {"capabilities": {"add": [TEXT], "drop": [TEXT]}},
    "lifecycle": {"preStop": _PROBE, "postStart": _PROBE},
    "livenessProbe": _PROBE,
    "readinessProbe": _PROBE,
    "startupProbe": _PROBE,
}
_VOLUME = {
    "name": Required(TEXT),
    "configMap": _KEYS_AS_FILES,
    "secret": _KEYS_AS_FILES | {"secretName": TEXT},
    "projected": {"sources": [{"configMap": _KEYS_AS_FILES, "secret": _KEYS_AS_FILES}]},
    "persistentVolumeClaim": {"claimName": Required(TEXT), "readOnly": BOOLEAN},
}
_POD = {
    "containers": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "volumes": [_VOLUME],
    "imagePullSecrets": [_NAMED],
    "nodeName": TEXT,
    "nodeSelector": MapOf(TEXT),
    "tolerations": [_TOLERATION],
    "affinity": _AFFINITY,
    "topologySpreadConstraints": [{"topologyKey": Required(TEXT), "maxSkew": WHOLE, "labelSelector": _SELECTOR}],
    "overhead": MapOf(QUANTITY),
    "securityContext": {},
    "priorityClassName": TEXT,
    "runtimeClassName": TEXT,
    "serviceAccountName": TEXT,
}
_TEMPLATE = {"metadata": _METADATA, "spec": _POD}
_WORKLOAD = {"replicas": WHOLE, "selector": _SELECTOR, "template": Required(_TEMPLATE)}
_ROLLING_UPDATE = {"maxSurge": COUNT_OR_PERCENT, "maxUnavailable": COUNT_OR_PERCENT}
_REVISION = _POD | {
    "containers": Required([_CONTAINER]),
    "containerConcurrency": WHOLE,
    "timeoutSeconds": WHOLE,
    "responseStartTimeoutSeconds": WHOLE,
    "idleTimeoutSeconds": WHOLE,
}

_SPEC_OF: dict[tuple[str, str], Form] = {
    DEPLOYMENT: Required(_WORKLOAD | {"strategy": {"type": TEXT, "rollingUpdate": _ROLLING_UPDATE}}),
    ("apps", "DaemonSet"): Required(_WORKLOAD),
    ("apps", "ReplicaSet"): Required(_WORKLOAD),
    ("apps", "StatefulSet"): Required(_WORKLOAD),
    ("batch", "Job"): Required(_WORKLOAD),
    ("batch", "CronJob"): {"jobTemplate": {"spec": _WORKLOAD}},
    ("", "Pod"): _POD,
    SERVICE: {"type": TEXT, "selector": MapOf(TEXT), "ports": [{"port": Required(WHOLE), "nodePort": WHOLE}]},
    HPA: Required(
        {
            "scaleTargetRef": Required({"kind": TEXT, "name": Required(TEXT)}),
            "minReplicas": WHOLE,
            "maxReplicas": Required(WHOLE),
            "metrics": [{"resource": {"name": TEXT, "target": {"averageUtilization": WHOLE}}}],
        }
    ),
    PDB: {"selector": _SELECTOR, "minAvailable": COUNT_OR_PERCENT, "maxUnavailable": COUNT_OR_PERCENT},
    KNATIVE_SERVICE: Required(
        {
            "template": Required({"metadata": _METADATA, "spec": Required(_REVISION)}),
            "traffic": [{"revisionName": TEXT, "latestRevision": BOOLEAN, "percent": WHOLE, "tag": TEXT}],
        }
    ),
    ("serving.knative.dev", "DomainMapping"): Required(
        {"ref": Required({"name": Required(TEXT), "namespace": TEXT, "kind": TEXT}), "tls": {"secretName": TEXT}}
    ),
    ("networking.internal.knative.dev", "ClusterDomainClaim"): Required({"namespace": Required(TEXT)}),
    ("apiextensions.k8s.io", "CustomResourceDefinition"): Required(
        {
            "group": Required(TEXT),
            "scope": Required(TEXT),
            "names": Required({"kind": Required(TEXT)}),
            "versions": Required([{"name": Required(TEXT), "schema": {"openAPIV3Schema": {}}}]),
        }
    ),
}
# The kinds whose fields are not in a spec.
_BODY_OF: dict[str, Form] = {
    "ConfigMap": {"data": MapOf(TEXT)},
    "RuntimeClass": {"scheduling": {"nodeSelector": MapOf(TEXT), "tolerations": [_TOLERATION]}},
    **{kind: {"webhooks": [{"name": Required(TEXT), "clientConfig": Required({})}]} for kind in WEBHOOK_KINDS},
}


def shape_mistakes(obj: Obj) -> dict[Path, str]:
    """One sentence for each field that has the wrong form. The object must have its API version, kind and name."""
    ref = ObjectRef.of(obj)
    form: Form = {"metadata": _METADATA}
    if ref.type in _SPEC_OF:
        form["spec"] = _SPEC_OF[ref.type]
    elif not ref.is_custom:
        form |= _BODY_OF.get(ref.kind, {})
    return {path: f"{show(path)}: {mistake}" for path, mistake in _mistakes(obj, form, ())}


def _mistakes(value: Any, form: Form, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(form, Required):
        form = form.form
    if not _fits(value, form):
        yield path, f"found {found(value)}, expected {_expected(form)}."
    elif isinstance(form, list):
        for index, element in enumerate(value):
            yield from _mistakes(element, form[0], (*path, item_of(path[-1], element) or str(index)))
    elif isinstance(form, MapOf):
        for key, item in value.items():
            yield from _mistakes(item, form.form, (*path, str(key)))
    elif isinstance(form, dict):
        yield from _mistakes_in_fields(value, form, path)


def _mistakes_in_fields(mapping: Obj, forms: dict[str, Form], path: Path) -> Iterator[tuple[Path, str]]:
    for field, form in forms.items():
        if mapping.get(field) is not None:
            yield from _mistakes(mapping[field], form, (*path, field))
        elif isinstance(form, Required):
            yield (*path, field), f"found nothing, expected {_expected(form.form)}."
    if forms is _NODE_RULE and mapping.get("operator") in ("Gt", "Lt") and not _is_one_number(mapping.get("values")):
        yield (*path, "values"), f'found {found(mapping.get("values"))}, expected one number such as ["4"].'


def _is_one_number(values: Any) -> bool:
    return isinstance(values, list) and len(values) == 1 and bool(INTEGER.fullmatch(str(values[0])))


def _fits(value: Any, form: Form) -> bool:
    """Whether the value itself has the form, whatever is inside it."""
    if isinstance(form, list):
        return isinstance(value, list)
    if not isinstance(form, Value):
        return isinstance(value, dict)
    # `isinstance` would take true for a number.
    if type(value) not in form.types:
        return False
    if form is QUANTITY:
        return is_quantity(value)
    if form is COUNT_OR_PERCENT:
        digits = value.removesuffix("%") if isinstance(value, str) else str(value)
        return digits != value and digits.isascii() and digits.isdigit()
    return not form.choices or value in form.choices


def _expected(form: Form) -> str:
    if isinstance(form, Value):
        return form.expected
    return "a list" if isinstance(form, list) else "a mapping"
