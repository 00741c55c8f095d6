"""The offline proof that the desired objects differ from upstream's only as declared."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from knative_stack.desired.pipeline import Desired
from knative_stack.errors import Key
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import Path, differences, get, overlap
from knative_stack.transforms.transform import Transform


@dataclass(frozen=True)
class Difference:
    ref: ObjectRef
    # Empty for an object that is added or dropped.
    path: Path
    old: Any
    new: Any
    # None if no declaration accounts for it.
    cause: Key | None


def prove(desired: Desired) -> Iterator[Difference]:
    for ref in desired.objects | desired.sources:
        source, result = desired.sources.get(ref), desired.objects.get(ref)
        transforms = desired.transforms.get(ref, [])
        if ref not in desired.release.objects:
            yield Difference(ref, (), None, "added", desired.causes.get(ref))
        if result is None:
            yield Difference(ref, (), "present", None, next((t.cause for t in transforms if () in t.claims), None))
        elif source and result != source:
            # What is left when no leaf differs is the order of a list.
            for path in differences(source, result) or [("the order of a list",)]:
                yield Difference(ref, path, get(source, path), get(result, path), _cause(path, result, transforms))


def _cause(path: Path, result: Obj, transforms: list[Transform]) -> Key | None:
    """The last transform to claim the path, if the path has the value that it claimed."""
    for transform in reversed(transforms):
        for claim, value in transform.claims.items():
            if overlap(path, claim):
                inner = max(path, claim, key=len)
                return transform.cause if get(value, inner[len(claim) :]) == get(result, inner) else None
    return None
