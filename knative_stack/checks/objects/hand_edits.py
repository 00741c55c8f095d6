"""Report hand edits: fields that someone added by hand. No change removes one unless `discard` lists it."""

from collections.abc import Iterator

from knative_stack.changes.comparison import Field
from knative_stack.changes.deviations import Deviation
from knative_stack.changes.naming import fields_named
from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.checks.objects.keeping import config_line, config_that_keeps, way_to_keep
from knative_stack.config.stack import Discard
from knative_stack.errors import found, nearest
from knative_stack.kube.display import masked, short_path
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import leaves, show


def check_hand_edits(facts: Facts) -> Iterator[Finding]:
    """Warn of each hand edit. Refuse a change that would lose one, unless `discard` lists it."""
    discards, names = facts.stack.config.discard, facts.changes.discards
    used: list[Discard] = []
    open_edits: dict[ObjectRef, list[Field]] = {}
    for ref, edits in facts.changes.hand_edits.items():
        for edit in edits:
            matching = [entry for entry in discards if names(entry, ref, edit.deviation.path)]
            used += matching
            if matching and edit.is_changed:
                yield warn(f"{_describe(ref, edit.deviation)}. It is discarded now.")
            else:
                open_edits.setdefault(ref, []).append(edit)
    for ref, edits in open_edits.items():
        yield _finding(facts, ref, edits)
    yield from _keep_them_all(facts, open_edits)
    for ref, change in facts.changes.objects.items():
        used += [entry for entry in discards if any(names(entry, ref, each.path) for each in change.left_to_cluster)]
    for index, entry in enumerate(discards):
        if entry not in used:
            yield note(f"discard[{index}] matches no hand edit. Remove it, or it will discard a later one.")


def warn_of_left_over_fields(facts: Facts) -> Iterator[Finding]:
    for ref, paths in facts.changes.left_over.items():
        fields = some(map(short_path, paths))
        yield warn(f"{ref} keeps {fields} from the release that kubectl installed, until the object's next update.")


def check_ignored(facts: Facts) -> Iterator[Finding]:
    """Warn of each `ignore` path that matches no field, since a misspelt path would let `up` overwrite the field.

    This is only a warning, because a correct path may refer to a field that is absent for now.
    """
    for index, entry in enumerate(facts.stack.config.ignore):
        for ref, declared in facts.desired.objects.items():
            live = facts.live.objects.get(ref, declared)
            if facts.changes.is_named(ref, entry.target) and not fields_named(entry.path, declared, live):
                similar = nearest(entry.path, map(short_path, leaves(declared)))
                advice = f'Did you mean "{similar}"?' if similar else "Correct the path, or remove the entry."
                yield warn(f"ignore[{index}].path: {ref} has no field {found(entry.path)}. {advice}")


def _finding(facts: Facts, ref: ObjectRef, edits: list[Field]) -> Finding:
    """Return one finding with all of the object's hand edits, and the config to keep them or to discard them."""
    lines = [f"{_describe(ref, edit.deviation)}{_fate(edit)}" for edit in edits]
    keep = way_to_keep(facts, ref, [edit.deviation for edit in edits])
    target = facts.changes.target(ref)
    entries = [{"target": target, "path": show(edit.deviation.path, quote=False)} for edit in edits]
    message = "\n  ".join(
        [*lines, f"To keep it:    {keep}", f"To discard it: {config_line(facts, 'discard', entries)}"]
    )
    return refuse(message) if any(edit.is_changed for edit in edits) else warn(message)


def _fate(edit: Field) -> str:
    if edit.is_changed:
        return ", and this change would delete it."
    if edit.deviation.in_atomic_value:
        return ". Kubernetes replaces that list as a whole, so the next update of the object would delete it."
    return ". It stays, but the config does not have it."


def _keep_them_all(facts: Facts, edits: dict[ObjectRef, list[Field]]) -> Iterator[Finding]:
    """Yield one block of config that keeps the hand edits of several release objects, to save merging it by hand."""
    own = {
        ref: [(ref, edit.deviation) for edit in each] for ref, each in edits.items() if ref not in facts.desired.causes
    }
    keepable = {ref: each for ref, each in own.items() if config_that_keeps(facts, each)}
    together = [edit for each in keepable.values() for edit in each]
    if len(keepable) > 1 and (config := config_that_keeps(facts, together)):
        message = f"To keep all {len(together)} hand edits, merge this into the stack file:\n  {config}"
        is_lost = any(edit.is_changed for each in edits.values() for edit in each)
        yield refuse(message) if is_lost else warn(message)


def _describe(ref: ObjectRef, edit: Deviation) -> str:
    value = found(masked(ref, edit.path, edit.live))
    return f"{ref}: {short_path(edit.path)} was set to {value} by {str(edit.owner) or 'hand'}"
