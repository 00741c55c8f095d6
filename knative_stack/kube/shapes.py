"""Shapes, which are minimal schemas, and the function that validates a value against one.

Patches and manifests can contain anything, and without a cluster there is no schema to validate them against. So they
are first validated against the shapes of the fields that our code reads. The gate later validates them against the
cluster's OpenAPI schema.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from knative_stack.errors import choose_from, found
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import Path, item_of, show
from knative_stack.kube.quantity import is_quantity
from knative_stack.kube.scheduling import INTEGER_PATTERN, PREFERRED, REQUIRED

# A shape is one of: a `Value`; `{field: shape}` for a mapping; `[shape]` for a list; a `Required`; a `Schema`.
Shape = Any
# In a mapping's shape, this stands for every key that is not listed.
ANY_KEY = "*"
_TYPES = {"boolean": (bool,), "integer": (int,), "number": (int, float), "string": (str,)}


@dataclass(frozen=True)
class Value:
    """A scalar of one of these types. If there are `choices`, it must be one of them."""

    expected: str
    types: tuple[type, ...]
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Required:
    """A field that its mapping must have."""

    shape: Shape


class Misfit(NamedTuple):
    """A value that does not match its shape, or an unknown field."""

    path: Path
    value: Any
    expected: str = ""
    valid_fields: Collection[str] = ()

    def sentence(self, shown: Any) -> str:
        """Return a sentence that says what is wrong. `shown` is the value with any secret masked."""
        if self.valid_fields:
            return (
                f"has no field {show(self.path)}.{choose_from(str(self.path[-1]), self.valid_fields, 'Valid fields')}"
            )
        return f"{show(self.path)}: found {'nothing' if shown is None else found(shown)}, expected {self.expected}."


class Schema(NamedTuple):
    """An OpenAPI schema. `named` has the schemas that its `$ref`s may refer to."""

    own: Obj
    named: Obj

    def as_shape(self, value: Any) -> tuple[Shape, bool]:
        """Return the schema's top level as a shape, and whether unknown fields are forbidden there."""
        own = self.own
        if reference := next(iter(own.get("allOf", [])), own).get("$ref"):
            own = self.named[reference.rpartition("/")[2]]
        kind = own.get("type") or {"dict": "object", "list": "array"}.get(type(value).__name__)
        if kind == "array":
            return [Schema(own.get("items", {}), self.named)], False
        if kind != "object":
            return Value(f"a value of type {kind}", _TYPES.get(kind or "", (type(value),))), False
        known, others = own.get("properties", {}), own.get("additionalProperties")
        fields = known | ({ANY_KEY: others} if isinstance(others, dict) else {})
        is_open = not known or others or own.get("x-kubernetes-preserve-unknown-fields")
        return {key: Schema(each, self.named) for key, each in fields.items()}, not is_open


def _one_of(*choices: str) -> Value:
    return Value(f"one of {', '.join(choices)}", (str,), choices)


STRING = Value("a string", (str,))
INTEGER = Value("an integer", (int,))
BOOLEAN = Value("true or false", (bool,))
PORT = Value("a port's number or name", (int, str))
QUANTITY = Value("a quantity such as 50m", (str, int, float))
COUNT_OR_PERCENT = Value("an integer or a percentage such as 25%", (int, str))

METADATA = {"name": STRING, "labels": {ANY_KEY: STRING}, "annotations": {ANY_KEY: STRING}}
_NAMED = {"name": STRING}

_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_LABEL_RULE = {"key": Required(STRING), "operator": Required(_one_of(*_SET_OPERATORS)), "values": [STRING]}
_NODE_RULE = _LABEL_RULE | {"operator": Required(_one_of(*_SET_OPERATORS, "Gt", "Lt"))}
SELECTOR = {"matchLabels": {ANY_KEY: STRING}, "matchExpressions": [_LABEL_RULE]}
_NODE_TERM = {"matchExpressions": [_NODE_RULE], "matchFields": [_NODE_RULE]}
_POD_TERM = {
    "topologyKey": Required(STRING),
    "labelSelector": SELECTOR,
    "namespaceSelector": SELECTOR,
    "namespaces": [STRING],
}
_POD_AFFINITY = {
    REQUIRED: [_POD_TERM],
    PREFERRED: [{"weight": Required(INTEGER), "podAffinityTerm": Required(_POD_TERM)}],
}
_AFFINITY = {
    "nodeAffinity": {
        REQUIRED: {"nodeSelectorTerms": Required([_NODE_TERM])},
        PREFERRED: [{"weight": Required(INTEGER), "preference": _NODE_TERM}],
    },
    "podAffinity": _POD_AFFINITY,
    "podAntiAffinity": _POD_AFFINITY,
}
TOLERATION = {"key": STRING, "operator": STRING, "value": STRING, "effect": STRING, "tolerationSeconds": INTEGER}

_KEY_REFERENCE = {"name": STRING, "key": Required(STRING), "optional": BOOLEAN}
_REFERENCE = {"name": STRING, "optional": BOOLEAN}
_KEYS_AS_FILES = _REFERENCE | {"items": [{"key": Required(STRING)}]}
_PROBE = {"httpGet": {"port": PORT}, "tcpSocket": {"port": PORT}, "exec": {"command": [STRING]}, "grpc": {}}
_VARIABLE = {
    "name": Required(STRING),
    "value": STRING,
    "valueFrom": {"secretKeyRef": _KEY_REFERENCE, "configMapKeyRef": _KEY_REFERENCE, "fieldRef": {}},
}
CONTAINER = {
    "name": STRING,
    "image": STRING,
    "command": [STRING],
    "args": [STRING],
    "env": [_VARIABLE],
    "envFrom": [{"secretRef": _REFERENCE, "configMapRef": _REFERENCE}],
    "ports": [{"name": STRING, "containerPort": INTEGER, "hostPort": INTEGER}],
    "resources": {"requests": {ANY_KEY: QUANTITY}, "limits": {ANY_KEY: QUANTITY}},
    "volumeMounts": [{"name": Required(STRING), "mountPath": Required(STRING)}],
    "securityContext": {"capabilities": {"add": [STRING], "drop": [STRING]}},
    "lifecycle": {"preStop": _PROBE, "postStart": _PROBE},
    "livenessProbe": _PROBE,
    "readinessProbe": _PROBE,
    "startupProbe": _PROBE,
}
_VOLUME = {
    "name": Required(STRING),
    "configMap": _KEYS_AS_FILES,
    "secret": _KEYS_AS_FILES | {"secretName": STRING},
    "projected": {"sources": [{"configMap": _KEYS_AS_FILES, "secret": _KEYS_AS_FILES}]},
    "persistentVolumeClaim": {"claimName": Required(STRING), "readOnly": BOOLEAN},
}
POD_SHAPE = {
    "containers": [CONTAINER],
    "initContainers": [CONTAINER],
    "volumes": [_VOLUME],
    "imagePullSecrets": [_NAMED],
    "nodeName": STRING,
    "nodeSelector": {ANY_KEY: STRING},
    "tolerations": [TOLERATION],
    "affinity": _AFFINITY,
    "topologySpreadConstraints": [{"topologyKey": Required(STRING), "maxSkew": INTEGER, "labelSelector": SELECTOR}],
    "overhead": {ANY_KEY: QUANTITY},
    "securityContext": {},
    "priorityClassName": STRING,
    "runtimeClassName": STRING,
    "serviceAccountName": STRING,
}
_TEMPLATE = {"metadata": METADATA, "spec": POD_SHAPE}
WORKLOAD = {"replicas": INTEGER, "selector": SELECTOR, "template": Required(_TEMPLATE)}


def misfits(value: Any, shape: Shape, path: Path = ()) -> Iterator[Misfit]:
    """Yield each part of the value that does not match the shape."""
    is_closed = False
    if isinstance(shape, Required):
        shape = shape.shape
    if isinstance(shape, Schema):
        if value is None:
            return
        shape, is_closed = shape.as_shape(value)
    if not _is_itself(value, shape):
        yield Misfit(path, value, _expected(shape))
    elif isinstance(shape, list):
        for index, element in enumerate(value):
            yield from misfits(element, shape[0], (*path, item_of(path and path[-1], element) or str(index)))
    elif isinstance(shape, dict):
        yield from _in_fields(value, shape, path, is_closed=is_closed)


def has_shape(value: Any, shape: Shape) -> bool:
    return not any(misfits(value, shape))


def _in_fields(mapping: Obj, shapes: dict[str, Shape], path: Path, *, is_closed: bool) -> Iterator[Misfit]:
    for field, shape in shapes.items():
        if field != ANY_KEY and (mapping.get(field) is not None or isinstance(shape, Required)):
            yield from misfits(mapping.get(field), shape, (*path, field))
    for key, item in mapping.items():
        if ANY_KEY in shapes and (key == ANY_KEY or key not in shapes):
            yield from misfits(item, shapes[ANY_KEY], (*path, str(key)))
        # A CRD's schema need not describe an object's own type and metadata.
        elif is_closed and key not in shapes and (path or key not in ("apiVersion", "kind", "metadata")):
            yield Misfit((*path, key), item, valid_fields=shapes)
    if shapes is _NODE_RULE and mapping.get("operator") in ("Gt", "Lt") and not _is_one_number(mapping.get("values")):
        yield Misfit((*path, "values"), mapping.get("values"), 'one number such as ["4"]')


def _is_one_number(values: Any) -> bool:
    return isinstance(values, list) and len(values) == 1 and bool(INTEGER_PATTERN.fullmatch(str(values[0])))


def _is_itself(value: Any, shape: Shape) -> bool:
    """Return whether the value's top level matches the shape. Nested values are not checked."""
    if isinstance(shape, list):
        return isinstance(value, list)
    if not isinstance(shape, Value):
        return isinstance(value, dict)
    # In Python a bool is also an int, so `isinstance` would accept `true` as a number.
    if type(value) not in shape.types:
        return False
    if shape is QUANTITY:
        return is_quantity(value)
    if shape is COUNT_OR_PERCENT:
        digits = value.removesuffix("%") if isinstance(value, str) else str(value)
        return digits != value and digits.isascii() and digits.isdigit()
    return not shape.choices or value in shape.choices


def _expected(shape: Shape) -> str:
    if isinstance(shape, Value):
        return shape.expected
    return "a list" if isinstance(shape, list) else "a mapping"
