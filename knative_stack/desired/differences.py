"""The differences between upstream's objects and the desired ones, each with the setting that causes it."""

from collections.abc import Iterator

from knative_stack.desired.result import Desired
from knative_stack.errors import Key, count, dotted
from knative_stack.kube.display import as_shown, masked, short_path
from knative_stack.kube.paths import Fields, differences
from knative_stack.transforms.transform import RUN_TIME


def _differences(desired: Desired) -> Iterator[tuple[Key, str, str]]:
    """The cause, the subject and the change of each. A setting that only repeats upstream's value makes none."""
    for ref in desired.objects | desired.sources:
        source, result = desired.sources[ref], desired.objects.get(ref)
        if ref in desired.causes:
            yield desired.causes[ref], str(ref), " added"
        if result is None:
            yield desired.cause(ref, ()), str(ref), " left out"
            continue
        before, after = Fields(source), Fields(result)
        for path, orders in differences(source, result):
            old, new = (as_shown(masked(ref, path, each)) for each in orders or (before.get(path), after.get(path)))
            yield desired.cause(ref, path), f"{ref} {short_path(path)}", f"   {old} → {new}"


def differences_text(desired: Desired) -> str:
    """What `check` prints of the differences."""
    every = list(_differences(desired))
    declared = [(cause, subject + change) for cause, subject, change in every if cause != RUN_TIME]
    run_time = [subject for cause, subject, _ in every if cause == RUN_TIME]
    versions = " with ".join(release.title for release in desired.release.by_product)
    lines = [f"Knative {versions}: {count(len(desired.objects), 'object')}"]
    if declared:
        lines.append(f"{count(len(declared), 'difference')} from upstream, each beside its declaration:")
    for cause, text in declared:
        lines += [f"  {dotted(cause)}", f"    {text}"]
    if run_time:
        lines.append("Left undeclared, because Knative writes them at run time:")
        lines += [f"  {subject}" for subject in run_time]
    if desired.release.left_out:
        lines.append("Never run, because no preview could show what they do:")
        lines += [f"  {ref} of {part.asset}" for ref, part in desired.release.left_out.items()]
    return "\n".join(lines)
