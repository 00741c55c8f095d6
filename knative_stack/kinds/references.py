"""The objects that a workload names, and cannot start without."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from knative_stack.kube.objects import CONFIG_MAP, KNATIVE_SERVICE, SECRET, Obj, ObjectRef
from knative_stack.kube.paths import POD_SPEC, Path, get

SERVICE_ACCOUNT = ("", "ServiceAccount")
PRIORITY_CLASS = ("scheduling.k8s.io", "PriorityClass")

POD_SPECS: dict[tuple[str, str], Path] = {
    ("", "Pod"): ("spec",),
    ("apps", "DaemonSet"): POD_SPEC,
    ("apps", "Deployment"): POD_SPEC,
    ("apps", "ReplicaSet"): POD_SPEC,
    ("apps", "StatefulSet"): POD_SPEC,
    ("batch", "CronJob"): ("spec", "jobTemplate", *POD_SPEC),
    ("batch", "Job"): POD_SPEC,
    KNATIVE_SERVICE: POD_SPEC,
}


class Reference(NamedTuple):
    target: ObjectRef
    # The key that a Secret or ConfigMap must have, if a certain one is named.
    key: str | None = None


def references(ref: ObjectRef, obj: Obj) -> list[Reference]:
    """What the object needs, leaving out what it marks as optional. A malformed field names nothing."""
    if ref.type == SERVICE_ACCOUNT:
        return list(_pull_secrets(obj, ref.namespace))
    if ref.type in POD_SPECS and isinstance(spec := get(obj, POD_SPECS[ref.type]), dict):
        return list(dict.fromkeys(_of_pod(spec, ref.namespace)))
    return []


class SecretsRead(NamedTuple):
    """Where the containers of a pod get secret values."""

    # Each Secret, and whether the pod starts without it.
    secrets: dict[ObjectRef, bool]
    # The volumes that a driver fills from a store outside the cluster.
    from_outside: list[str]


def secrets_read_by(obj: Obj) -> SecretsRead:
    """What a pod, a Knative Revision or the pods of a workload read, with what they mark as optional."""
    ref = ObjectRef.of(obj)
    spec = get(obj, POD_SPECS.get(ref.type, ("spec",)))
    if not isinstance(spec, dict):
        return SecretsRead({}, [])
    # Only the kubelet reads a pull secret.
    spec = spec | {"imagePullSecrets": []}
    needed = {each.target for each in _of_pod(spec, ref.namespace)}
    named = [each.target for each in _of_pod(_without_optional(spec), ref.namespace)]
    volumes = [
        each.get("name", "") for each in _items(spec, "volumes") if "secret" in str(get(each, ("csi", "driver")))
    ]
    return SecretsRead({each: each not in needed for each in named if each.type == SECRET}, volumes)


def _without_optional(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_optional(item) for key, item in value.items() if key != "optional"}
    return list(map(_without_optional, value)) if isinstance(value, list) else value


def _of_pod(spec: Obj, namespace: str) -> Iterator[Reference]:
    yield from _named(SERVICE_ACCOUNT, namespace, spec, "serviceAccountName")
    yield from _named(PRIORITY_CLASS, "", spec, "priorityClassName")
    yield from _pull_secrets(spec, namespace)
    for volume in _items(spec, "volumes"):
        yield from _named(SECRET, namespace, volume.get("secret"), "secretName")
        yield from _named(CONFIG_MAP, namespace, volume.get("configMap"))
        for source in _items(volume.get("projected"), "sources"):
            yield from _named(SECRET, namespace, source.get("secret"))
            yield from _named(CONFIG_MAP, namespace, source.get("configMap"))
    for container in [*_items(spec, "initContainers"), *_items(spec, "containers")]:
        for variable in _items(container, "env"):
            yield from _named(SECRET, namespace, get(variable, ("valueFrom", "secretKeyRef")))
            yield from _named(CONFIG_MAP, namespace, get(variable, ("valueFrom", "configMapKeyRef")))
        for source in _items(container, "envFrom"):
            yield from _named(SECRET, namespace, source.get("secretRef"))
            yield from _named(CONFIG_MAP, namespace, source.get("configMapRef"))


def _pull_secrets(holder: Obj, namespace: str) -> Iterator[Reference]:
    for secret in _items(holder, "imagePullSecrets"):
        yield from _named(SECRET, namespace, secret)


def _named(kind: tuple[str, str], namespace: str, source: Any, field: str = "name") -> Iterator[Reference]:
    """The object whose name is in this field of `source`: once for each key that `source` picks, or once whole."""
    name = get(source, (field,))
    if not name or not isinstance(name, str) or source.get("optional"):
        return
    keys = [item["key"] for item in [source, *_items(source, "items")] if isinstance(item.get("key"), str)]
    for key in keys or [None]:
        yield Reference(ObjectRef(*kind, namespace, name), key)


def _items(holder: Any, field: str) -> list[Obj]:
    listed = get(holder, (field,))
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
