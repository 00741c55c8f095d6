"""What a transform is."""

from collections.abc import Callable, Iterable, Iterator, Mapping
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
    """Maps one object to a new one, or to none. `check` holds `apply` to what `claims` says of it."""

    cause: Key
    target: ObjectRef
    # The value that each path will have. None removes, and the empty path is the whole object.
    claims: Mapping[Path, Any]
    apply: Callable[[Obj], Obj | None]

    def shared_path(self, other: "Transform") -> Path | None:
        if self.target != other.target:
            return None
        return next((max(a, b, key=len) for a in self.claims for b in other.claims if overlap(a, b)), None)


Declared = Iterator[Transform | Problem]


def declare(cause: Key, target: ObjectRef, claims: Mapping[Path, Any]) -> Transform:
    return Transform(cause, target, claims, lambda obj: put_all(obj, claims))


def declare_each(cause: Key, target: ObjectRef, mapping: Path, values: Mapping[str, Any]) -> Iterator[Transform]:
    """One transform for each key, so that the mapping's other keys stay."""
    for key, value in values.items():
        yield declare((*cause, key), target, {(*mapping, key): value})


def run(obj: Obj, transforms: Iterable[Transform]) -> Obj | None:
    result: Obj | None = obj
    for transform in transforms:
        result = result and transform.apply(result)
    return result
