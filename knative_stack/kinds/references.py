"""The objects that a workload references, and needs in order to start."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from knative_stack.kinds import kind_of
from knative_stack.knative.serving.names import REVISION
from knative_stack.kube.objects import (
    CONFIG_MAP,
    PRIORITY_CLASS,
    PVC,
    SECRET,
    SERVICE_ACCOUNT,
    Listing,
    Obj,
    ObjectRef,
)
from knative_stack.kube.paths import get

DATA_FIELDS = ("data", "binaryData")
_POSSIBLE_NAME = re.compile(r"[a-z0-9][-a-z0-9.]*")


class Reference(NamedTuple):
    target: ObjectRef
    # The key that the Secret or ConfigMap must have, or None if the reference is to the whole object.
    key: str | None = None


class Use(NamedTuple):
    """One reference of a pod's containers to a Secret or a ConfigMap."""

    reference: Reference
    # True if it is mounted as a volume, and False if it is used for environment variables.
    as_files: bool
    # Whether the pod starts without it.
    optional: bool

    def covers(self, key: str) -> bool:
        return self.reference.key in (None, key)


def references(ref: ObjectRef, obj: Obj, *, optional_too: bool = False) -> list[Reference]:
    """Return the object's references. Malformed ones are skipped, and so are optional ones unless `optional_too`."""
    at = kind_of(ref).pod
    if not at and ref.type not in (SERVICE_ACCOUNT, REVISION):
        return []
    holder = obj if ref.type == SERVICE_ACCOUNT else get(obj, at or ("spec",))
    pvcs = (volume.get("persistentVolumeClaim") for volume in _items(holder, "volumes"))
    needed = [
        *_named(SERVICE_ACCOUNT, ref.namespace, holder, "serviceAccountName"),
        *_named(PRIORITY_CLASS, "", holder, "priorityClassName"),
        *(each for secret in _items(holder, "imagePullSecrets") for each in _named(SECRET, ref.namespace, secret)),
        *(each for pvc in pvcs for each in _named(PVC, ref.namespace, pvc, "claimName")),
        *(use.reference for use in _uses(holder, ref.namespace) if optional_too or not use.optional),
    ]
    return list(dict.fromkeys(needed))


def listing_of(targets: Iterable[ObjectRef]) -> Listing:
    """Return the look-ups of these objects. Invalid names such as `a/b` are skipped: the API server rejects them."""
    return {
        target: f"{target.group}/v1".removeprefix("/")
        for target in targets
        if all(_POSSIBLE_NAME.fullmatch(name) for name in (target.namespace, target.name) if name)
    }


def keys_of(source: Obj) -> set[str]:
    """Return the keys of a ConfigMap or a Secret."""
    return {key for field in DATA_FIELDS for key in source.get(field) or ()}


def lack_of(reference: Reference, target: Obj | None) -> str | None:
    """Return a sentence about the missing object or key, or None if `target` satisfies the reference."""
    if target is None:
        return f"{reference.target} does not exist"
    return None if reference.key in (None, *keys_of(target)) else f"{reference.target} has no key {reference.key}"


def uses_of(obj: Obj) -> list[Use]:
    """Return the ConfigMaps and Secrets that a pod, a Revision or the pods of a workload read.

    Pull secrets do not count.
    """
    return list(_uses(_pod(obj), ObjectRef.of(obj).namespace))


def secret_uses(obj: Obj) -> list[Use]:
    return [use for use in uses_of(obj) if use.reference.target.type == SECRET]


def outside_secrets(obj: Obj) -> list[str]:
    """Return the names of the pod's CSI volumes whose driver appears to read from an external secret store."""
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
    """Yield a reference to the object named in this field: one for each selected key, or one to the whole object."""
    name = get(source, (field,))
    if not name or not isinstance(name, str):
        return
    keys = [item["key"] for item in [source, *_items(source, "items")] if isinstance(item.get("key"), str)]
    for key in keys or [None]:
        yield Reference(ObjectRef(*kind, namespace, name), key)


def _items(holder: Any, field: str) -> list[Obj]:
    listed = get(holder, (field,))
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
