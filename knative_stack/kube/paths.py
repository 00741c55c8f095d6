"""Paths to fields. A path identifies a list item by its merge key, such as its name, and not by its position."""

import copy
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from typing import Any, NamedTuple

from knative_stack.kube.objects import Obj, ObjectRef, canonical_json


class Item(NamedTuple):
    """The item of a list whose `key` field is `value`. For one with two keys, see `item_by_both_keys`."""

    key: str
    value: str | int


Path = tuple[str | Item, ...]


class Location(NamedTuple):
    """A field of an object. The empty path stands for the whole object."""

    ref: ObjectRef
    path: Path


# The names of a list's items, before and after.
Orders = tuple[list[str | int], list[str | int]]

POD_METADATA: Path = ("spec", "template", "metadata")
POD_SPEC: Path = ("spec", "template", "spec")

# The lists that Kubernetes merges item by item. It replaces any other list whole.
LIST_KEYS: dict[str, tuple[str, ...]] = {
    "containers": ("name",),
    "env": ("name",),
    "hostAliases": ("ip",),
    "imagePullSecrets": ("name",),
    "initContainers": ("name",),
    "ports": ("containerPort", "port"),
    "secrets": ("name",),
    "topologySpreadConstraints": ("topologyKey",),
    "volumeMounts": ("mountPath",),
    "volumes": ("name",),
    "webhooks": ("name",),
}
# Items of these lists may share their first key. Each list has a second key, given here with its default.
SECOND_KEYS: dict[str, tuple[str, str | None]] = {
    "ports": ("protocol", "TCP"),
    "topologySpreadConstraints": ("whenUnsatisfiable", None),
}

_DEFAULTS = dict(SECOND_KEYS.values())
_PLAIN_KEY = re.compile(r"[\w-]+", re.ASCII)


def item_of(field: object, element: Any) -> Item | None:
    """Return the path step for an element of the list `field`, or None if the element has no merge key."""
    if isinstance(element, dict):
        for key in LIST_KEYS.get(str(field), ()):
            if isinstance(element.get(key), str | int):
                return Item(key, element[key])
    return None


def item_by_both_keys(field: str, element: Any) -> Item | None:
    """Return a path step such as `Item("port/protocol", "53/UDP")`, or `item_of` for a list with one merge key.

    A path with such a step can read, change or remove an item. To add an item, put the whole item and not one field.
    """
    item = item_of(field, element)
    if item is None or field not in SECOND_KEYS:
        return item
    keys = f"{item.key}/{SECOND_KEYS[field][0]}"
    return Item(keys, _name(element, keys))


def _name(element: Any, key: str) -> Any:
    """Return the `value` of the `Item` that identifies the element by this key."""
    if not isinstance(element, dict):
        return None
    first, _, second = key.partition("/")
    return f"{element.get(first)}/{element.get(second) or _DEFAULTS[second]}" if second else element.get(first)


def by_item(field: object, elements: Any) -> dict[Item, Obj] | None:
    """Return the list's elements by their merge key, or None unless each has a unique one."""
    if field not in LIST_KEYS or not isinstance(elements, list):
        return None
    items = {item: element for element in elements if (item := item_of(field, element))}
    return items if len(items) == len(elements) else None


def container(name: str) -> Path:
    return (*POD_SPEC, "containers", Item("name", name))


def containers(obj: Obj, pod: Path = POD_SPEC) -> dict[Path, Obj]:
    """Return the containers and init containers of the pod spec at `pod`, by path."""
    return {
        (*pod, field, item): element
        for field in ("containers", "initContainers")
        for item, element in (by_item(field, get(obj, (*pod, field))) or {}).items()
    }


def get(value: Any, path: Path) -> Any:
    """Return the value at `path`, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, Item):
            value = next((e for e in value if _name(e, step.key) == step.value), None)
        else:
            return None
    return value


def put(value: Any, path: Path, new: Any) -> Any:
    """Return a copy of `value` with `new` at `path`, or without that field if `new` is None.

    Only the mappings and lists along the path are copied. The rest is shared with `value`.
    """
    return put_all(value, {path: new})


def put_all(obj: Obj, values: Mapping[Path, Any]) -> Obj:
    """Return a copy of `obj` with each of the values set at its path."""
    fields = Fields(obj)
    for path, new in values.items():
        fields.put(path, new)
    result: Obj = fields.value
    return result


def put_in_place(obj: Obj, values: Mapping[Path, Any], *, like: Obj | None) -> Obj:
    """Return what `put_all` does, but with each new list item in the place that it has in the object `like`."""
    for path, value in values.items():
        for end, item in enumerate(path if value is not None else ()):
            if isinstance(item, Item) and get(obj, path[: end + 1]) is None:
                at = path[:end]
                obj = put(obj, at, _with_item(at[-1], get(obj, at) or [], item, get(like, at)))
        obj = put(obj, path, value)
    return obj


def _with_item(field: object, elements: list[Any], item: Item, like: Any) -> list[Any]:
    """Return the list with the item's key added, just after the elements that precede the item in the list `like`."""
    earlier = set(takewhile(lambda each: each != item, by_item(field, like) or ()))
    place = max((index + 1 for index, each in enumerate(elements) if item_of(field, each) in earlier), default=0)
    return [*elements[:place], {item.key: item.value}, *elements[place:]]


class Fields:
    """Get and set many fields of one value, in a time per field that does not depend on the value's size.

    The original value is never modified. A mapping or a list is copied the first time that something in it is set.
    """

    def __init__(self, value: Any) -> None:
        self.value = value
        # Both are keyed by `id()`. They keep a reference to each mapping and list, so that Python cannot reuse its id.
        self._copies: dict[int, Any] = {}
        self._positions: dict[int, tuple[list[Any], str, dict[str | int, int]]] = {}

    def get(self, path: Path) -> Any:
        """Return the value at `path`, or None."""
        value = self.value
        for step in path:
            place = self._place(value, step)
            value = None if place is None else value[place]
        return value

    def put(self, path: Path, new: Any) -> None:
        """Set the value at `path`, or remove the field if `new` is None."""
        self.value = self._with(self.value, path, new)

    def _with(self, holder: Any, path: Path, new: Any) -> Any:
        if not path:
            return copy.deepcopy(new)
        step = path[0]
        place = self._place(holder, step)
        old = None if place is None else holder[place]
        if old is None and new is None:
            return holder
        if id(holder) not in self._copies:
            holder = list(holder or []) if isinstance(step, Item) else {**(holder or {})}
            self._copies[id(holder)] = holder
        if place is None and isinstance(step, Item):
            old, place = {step.key: step.value}, len(holder)
            self._positions_in(holder, step.key)[step.value] = place
            holder.append(old)
        part = self._with(old, path[1:], new)
        if part is None:
            del holder[step if place is None else place]
        else:
            holder[step if place is None else place] = part
        if isinstance(step, Item) and _name(part, step.key) != step.value:
            self._positions.pop(id(holder), None)
        return holder

    def _place(self, holder: Any, step: str | Item) -> Any:
        """Return the key or index in `holder` that the step selects, or None if there is none."""
        if isinstance(step, Item):
            return self._positions_in(holder, step.key).get(step.value) if isinstance(holder, list) else None
        return step if isinstance(holder, dict) and step in holder else None

    def _positions_in(self, elements: list[Any], key: str) -> dict[str | int, int]:
        """Return the index of the first element with each value of `key`."""
        known = self._positions.get(id(elements))
        if not known or known[1] != key:
            names = [(_name(element, key), place) for place, element in enumerate(elements)]
            positions = {name: place for name, place in reversed(names) if isinstance(name, str | int)}
            known = self._positions[id(elements)] = elements, key, positions
        return known[2]


def within(path: Path, outer: Path) -> bool:
    """Return whether `path` is `outer`, or a path below it."""
    return path[: len(outer)] == outer


def within_any(path: Path, outer_paths: Iterable[Path]) -> bool:
    """Return whether `path` is one of the `outer_paths`, or a path below one of them."""
    return any(within(path, outer) for outer in outer_paths)


def show(path: Path, *, quote: bool = True) -> str:
    """Return the path as a string, such as `spec.containers[webhook].image` or `data["example.com"]`."""

    def step_text(step: str | Item) -> str:
        if isinstance(step, Item):
            return f"[{step.value}]"
        return f".{step}" if not quote or _PLAIN_KEY.fullmatch(step) else f"[{json.dumps(step)}]"

    return "".join(map(step_text, path)).removeprefix(".")


def overlap(one: Path, other: Path) -> bool:
    """Return whether either path is within the other."""
    return within(one, other) or within(other, one)


def leaves(value: Any, path: Path = ()) -> dict[Path, Any]:
    """Return every leaf value by its path. A list whose items have no merge key counts as one leaf."""
    parts: Mapping[Any, Any] | None = value if isinstance(value, dict) else by_item(path[-1], value)
    if not parts:
        return {path: value}
    return {leaf: item for step, part in parts.items() for leaf, item in leaves(part, (*path, step)).items()}


def differences(old: Any, new: Any, path: Path = ()) -> Iterator[tuple[Path, Orders | None]]:
    """Yield the path of each changed value, each added or removed list item, and each reordered list.

    A reordered list comes with its old and new order, and every other path with None.
    """
    # In Python 0 equals False, so the values are also compared as JSON.
    if old == new and (isinstance(old, str | None) or canonical_json(old) == canonical_json(new)):
        return
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        if not old and not new:
            yield path, None
        for key in (new or {}) | (old or {}):
            yield from differences(get(old, (key,)), get(new, (key,)), (*path, key))
        return
    before, after = (by_item(path[-1], [] if value is None else value) for value in (old, new))
    if before is None or after is None:
        yield path, None
        return
    if not before and not after:
        yield path, None
    for item in after | before:
        if item in before and item in after:
            yield from differences(before[item], after[item], (*path, item))
        else:
            yield (*path, item), None
    orders = [item.value for item in before if item in after], [item.value for item in after if item in before]
    if orders[0] != orders[1]:
        yield path, orders


def changes_template(paths: Iterable[Path]) -> bool:
    """Return whether any of the paths is in a pod template, so that changing it replaces the pods."""
    return any(within(path, ("spec", "template")) for path in paths)
