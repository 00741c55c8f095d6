"""The values in which two readings of one object differ."""

import json
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import Item, Path

# These change at every write, or are not written at all.
_VOLATILE = ("creationTimestamp", "generation", "managedFields", "resourceVersion")


class Difference(NamedTuple):
    path: Path
    before: Any
    after: Any


def differences(before: Obj, after: Obj, passed_over: Collection[Path] = ()) -> list[Difference]:
    """Each value that differs, other than the status and what is inside the paths that are `passed_over`."""
    return list(_walk(_lasting(before), _lasting(after), (), set(passed_over)))


def _lasting(obj: Obj) -> Obj:
    metadata = {key: value for key, value in obj["metadata"].items() if key not in _VOLATILE}
    return {key: value for key, value in obj.items() if key not in ("apiVersion", "status")} | {"metadata": metadata}


def _walk(before: Any, after: Any, path: Path, passed_over: set[Path]) -> Iterator[Difference]:
    # Their JSON is compared because to Python, 0 equals False.
    if path in passed_over or json.dumps(before, sort_keys=True) == json.dumps(after, sort_keys=True):
        return
    old, new = (_parts(value, _name_key(path, [before, after], passed_over)) for value in (before, after))
    if old is None or new is None:
        yield Difference(path, before, after)
    elif isinstance(before or after, list) and not _are_named(old | new):
        # Items that have no names go by position, and their list stands for them.
        if len(old) != len(new) or any(any(_walk(old[at], new[at], (), set())) for at in old):
            yield Difference(path, before, after)
    else:
        for step in old | new:
            yield from _walk(old.get(step), new.get(step), (*path, step), passed_over)


def _parts(value: Any, name_key: str | None) -> dict[Any, Any] | None:
    """A mapping's values by key, or a list's items by name or else by position. None for any other value."""
    if isinstance(value, dict | None):
        return value or {}
    if isinstance(value, list):
        return {Item(name_key, item[name_key]) if name_key else at: item for at, item in enumerate(value)}
    return None


def _are_named(parts: dict[Any, Any]) -> bool:
    return all(isinstance(step, Item) for step in parts)


def _name_key(path: Path, lists: list[Any], known: set[Path]) -> str | None:
    """The field that names the items of these lists: the one that the `known` paths use there, or else `name`."""
    if not all(isinstance(each, list | None) for each in lists):
        return None
    steps = (other[len(path)] for other in known if len(other) > len(path) and other[: len(path)] == path)
    key = next((step.key for step in steps if isinstance(step, Item)), "name")
    for items in filter(None, lists):
        names = [item.get(key) if isinstance(item, dict) else None for item in items]
        if not all(isinstance(name, str | int) for name in names) or len(set(names)) < len(names):
            return None
    return key
