"""The objects that a workload names, and cannot start without."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from knative_stack.kinds import kind_of
from knative_stack.kube.objects import CONFIG_MAP, PRIORITY_CLASS, SECRET, SERVICE_ACCOUNT, Obj, ObjectRef
from knative_stack.kube.paths import get


class Reference(NamedTuple):
    target: ObjectRef
    # The key that a Secret or ConfigMap must have, if a certain one is named.
    key: str | None = None


class Use(NamedTuple):
    """One reference of a pod's containers to a Secret or a ConfigMap."""

    reference: Reference
    # Whether it is mounted, and not in the environment.
    as_files: bool
    # Whether the pod starts without it.
    optional: bool


def references(ref: ObjectRef, obj: Obj) -> list[Reference]:
    """What the object needs, leaving out what it marks as optional. A malformed field names nothing."""
    at = kind_of(ref).pod
    if not at and ref.type != SERVICE_ACCOUNT:
        return []
    holder = get(obj, at or ())
    needed = [
        *_named(SERVICE_ACCOUNT, ref.namespace, holder, "serviceAccountName"),
        *_named(PRIORITY_CLASS, "", holder, "priorityClassName"),
        *(each for secret in _items(holder, "imagePullSecrets") for each in _named(SECRET, ref.namespace, secret)),
        *(use.reference for use in _uses(holder, ref.namespace) if not use.optional),
    ]
    return list(dict.fromkeys(needed))


def secret_uses(obj: Obj) -> list[Use]:
    """The Secrets that a pod, a Knative Revision or the pods of a workload read. Pull secrets do not count."""
    return [use for use in _uses(_pod(obj), ObjectRef.of(obj).namespace) if use.reference.target.type == SECRET]


def outside_secrets(obj: Obj) -> list[str]:
    """The names of their volumes that a driver fills from a secret store outside the cluster."""
    return [v.get("name", "") for v in _items(_pod(obj), "volumes") if "secret" in str(get(v, ("csi", "driver")))]


def _pod(obj: Obj) -> Any:
    return get(obj, kind_of(ObjectRef.of(obj)).pod or ("spec",))


def _uses(spec: Any, namespace: str) -> Iterator[Use]:
    def of(kind: tuple[str, str], source: Any, field: str = "name", *, as_files: bool = False) -> list[Use]:
        return [Use(each, as_files, bool(source.get("optional"))) for each in _named(kind, namespace, source, field)]

    for volume in _items(spec, "volumes"):
        yield from of(SECRET, volume.get("secret"), "secretName", as_files=True)
        yield from of(CONFIG_MAP, volume.get("configMap"), as_files=True)
        for source in _items(volume.get("projected"), "sources"):
            yield from of(SECRET, source.get("secret"), as_files=True)
            yield from of(CONFIG_MAP, source.get("configMap"), as_files=True)
    for container in [*_items(spec, "initContainers"), *_items(spec, "containers")]:
        for variable in _items(container, "env"):
            yield from of(SECRET, get(variable, ("valueFrom", "secretKeyRef")))
            yield from of(CONFIG_MAP, get(variable, ("valueFrom", "configMapKeyRef")))
        for source in _items(container, "envFrom"):
            yield from of(SECRET, source.get("secretRef"))
            yield from of(CONFIG_MAP, source.get("configMapRef"))


def _named(kind: tuple[str, str], namespace: str, source: Any, field: str = "name") -> Iterator[Reference]:
    """The object whose name is in this field of `source`: once for each key that `source` picks, or once whole."""
    name = get(source, (field,))
    if not name or not isinstance(name, str):
        return
    keys = [item["key"] for item in [source, *_items(source, "items")] if isinstance(item.get("key"), str)]
    for key in keys or [None]:
        yield Reference(ObjectRef(*kind, namespace, name), key)


def _items(holder: Any, field: str) -> list[Obj]:
    listed = get(holder, (field,))
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
