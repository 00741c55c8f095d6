"""The offline proof that the desired objects differ from upstream's only as declared."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from knative_stack.desired.pipeline import Desired
from knative_stack.errors import Key, count, dotted
from knative_stack.kube.display import as_shown, masked, short_path
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import Path, differences, get, overlap, put_all
from knative_stack.transforms.transform import RUN_TIME, Transform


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
            yield from _changes(ref, source, result, transforms)


def _changes(ref: ObjectRef, source: Obj, result: Obj, transforms: list[Transform]) -> Iterator[Difference]:
    """What the transforms did, against what they claim to do."""
    claimed = reduce(lambda obj, transform: put_all(obj, transform.claims), transforms, source)
    unclaimed = dict(differences(claimed, result))
    for path, orders in (dict(differences(source, result)) | unclaimed).items():
        causes = (t.cause for t in reversed(transforms) if any(overlap(path, claim) for claim in t.claims))
        old, new = orders or (get(source, path), get(result, path))
        yield Difference(ref, path, old, new, None if path in unclaimed else next(causes, None))


def proof_text(desired: Desired, differences: list[Difference]) -> str:
    declared = [d for d in differences if d.cause not in (None, RUN_TIME)]
    sections = {
        f"{count(len(declared), 'difference')} from upstream, each beside its declaration": declared,
        "Left undeclared, because Knative writes them at run time": [d for d in differences if d.cause == RUN_TIME],
        "NOT DECLARED, so the proof fails": [d for d in differences if d.cause is None],
    }
    lines = [f"Knative {desired.release.version}: {count(len(desired.objects), 'object')}"]
    for heading, listed in sections.items():
        lines += [f"{heading}:"] if listed else []
        for difference in listed:
            lines += _lines(difference)
    return "\n".join(lines)


def _lines(difference: Difference) -> list[str]:
    ref, path, cause = difference.ref, difference.path, difference.cause
    if cause == RUN_TIME:
        return [f"  {ref} {short_path(path)}"]
    old, new = (as_shown(masked(ref, path, value)) for value in (difference.old, difference.new))
    what = f"{short_path(path)}   {old} → {new}" if path else "added" if difference.new else "left out"
    return [f"  {dotted(cause or ('no declaration',))}", f"    {ref} {what}"]
