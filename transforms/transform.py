"""The Transform type: plain data that says which fields of one object get which values, and which setting asks."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from knative_stack.errors import Key, Problem
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import Fields, Path

# Causes for transforms that no config key asks for.
INGRESS = ("ingress-class",)
RUN_TIME = ("written at run time",)


@dataclass(frozen=True)
class Transform:
    """The fields that one setting gives to one object."""

    # The config key that asks for it.
    cause: Key
    target: ObjectRef
    # The value that each path gets. None removes the field, and the empty path is the whole object.
    assignments: Mapping[Path, Any]


class FieldCauses:
    """An index from an object's fields to the transforms that set them. Lookups do not slow down as it grows."""

    def __init__(self, transforms: Iterable[Transform] = ()) -> None:
        self._assignments: list[tuple[Transform, Path]] = []
        # Both map a path to an index in `_assignments`. `_at` has the last entry for exactly that path, and `_within`
        # the last entry for that path or any path below it.
        self._at: dict[Path, int] = {}
        self._within: dict[Path, int] = {}
        for transform in transforms:
            self.add(transform)

    def add(self, transform: Transform) -> None:
        for path in transform.assignments:
            self._at[path] = len(self._assignments)
            self._within |= dict.fromkeys(_prefixes(path), len(self._assignments))
            self._assignments.append((transform, path))

    def last(self, *paths: Path) -> tuple[Transform, Path] | None:
        """Return the last transform that sets one of these fields, or a parent or child of one, and the path it sets.

        Return None if there is no such transform.
        """
        positions = [self._within.get(path, -1) for path in paths]
        positions += [self._at.get(outer, -1) for path in paths for outer in _prefixes(path)]
        latest = max(positions, default=-1)
        return self._assignments[latest] if latest >= 0 else None

    def cause(self, *paths: Path) -> Key:
        """Return the config key of the transform that `last` finds, or an empty key if there is none."""
        last = self.last(*paths)
        return last[0].cause if last else ()


def _prefixes(path: Path) -> list[Path]:
    return [path[:end] for end in range(len(path) + 1)]


# What a factory of transforms yields: the transforms, and the mistakes in the settings that it read.
Declared = Iterator[Transform | Problem]


def declare_each(cause: Key, target: ObjectRef, mapping: Path, values: Mapping[str, Any]) -> Iterator[Transform]:
    """Yield a separate transform for each key, so that the mapping's other keys are kept."""
    for key, value in values.items():
        yield Transform((*cause, key), target, {(*mapping, key): value})


def under(section: Key, declared: Declared) -> Declared:
    """Yield the same transforms and problems, with `section` prepended to their config keys."""
    for item in declared:
        if isinstance(item, Problem):
            yield replace(item, key=(*section, *item.key))
        else:
            yield replace(item, cause=(*section, *item.cause))


def run(obj: Obj, transforms: Iterable[Transform]) -> Obj | None:
    """Return the object after these transforms, or None if one of them deletes it."""
    fields = Fields(obj)
    for transform in transforms:
        for path, value in transform.assignments.items():
            fields.put(path, value)
        if fields.value is None:
            break
    result: Obj | None = fields.value
    return result


def config_names(refs: Iterable[ObjectRef], *kinds: tuple[str, str]) -> dict[str, ObjectRef]:
    """Return the objects of these kinds by name, or by `namespace/name` if an earlier object already has that name.

    This way, adding a part to the release never changes what an existing config key means.
    """
    names: dict[str, ObjectRef] = {}
    for ref in refs:
        if ref.type in kinds:
            names[ref.key if ref.name in names else ref.name] = ref
    return names
