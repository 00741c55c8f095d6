"""What a transform is: plain data that says which fields of one object get which values, and why."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from knative_stack.errors import Key, Problem
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import Path, overlap, put_all

Objects = dict[ObjectRef, Obj]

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

    def apply(self, obj: Obj) -> Obj | None:
        """A copy of the object with the claimed values, or None if the object is left out."""
        return put_all(obj, self.claims)

    def touches(self, *paths: Path) -> bool:
        """Whether it sets one of these fields, a field inside one, or a field around one."""
        return any(overlap(claim, path) for claim in self.claims for path in paths)

    def shared_path(self, other: "Transform") -> Path | None:
        """A field that both transforms set, or None if they have none in common."""
        if self.target != other.target:
            return None
        for own in self.claims:
            for theirs in other.claims:
                if overlap(own, theirs):
                    return max(own, theirs, key=len)
        return None


# What a factory of transforms yields: the transforms, and the mistakes in the settings that it read.
Declared = Iterator[Transform | Problem]


def declare(cause: Key, target: ObjectRef, claims: Mapping[Path, Any]) -> Transform:
    """A transform that gives the target these values."""
    return Transform(cause, target, claims)


def declare_each(cause: Key, target: ObjectRef, mapping: Path, values: Mapping[str, Any]) -> Iterator[Transform]:
    """One transform for each key, so that the mapping's other keys stay."""
    for key, value in values.items():
        yield declare((*cause, key), target, {(*mapping, key): value})


def run(obj: Obj, transforms: Iterable[Transform]) -> Obj | None:
    """The object after these transforms, or None if one of them leaves it out."""
    for transform in transforms:
        result = transform.apply(obj)
        if result is None:
            return None
        obj = result
    return obj


def last_cause(transforms: Iterable[Transform], *paths: Path) -> Key:
    """The cause of the last transform that touches one of the paths. It is empty if none does."""
    causes = [transform.cause for transform in transforms if transform.touches(*paths)]
    return causes[-1] if causes else ()
