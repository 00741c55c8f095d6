"""The differences between upstream's objects and the desired ones, each with the setting that causes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from knative_stack.desired.result import Desired
from knative_stack.errors import Key, count, dotted
from knative_stack.kube.display import as_shown, masked, short_path
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import Fields, Path, differences
from knative_stack.transforms.transform import RUN_TIME


@dataclass(frozen=True)
class Departure:
    """A field that is not as its source has it, or a whole object that is added or left out."""

    ref: ObjectRef
    # Empty for a whole object.
    path: Path
    old: Any
    new: Any
    cause: Key


def list_differences(desired: Desired) -> Iterator[Departure]:
    """Compare each finished object with its source. A setting that only repeats upstream's value is no difference."""
    for ref in desired.objects | desired.sources:
        source, result = desired.sources[ref], desired.objects.get(ref)
        if ref in desired.causes:
            yield Departure(ref, (), None, source, desired.causes[ref])
        if result is None:
            yield Departure(ref, (), source, None, desired.cause(ref, ()))
            continue
        before, after = Fields(source), Fields(result)
        for path, orders in differences(source, result):
            old, new = orders or (before.get(path), after.get(path))
            yield Departure(ref, path, old, new, desired.cause(ref, path))


def differences_text(desired: Desired) -> str:
    """What `check` prints of the differences."""
    declared: list[Departure] = []
    run_time: list[Departure] = []
    for difference in list_differences(desired):
        (run_time if difference.cause == RUN_TIME else declared).append(difference)
    lines = [f"Knative {desired.release.version}: {count(len(desired.objects), 'object')}"]
    if declared:
        lines.append(f"{count(len(declared), 'difference')} from upstream, each beside its declaration:")
    for difference in declared:
        lines += [f"  {dotted(difference.cause)}", f"    {difference.ref} {_describe(difference)}"]
    if run_time:
        lines.append("Left undeclared, because Knative writes them at run time:")
        lines += [f"  {difference.ref} {short_path(difference.path)}" for difference in run_time]
    if desired.release.left_out:
        lines.append("Never run, because no preview could show what they do:")
        lines += [f"  {ref} of {part.asset}" for ref, part in desired.release.left_out.items()]
    return "\n".join(lines)


def _describe(difference: Departure) -> str:
    ref, path = difference.ref, difference.path
    if not path:
        return "added" if difference.new else "left out"
    old, new = as_shown(masked(ref, path, difference.old)), as_shown(masked(ref, path, difference.new))
    return f"{short_path(path)}   {old} → {new}"
