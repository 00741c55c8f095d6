"""Pulumi's next update of an object silently deletes what kubectl added to it."""

from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.changes.deviations import Deviation
from knative_stack.changes.outcomes import Outcome
from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.checks.objects.keeping import HandEdit, config_line, config_that_keeps, other_way_to_keep
from knative_stack.config.stack import Discard
from knative_stack.errors import found
from knative_stack.kube.display import masked, short_path
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import Path, get, show


def check_hand_edits(facts: Facts) -> Iterator[Finding]:
    """Warn of each hand edit, and refuse to lose one that `discard` does not name."""
    discards, names = facts.stack.config.discard, facts.changes.discards
    used: list[Discard] = []
    keepable: list[HandEdit] = []
    any_is_lost = False
    for ref, edit, outcome in facts.changes.undeclared:
        if outcome == Outcome.LEFT_OVER:
            continue
        matching = [entry for entry in discards if names(entry, ref, edit.path)]
        used += matching
        if matching and outcome != Outcome.EDIT_STAYS:
            when = "now" if outcome == Outcome.EDIT_LOST else "at the next update of the object"
            yield warn(f"{_describe(ref, edit)}. It is discarded {when}.")
            continue
        if config := config_that_keeps(facts, [(ref, edit)]):
            keepable.append((ref, edit))
        any_is_lost |= outcome == Outcome.EDIT_LOST
        yield _finding(facts, ref, edit, outcome, config or other_way_to_keep(facts, ref, edit))
    if len(keepable) > 1 and (config := config_that_keeps(facts, keepable)):
        together = f"To keep all {len(keepable)} hand edits, merge this into the stack file:\n  {config}"
        yield refuse(together) if any_is_lost else warn(together)
    for ref, change in facts.changes.objects.items():
        used += [entry for entry in discards if any(names(entry, ref, each.path) for each in change.left_to_cluster)]
    for index, entry in enumerate(discards):
        if entry not in used:
            yield note(f"discard[{index}] matches no hand edit. Remove it, or it will let a later one go.")


def check_adoption_removes_nothing(facts: Facts) -> Iterator[Finding]:
    """Adoption cannot remove a field that kubectl owns, so a config that asks for that would not hold."""
    left: dict[ObjectRef, list[Path]] = {}
    for ref, field, outcome in facts.changes.undeclared:
        if outcome == Outcome.LEFT_OVER:
            left.setdefault(ref, []).append(field.path)
    for ref, paths in left.items():
        removed = [path for path in paths if get(facts.desired.release.objects.get(ref), path) is not None]
        fields = some(map(short_path, removed or paths))
        if removed and facts.changes.action(ref) == Action.ADOPT:
            yield refuse(
                f"{ref}: the config removes {fields}, which an adoption cannot do.\n"
                "  Adopt with the config that `knative-stack capture` prints, and make this change after that."
            )
        else:
            yield warn(f"{ref} keeps {fields} from the release that kubectl installed, until the object's next update.")


def _finding(facts: Facts, ref: ObjectRef, edit: Deviation, outcome: Outcome, how_to_keep: str) -> Finding:
    what, keep = _describe(ref, edit), f"\n  To keep it:    {how_to_keep}"
    if outcome == Outcome.EDIT_STAYS:
        return warn(f"{what}. It stays, but the config does not have it.{keep}")
    if outcome == Outcome.EDIT_AT_RISK:
        return warn(f"{what}. The next update of the object would delete it.{keep}")
    entry = {"target": facts.changes.target(ref), "path": show(edit.path, quote=False)}
    discard = config_line(facts, "discard", [entry])
    return refuse(f"{what}, and this change would delete it.{keep}\n  To give it up: {discard}")


def _describe(ref: ObjectRef, edit: Deviation) -> str:
    value = found(masked(ref, edit.path, edit.live))
    return f"{ref}: {short_path(edit.path)} was set to {value} by {str(edit.owner) or 'hand'}"
