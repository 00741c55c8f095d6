"""An annotation that records which fields the stack declared when it last wrote an object.

`managedFields` has no detail inside an atomic value, such as a pod's tolerations or a Knative Service's containers.
There, only this annotation can distinguish a field that was removed from the config from one that an admission webhook
added. It has one word for each field: a short hash of the path, followed by a short hash of the value.
"""

from collections.abc import Mapping
from typing import Any

from knative_stack.kube.bookkeeping import DECLARED_FIELDS
from knative_stack.kube.objects import Obj, annotations, digest
from knative_stack.kube.paths import Path, get, leaves, show

# These fields contain no atomic values, and a hash of a Secret's value must not be stored.
_LEFT_OUT = {"apiVersion", "kind", "metadata", "data", "binaryData", "stringData"}
_PATH_LENGTH = 6
_VALUE_LENGTH = 4
# Kubernetes limits an object's annotations to 256 KiB, so an object with more fields does not get the annotation.
_MOST_FIELDS = 4000


def declared_fields_annotation(declared: Obj, defaults: Mapping[Path, Any] = {}) -> dict[str, str]:
    """Return the annotation for a declared object. The `defaults` are further values that count as declared."""
    fields = dict(defaults)
    for name in declared.keys() - _LEFT_OUT:
        fields |= leaves(declared[name], (name,))
    # The API server may drop a zero value. The mapping around it was declared all the same, and gets its defaults.
    fields |= {path[:-1]: {} for path, value in fields.items() if not value and len(path) > 1}
    words = sorted(_word(path, value) for path, value in fields.items())
    return {DECLARED_FIELDS: " ".join(words)} if 0 < len(words) <= _MOST_FIELDS else {}


def was_declared(live: Obj, path: Path) -> bool | None:
    """Return whether the last write declared any part of the live value at the path, or None if that is unknown."""
    words = annotations(live).get(DECLARED_FIELDS)
    if words is None:
        return None
    paths = {word[:_PATH_LENGTH] for word in words.split()}
    return any(_path_hash(leaf) in paths for leaf in leaves(get(live, path), path))


def was_declared_as(live: Obj, path: Path, value: Any) -> bool | None:
    """Return whether the last write declared exactly this value at the path, or None if that is unknown."""
    words = annotations(live).get(DECLARED_FIELDS)
    if words is None:
        return None
    return {_word(leaf, each) for leaf, each in leaves(value, path).items()} <= set(words.split())


def was_declared_as_one_value(live: Obj, path: Path) -> bool:
    """Return whether the annotation lists this very path, and not only fields below it.

    It does for an empty mapping, for a list whose items have no names, and for a mapping that had a zero value.
    """
    path_hash = _path_hash(path)
    return any(word.startswith(path_hash) for word in annotations(live).get(DECLARED_FIELDS, "").split())


def _word(path: Path, value: Any) -> str:
    return _path_hash(path) + digest(value)[:_VALUE_LENGTH]


def _path_hash(path: Path) -> str:
    return digest(show(path))[:_PATH_LENGTH]
