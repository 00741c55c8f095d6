"""The values in which two readings of one object differ."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from knative_stack.kube.objects import Obj, canonical_json
from knative_stack.kube.paths import Path, by_item

# These change at every write, or are not written at all.
_VOLATILE = ("creationTimestamp", "generation", "managedFields", "resourceVersion")


class Difference(NamedTuple):
    path: Path
    before: Any
    after: Any


def differences(before: Obj, after: Obj) -> list[Difference]:
    """Return each value that differs, apart from the status. A list whose items have no names is one value."""
    return list(_walk(_lasting(before), _lasting(after), ()))


def reorderings(before: Any, after: Any, sent: Any, path: Path = ()) -> Iterator[Difference]:
    """Yield each list in which the items that are `sent` change places, with their names in both orders."""
    old, new, ours = (_parts(value, path) or {} for value in (before, after, sent))
    shared = [step for step in old if step in new and step in ours]
    if isinstance(after, list) and shared != (moved := [step for step in new if step in shared]):
        yield Difference(path, [item.value for item in shared], [item.value for item in moved])
    for step in shared:
        if old[step] != new[step]:
            yield from reorderings(old[step], new[step], ours[step], (*path, step))


def _lasting(obj: Obj) -> Obj:
    metadata = {key: value for key, value in obj["metadata"].items() if key not in _VOLATILE}
    return {key: value for key, value in obj.items() if key not in ("apiVersion", "status")} | {"metadata": metadata}


def _walk(before: Any, after: Any, path: Path) -> Iterator[Difference]:
    # Their JSON is compared, because to Python 0 equals False.
    if canonical_json(before) == canonical_json(after):
        return
    old, new = _parts(before, path), _parts(after, path)
    # An empty mapping can have a meaning, as a selector of every pod has.
    adds_or_removes_empty_mapping = not old and not new and {} in (before, after)
    if old is None or new is None or adds_or_removes_empty_mapping:
        yield Difference(path, before, after)
        return
    for step in old | new:
        if after is None and old[step] == {}:
            continue  # It is removed with the mapping around it, and may be only a default of that mapping.
        yield from _walk(old.get(step), new.get(step), (*path, step))


def _parts(value: Any, path: Path) -> dict[Any, Any] | None:
    """Return a mapping's values by key, or a list's items by name. Return None for a value that has no such parts."""
    if value is None or value == []:
        return {}
    return value if isinstance(value, dict) else by_item(path[-1], value)
