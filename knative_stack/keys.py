"""Keys into plain data as YAML gives it: the names in mappings, and the positions in lists."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

Key = tuple[str | int, ...]


def walk(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Yield the value and then everything in it, at any depth, each with the way to it."""
    yield key, value
    for step, item in children(value).items():
        yield from walk(item, (*key, step))


def children(value: Any) -> dict[Any, Any]:
    """A mapping's values by key, or a list's by index."""
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return dict(value) if isinstance(value, dict) else {}


def existing_start(value: Any, key: Key) -> Key:
    """The longest start of the key that leads to something in the value."""
    for length, step in enumerate(key):
        if step not in children(value):
            return key[:length]
        value = value[step]
    return key


def dotted(key: Iterable[str | int]) -> str:
    """Return the key as people write it, such as `patches[0].target`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in key).removeprefix(".")


def single_values(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Yield each value in it that is no mapping and no list."""
    return ((at, item) for at, item in walk(value, key) if not isinstance(item, dict | list))


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """Return a copy in which each single value is what the function gives for it."""
    if isinstance(value, dict):
        return {key: mapped(item, function) for key, item in value.items()}
    return [mapped(item, function) for item in value] if isinstance(value, list) else function(value)
