"""What a transform is: plain data that says which fields of one object get which values, and why."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from knative_stack.errors import Key, Problem
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import Fields, Path

# The causes that are no key of the config.
INGRESS = ("ingress-class",)
RUN_TIME = ("written at run time",)


@dataclass(frozen=True)
class Transform:
    """The fields that one setting gives to one object."""

    # The config key that asks for it.
    cause: Key
    target: ObjectRef
    # The value that each path gets. None removes the field, and the empty path is the whole object.
    claims: Mapping[Path, Any]


class Claims:
    """Which of one object's transforms sets a field. Asking costs the same however many there are."""

    def __init__(self, transforms: Iterable[Transform] = ()) -> None:
        self._claims: list[tuple[Transform, Path]] = []
        # The position of the last claim that is at a path, and of the last that is at it or inside it.
        self._at: dict[Path, int] = {}
        self._within: dict[Path, int] = {}
        for transform in transforms:
            self.add(transform)

    def add(self, transform: Transform) -> None:
        for path in transform.claims:
            self._at[path] = len(self._claims)
            self._within |= dict.fromkeys(_prefixes(path), len(self._claims))
            self._claims.append((transform, path))

    def last(self, *paths: Path) -> tuple[Transform, Path] | None:
        """The last transform that sets one of these fields, a field inside one or one around, and the field it sets."""
        positions = [self._within.get(path, -1) for path in paths]
        positions += [self._at.get(outer, -1) for path in paths for outer in _prefixes(path)]
        latest = max(positions, default=-1)
        return self._claims[latest] if latest >= 0 else None

    def cause(self, *paths: Path) -> Key:
        """The cause of that transform. It is empty if there is none."""
        last = self.last(*paths)
        return last[0].cause if last else ()


def _prefixes(path: Path) -> list[Path]:
    return [path[:end] for end in range(len(path) + 1)]


# What a factory of transforms yields: the transforms, and the mistakes in the settings that it read.
Declared = Iterator[Transform | Problem]


def declare_each(cause: Key, target: ObjectRef, mapping: Path, values: Mapping[str, Any]) -> Iterator[Transform]:
    """One transform for each key, so that the mapping's other keys stay."""
    for key, value in values.items():
        yield Transform((*cause, key), target, {(*mapping, key): value})


def under(section: Key, declared: Declared) -> Declared:
    """The same transforms and problems, for settings that lie in this section of the config."""
    for item in declared:
        if isinstance(item, Problem):
            yield replace(item, key=(*section, *item.key))
        else:
            yield replace(item, cause=(*section, *item.cause))


def run(obj: Obj, transforms: Iterable[Transform]) -> Obj | None:
    """The object after these transforms, or None if one of them leaves it out."""
    fields = Fields(obj)
    for transform in transforms:
        for path, value in transform.claims.items():
            fields.put(path, value)
        if fields.value is None:
            break
    result: Obj | None = fields.value
    return result


def config_names(refs: Iterable[ObjectRef], *kinds: tuple[str, str]) -> dict[str, ObjectRef]:
    """The objects of these kinds, each under its name, or under `namespace/name` if an earlier one has that name.

    So a part that is added later never changes what a key of the config means.
    """
    names: dict[str, ObjectRef] = {}
    for ref in refs:
        if ref.type in kinds:
            names[ref.key if ref.name in names else ref.name] = ref
    return names
