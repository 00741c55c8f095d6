"""Pulumi's first update of an object silently deletes what kubectl added to it."""

from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.changes.deviations import Deviation
from knative_stack.changes.outcomes import Outcome
from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.config.stack import Discard
from knative_stack.errors import found
from knative_stack.kube.display import MASK, masked, short_path
from knative_stack.kube.objects import CONFIG_MAP, Obj, ObjectRef, to_yaml
from knative_stack.kube.paths import Path, get, put, show, within

_Keeping = tuple[ObjectRef, Deviation]


def check_hand_edits(facts: Facts) -> Iterator[Finding]:
    discards, used = facts.stack.config.discard, list[Discard]()
    keeping, refusing = list[_Keeping](), False
    for ref, edit, outcome in facts.changes.undeclared:
        if outcome == Outcome.LEFT_OVER:
            continue
        matching = [entry for entry in discards if entry.target == str(ref) and entry.path in _spellings(edit.path)]
        used += matching
        value = masked(ref, edit.path, edit.live)
        what = f"{ref}: {short_path(edit.path)} was set to {found(value)} by {str(edit.owner) or 'hand'}"
        if matching and outcome != Outcome.EDIT_STAYS:
            when = "now" if outcome == Outcome.EDIT_LOST else "at the next update of the object"
            yield warn(f"{what}. It is discarded {when}.")
            continue
        if value == MASK:
            keep = "\n  To keep it:    add it to the Secret in its manifest"
        else:
            keeping.append((ref, edit))
            keep = f"\n  To keep it:    {_config_for(facts, keeping[-1:])}"
        if outcome == Outcome.EDIT_STAYS:
            yield warn(f"{what}. It stays, but the config does not have it.{keep}")
        elif outcome == Outcome.EDIT_AT_RISK:
            yield warn(f"{what}. The next update of the object would delete it.{keep}")
        else:
            refusing = True
            discard = _line("discard", [{"target": str(ref), "path": _spelling(edit.path)}])
            yield refuse(f"{what}, and this change would delete it.{keep}\n  To give it up: {discard}")
    if len(keeping) > 1:
        together = f"To keep all {len(keeping)} hand edits, merge this into the stack file:"
        yield (refuse if refusing else warn)(f"{together}\n  {_config_for(facts, keeping)}")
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
        names = some(map(short_path, removed or paths))
        if removed and ref in facts.changes.objects and facts.changes.objects[ref].action == Action.ADOPT:
            yield refuse(
                f"{ref}: the config removes {names}, which an adoption cannot do.\n"
                "  Adopt with the config that `knative-stack capture` prints, and make this change after that."
            )
        else:
            yield warn(f"{ref} keeps {names} from the release that kubectl installed, until the object's next update.")


def _spelling(path: Path) -> str:
    return show(path, quote=False)


def _spellings(path: Path) -> set[str]:
    prefixes = [path[:end] for end in range(1, len(path) + 1)]
    return {spell(prefix) for prefix in prefixes for spell in (show, short_path, _spelling)}


def _config_for(facts: Facts, edits: list[_Keeping]) -> str:
    """The config that declares these edits, a line for each section."""
    config_maps: Obj = {}
    patches: dict[ObjectRef, Obj] = {}
    for ref, edit in edits:
        if ref.type == CONFIG_MAP and ref in facts.desired.release.objects and within(edit.path, ("data",)):
            config_maps.setdefault(ref.name, {})[edit.path[-1]] = edit.live
        else:
            patches[ref] = put(patches.get(ref, {}), edit.path, edit.live)
    sections = {"configMaps": config_maps, "patches": [{"target": str(ref), "patch": p} for ref, p in patches.items()]}
    return "\n  ".join(_line(section, value) for section, value in sections.items() if value)


def _line(section: str, value: object) -> str:
    return f"knative-stack:{section}: {to_yaml(value, inline=True).strip()}"
