"""Paths to fields, in which a list's items go by name and not by position."""

import copy
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from knative_stack.kube.objects import Obj, canonical_json


class Item(NamedTuple):
    """The item of a list whose `key` field is `value`."""

    key: str
    value: str | int


Path = tuple[str | Item, ...]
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

_PLAIN_KEY = re.compile(r"[\w-]+", re.ASCII)


def item_of(field: object, element: Any) -> Item | None:
    """The name of an element of the list `field`, or None if such elements have no names."""
    if isinstance(element, dict):
        for key in LIST_KEYS.get(str(field), ()):
            if isinstance(element.get(key), str | int):
                return Item(key, element[key])
    return None


def by_item(field: object, elements: Any) -> dict[Item, Obj] | None:
    """A list's items by name, or None if they cannot be told apart that way."""
    if field not in LIST_KEYS or not isinstance(elements, list):
        return None
    items = {item: element for element in elements if (item := item_of(field, element))}
    return items if len(items) == len(elements) else None


def container(name: str) -> Path:
    return (*POD_SPEC, "containers", Item("name", name))


def containers(obj: Obj) -> dict[Path, Obj]:
    """Every container of a pod template, init containers included."""
    return {
        (*POD_SPEC, field, item): element
        for field in ("containers", "initContainers")
        for item, element in (by_item(field, get(obj, (*POD_SPEC, field))) or {}).items()
    }


def get(value: Any, path: Path) -> Any:
    """The value at `path`, or None."""
    for step in path:
        if isinstance(step, Item):
            elements = value if isinstance(value, list) else []
            value = next((e for e in elements if isinstance(e, dict) and e.get(step.key) == step.value), None)
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def put(value: Any, path: Path, new: Any) -> Any:
    """A copy of `value` with `new` at `path`; None removes. What is off the path is shared, not copied."""
    if not path:
        return copy.deepcopy(new)
    step, old = path[0], get(value, path[:1])
    if old is None and new is None:
        return value
    if isinstance(step, str):
        mapping = {**(value or {}), step: put(old, path[1:], new)}
        return {key: item for key, item in mapping.items() if key != step or item is not None}
    element = put(old or {step.key: step.value}, path[1:], new)
    elements = [element if e is old else e for e in value] if old else [*(value or []), element]
    return [e for e in elements if e is not None]


def put_all(obj: Obj, values: Mapping[Path, Any]) -> Obj:
    """A copy of `obj` with each of the values put at its path."""
    for path, value in values.items():
        obj = put(obj, path, value)
    return obj


def within(path: Path, outer: Path) -> bool:
    """Whether `path` is `outer`, or leads into it."""
    return path[: len(outer)] == outer


def show(path: Path, *, quote: bool = True) -> str:
    """`spec.template.spec.containers[webhook].image`, or `data["example.com"]` for a key that is not one word."""

    def step_text(step: str | Item) -> str:
        if isinstance(step, Item):
            return f"[{step.value}]"
        return f".{step}" if not quote or _PLAIN_KEY.fullmatch(step) else f"[{json.dumps(step)}]"

    return "".join(map(step_text, path)).removeprefix(".")


def overlap(one: Path, other: Path) -> bool:
    """Whether either path is within the other."""
    return within(one, other) or within(other, one)


def leaves(value: Any, path: Path = ()) -> dict[Path, Any]:
    """Every value that has no named parts. A list whose items have no names is one value."""
    parts: Mapping[Any, Any] | None = value if isinstance(value, dict) else by_item(path[-1], value)
    if not parts:
        return {path: value}
    return {leaf: item for step, part in parts.items() for leaf, item in leaves(part, (*path, step)).items()}


def differences(old: Any, new: Any, path: Path = ()) -> Iterator[tuple[Path, Orders | None]]:
    """Each value that differs, each named item that comes or goes, and each list whose named items change places."""
    # To Python, 0 equals False. Their JSON differs.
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
