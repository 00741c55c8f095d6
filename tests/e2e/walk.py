"""Objects that each try one field of the cluster's own schemas: without it, at its zero value, and with a value."""

import copy
from typing import NamedTuple

from knative_stack.changes.deviations import covers
from knative_stack.cluster.client import ApiError, root
from tests.e2e.apps import custom_kind

NAMESPACE = "walk"
POD = {
    "containers": [
        {"name": "main", "image": "dev.local/main:1", "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}
    ],
    "volumes": [{"name": "scratch", "emptyDir": {}}],
}
LABELS = {"app": "walk"}
SET = {"selector": {"matchLabels": LABELS}, "template": {"metadata": {"labels": LABELS}, "spec": POD}}
NOWHERE = POD | {"nodeSelector": {"no": "node"}}
JOB = {"suspend": True, "template": {"spec": POD | {"restartPolicy": "Never"}}}
# No volume of the walk is large enough for it.
PVC = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Ti"}}}
RULES = {"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]}
BINDING = {"roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "User", "name": "walker"}]}
BACKEND = {"service": {"name": "a", "port": {"number": 80}}}
TARGET = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"}
BASES = {
    ("apps/v1", "Deployment"): {"spec": SET | {"replicas": 0}},
    ("apps/v1", "StatefulSet"): {
        "spec": SET | {"replicas": 0, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": PVC}]}
    },
    ("apps/v1", "DaemonSet"): {"spec": SET | {"template": {"metadata": {"labels": LABELS}, "spec": NOWHERE}}},
    ("batch/v1", "Job"): {"spec": JOB},
    ("batch/v1", "CronJob"): {"spec": {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": JOB}}},
    ("autoscaling/v2", "HorizontalPodAutoscaler"): {"spec": {"scaleTargetRef": TARGET, "maxReplicas": 40}},
    ("v1", "Service"): {"spec": {"ports": [{"port": 80}], "selector": LABELS}},
    ("networking.k8s.io/v1", "Ingress"): {"spec": {"defaultBackend": BACKEND}},
    ("networking.k8s.io/v1", "NetworkPolicy"): {"spec": {"podSelector": {}, "ingress": [{}]}},
    ("v1", "ConfigMap"): {"data": {"a": "1"}},
    ("v1", "PersistentVolumeClaim"): {"spec": PVC | {"storageClassName": "absent"}},
    ("v1", "PersistentVolume"): {
        "spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "nfs": {"server": "a", "path": "/a"}}
    },
    ("storage.k8s.io/v1", "StorageClass"): {"provisioner": "example.com/none"},
    ("policy/v1", "PodDisruptionBudget"): {"spec": {"selector": {"matchLabels": LABELS}}},
    ("v1", "ResourceQuota"): {"spec": {"hard": {"count/replicationcontrollers": "1"}}},
    ("v1", "LimitRange"): {"spec": {"limits": [{"type": "example.com/nothing"}]}},
    ("v1", "ServiceAccount"): {},
    ("rbac.authorization.k8s.io/v1", "Role"): RULES,
    ("rbac.authorization.k8s.io/v1", "ClusterRole"): RULES,
    ("rbac.authorization.k8s.io/v1", "RoleBinding"): BINDING,
    ("serving.knative.dev/v1", "Service"): {"spec": {"template": {"spec": POD}}},
    ("example.com/v1", "Gadget"): {"spec": {"parts": [{"name": "a"}]}},
}
# The other workloads have the same pod template, which these walk: one that can change, one that cannot, and Knative's.
WALK_THEIR_PODS = ("Deployment", "Job", "Service")
# Each has the schema of `containers`, or gives the cluster something to do.
PASSED_OVER = {"initContainers", "ephemeralContainers", "ownerReferences", "managedFields", "finalizers", "status"}
DEEPEST = 9
SAMPLES = {
    "boolean": [True],
    "integer": [2, 30, 30123, 3600, 1],
    "number": [1.5],
    "string": ["a", "/a", "example.com/a", "dev.local/a", "192.0.2.1", "192.0.2.0/24", "metadata.name", "limits.cpu"],
    "quantity": [1, "0.5", "2Gi"],
}
ZEROS = {"boolean": False, "integer": 0, "number": 0, "string": "", "quantity": 0, "array": [], "object": {}}


def with_default(kind, default):
    return {"type": kind, "default": default}


_PART = {"name": {"type": "string"}, "weight": with_default("integer", 5), "on": with_default("boolean", True)}
_SPEC = {
    "mode": with_default("string", "plain"),
    "size": with_default("integer", 2),
    "note": {"type": "string"},
    "tuning": {"type": "object", "properties": _PART},
    "always": {"type": "object", "default": {}, "properties": _PART},
    "parts": {"type": "array", "items": {"type": "object", "properties": _PART}},
    "ports": {
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["name"],
        "items": {"type": "object", "required": ["name"], "properties": _PART},
    },
}
_SCHEMA = {"type": "object", "properties": {"spec": {"type": "object", "properties": _SPEC}}}
GADGETS = custom_kind("Gadget", schema={"openAPIV3Schema": _SCHEMA})


class Field(NamedTuple):
    api_version: str
    kind: str
    # Each step with its schema. 0 stands for a list's first item.
    steps: tuple

    def __str__(self):
        return f"{self.kind}:{'.'.join(str(step) for step, _ in self.steps)}"


def fields_of(client):
    """Every field of the kinds that are walked."""
    for api_version, kind in BASES:
        named = client.request("GET", f"/openapi/v3{root(api_version)}")["components"]["schemas"]
        top = next(
            s for s in named.values() if kind in [k["kind"] for k in s.get("x-kubernetes-group-version-kind", [])]
        )
        for steps in _paths(_resolved(top, named), ()):
            names = [step for step, _ in steps]
            in_a_pod = "template" in names and names[names.index("template") + 1 :][:1] == ["spec"]
            if kind in WALK_THEIR_PODS or not in_a_pod:
                yield Field(api_version, kind, steps)


def _resolved(schema, named, depth=0):
    """The schema with what it refers to written out, and with "quantity" for a type."""
    if reference := next(iter(schema.get("allOf", [])), schema).get("$ref"):
        if reference.endswith(".Quantity"):
            return {"type": "quantity"}
        schema = schema | named[reference.rpartition("/")[2]]
    schema = {"type": "integer"} | schema  # What has no type is a number or a text.
    if depth <= DEEPEST:
        schema["properties"] = {k: _resolved(v, named, depth + 1) for k, v in schema.get("properties", {}).items()}
        for inner in ("items", "additionalProperties"):
            if isinstance(schema.get(inner), dict):
                schema[inner] = _resolved(schema[inner], named, depth + 1)
    return schema


def _paths(schema, steps):
    if len(steps) >= DEEPEST:
        return
    if schema["type"] == "array" and schema["items"].get("properties"):
        yield from _paths(schema["items"], (*steps, (0, schema["items"])))
    for name, inner in schema.get("properties", {}).items():
        in_metadata = bool(steps) and steps[-1][0] == "metadata"
        if name in PASSED_OVER or (in_metadata and name not in ("labels", "annotations")):
            continue
        if steps or name not in ("apiVersion", "kind"):
            yield from [(*steps, (name, inner))] * (name != "metadata")
            yield from _paths(inner, (*steps, (name, inner)))


def _samples(schema):
    if "enum" in schema:
        return [value for value in schema["enum"] if value]
    if schema["type"] == "array":
        return [[value] for value in _samples(schema["items"])]
    if isinstance(schema.get("additionalProperties"), dict):
        return [
            {key: value}
            for value in _samples(schema["additionalProperties"])[:2]
            for key in ("a", "example.com/a", "cpu")
        ]
    if schema["type"] == "object":
        return [_least(schema)]
    return SAMPLES[schema["type"]]


def _least(schema):
    """A mapping with its required fields."""
    known = schema.get("properties", {})
    return {name: _samples(known[name])[0] for name in schema.get("required", []) if "type" in known.get(name, {})}


def declaration(field, name, namespaced, *value):
    """The kind's base, and with a `value`, the field at that value. What leads to it has its required fields."""
    metadata = {"name": name} | ({"namespace": NAMESPACE} if namespaced else {})
    obj = {"apiVersion": field.api_version, "kind": field.kind, "metadata": metadata}
    holder = obj = obj | copy.deepcopy(BASES[field.api_version, field.kind])
    if not value:
        return obj
    for step, schema in field.steps[:-1]:
        if step == 0 and not holder:
            holder.append(_least(schema))
        elif step != 0 and step not in holder:
            holder[step] = [] if schema["type"] == "array" else _least(schema)
        holder = holder[step]
    holder[field.steps[-1][0]] = value[0]
    return obj


def as_created(client, obj):
    """What the API server would create from the declaration under the name `twin`, or None if it refuses."""
    plural = client.resource(obj["apiVersion"], obj["kind"])["name"]
    place = f"/namespaces/{NAMESPACE}" if "namespace" in obj["metadata"] else ""
    # A Job with no labels would be given those of its pods, and each of the stack's objects has one.
    labels = obj["metadata"].get("labels", {}) | {"knative-stack/twin": "true"}
    twin = obj | {"metadata": obj["metadata"] | {"name": "twin", "labels": labels}}
    try:
        path = f"{root(obj['apiVersion'])}{place}/{plural}/twin"
        return client.request("PATCH", path, twin, dryRun="All", force="true", fieldManager="judge")
    except ApiError:
        return None


def story_of(client, field, name):
    """The four declarations of one object, or None if the cluster takes no value for the field."""
    namespaced = client.resource(field.api_version, field.kind)["namespaced"]
    schema = field.steps[-1][1]
    base, zero = declaration(field, name, namespaced), declaration(field, name, namespaced, ZEROS[schema["type"]])
    # An item of these lists cannot be applied without a name, though it can be created.
    lacks_its_name = str(field).endswith(("ecrets.0.name",))
    if lacks_its_name or not _is_stored(client, zero):
        zero = base
    for value in _samples(schema):
        changed = declaration(field, name, namespaced, value)
        if changed not in (base, zero) and _is_stored(client, changed):
            return [base, zero, changed, base]
    return None if zero == base else [base, zero, zero, base]


def _is_stored(client, obj):
    """Whether the cluster takes the declaration whole. A field whose feature is off is accepted, and not stored."""
    created = as_created(client, obj)
    return created and covers(
        created | {"metadata": created["metadata"] | {"name": obj["metadata"]["name"]}}, obj, as_stored=True
    )
