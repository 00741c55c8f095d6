"""Walk plain data as YAML gives it. A key into it has the names in mappings, and the positions in lists."""

from collections.abc import Callable, Iterator
from typing import Any

from knative_stack.errors import Key


def walk(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Yield the value and then everything in it, at any depth, each with the way to it."""
    yield key, value
    for step, item in children(value).items():
        yield from walk(item, (*key, step))


def children(value: Any) -> dict[Any, Any]:
    """A mapping's values by key, or a list's by index."""
    if isinstance(value, list):
        return dict(enumerate(value))
    return dict(value) if isinstance(value, dict) else {}


def existing_start(value: Any, key: Key) -> Key:
    """The longest start of the key that leads to something in the value."""
    for length, step in enumerate(key):
        if step not in children(value):
            return key[:length]
        value = value[step]
    return key


def single_values(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Yield each value in it that is no mapping and no list."""
    return ((at, item) for at, item in walk(value, key) if not isinstance(item, dict | list))


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """Return a copy in which each single value is what the function gives for it."""
    if isinstance(value, dict):
        return {key: mapped(item, function) for key, item in value.items()}
    return [mapped(item, function) for item in value] if isinstance(value, list) else function(value)


def without_nulls(value: Any) -> Any:
    """Return a copy without the keys whose value is None."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
