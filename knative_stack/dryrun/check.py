"""Which writes may happen. Each function returns if the write may, and raises StoppedError if it may not."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from knative_stack.dryrun.fields import Difference, differences, reorderings
from knative_stack.errors import StackError
from knative_stack.kube.bookkeeping import FIELD_MANAGER, is_bookkeeping
from knative_stack.kube.declared_fields import was_declared_as
from knative_stack.kube.display import as_shown, masked, short_path
from knative_stack.kube.objects import Obj, ObjectRef, canonical_json
from knative_stack.kube.ownership import Writer, managers_of, ownership, writer_of
from knative_stack.kube.paths import Path, get, overlap, show, within_any

_MOST_SHOWN = 6
_RUN_AGAIN = "Run `pulumi up` again. Its report will show what is there now."


class StoppedError(StackError):
    """A write that the report does not cover. It has not happened."""


@dataclass(frozen=True)
class Entry:
    """What the report says of one object."""

    # What the config calls the object.
    target: str
    # The object as the gate read it, or None if it did not exist.
    seen: Obj | None
    # Whether the report lists the object at all.
    is_listed: bool = True
    # The fields that may change.
    paths: Sequence[Path] = ()


def check_write(entry: Entry, live: Obj | None, sent: Obj, after: Obj) -> None:
    """Check a write that sends `sent`, and that the dry run shows to turn the `live` object into `after`."""
    ref = ObjectRef.of(sent)
    if live is None:
        if entry.seen or not entry.is_listed:
            raise StoppedError(f"{ref} would be created, which the report does not list.\n  {_RUN_AGAIN}")
        return
    effects = differences(live, after)
    if entry.seen:
        _check_same_object(entry.seen, live)
        edits = [edit for edit in differences(entry.seen, live) if edit.after is not None]
        if lost := [edit for edit in edits if _is_lost(edit, effects)]:
            raise _edited(entry.seen, live, lost)
    unlisted = [effect for effect in effects if not _is_allowed(effect, entry, live, sent)]
    unlisted += [each for each in reorderings(live, after, sent) if not within_any(each.path, entry.paths)]
    if unlisted:
        raise _unlisted(ref, entry, unlisted)


def check_deletion(seen: Obj, live: Obj) -> None:
    """Check that the object is the one that the report lists, and that only its controllers have written it since."""
    _check_same_object(seen, live)
    if (edits := differences(seen, live)) and _editors(seen, live):
        raise _edited(seen, live, edits)


def _check_same_object(seen: Obj, live: Obj) -> None:
    if seen["metadata"]["uid"] != live["metadata"]["uid"]:
        raise StoppedError(
            f"{ObjectRef.of(live)} was deleted and created again after the report was made. It was not touched.\n"
            f"  {_RUN_AGAIN}"
        )


def _is_lost(edit: Difference, effects: list[Difference]) -> bool:
    """Whether the write would undo an edit. Admission's notes in annotations, such as who wrote last, do not count."""
    is_a_note = edit.path[:-1] == ("metadata", "annotations") and str(edit.path[-1]).endswith("/lastModifier")
    return not is_a_note and any(overlap(effect.path, edit.path) for effect in effects)


def _is_allowed(effect: Difference, entry: Entry, live: Obj, sent: Obj) -> bool:
    path = effect.path
    if is_bookkeeping(path):
        return entry.is_listed or effect.before is None or effect.after is None
    if within_any(path, entry.paths):
        return True
    declared = get(sent, path)
    if effect.before is None:
        # A zero value, such as `scheme: ""`, may only ask for the default.
        is_declared_value = bool(declared) or canonical_json(declared) == canonical_json(effect.after)
        # An object that is to be created may exist by now, as a new namespace's default ServiceAccount does.
        return not is_declared_value or (entry.is_listed and entry.seen is None)
    if declared is None:
        return _is_admissions_to_change(effect, live)
    # The declaration is the one that we last wrote, and nobody has edited the list. So admission adds other items now.
    is_same_list = isinstance(declared, list) and bool(was_declared_as(live, path, declared))
    return is_same_list and ownership(live, path).ours


def _is_admissions_to_change(effect: Difference, live: Obj) -> bool:
    """Whether an undeclared value is one that we never declared, and that no person has set."""
    # Admission keeps notes in annotations, such as who wrote last. The client of that write then owns them.
    is_updated_note = effect.path[:-1] == ("metadata", "annotations") and effect.after is not None
    return is_updated_note or writer_of(live, effect.path) not in (Writer.STACK, Writer.PERSON)


def _editors(seen: Obj, live: Obj) -> list[str]:
    """Return who has written the object since it was `seen`, apart from the controllers that had written it before."""
    earlier = managers_of(seen)
    controllers = {FIELD_MANAGER} | {manager.name for manager in earlier if not manager.is_person}
    return sorted({manager.name for manager in managers_of(live) if manager not in earlier} - controllers)


def _edited(seen: Obj, live: Obj, edits: list[Difference]) -> StoppedError:
    editors = " and ".join(_editors(seen, live))
    fields = ", ".join(short_path(edit.path) for edit in edits[:_MOST_SHOWN])
    return StoppedError(
        f"{ObjectRef.of(live)} was edited{f' by {editors}' if editors else ''} after the report was made: {fields}. "
        f"It was not touched.\n  {_RUN_AGAIN}"
    )


def _unlisted(ref: ObjectRef, entry: Entry, effects: list[Difference]) -> StoppedError:
    lines = [f"Writing {ref} would change it in ways that the report does not list. It was not touched."]
    for path, before, after in effects[:_MOST_SHOWN]:
        old, new = (as_shown(masked(ref, path, value)) for value in (before, after))
        lines.append(f"    {short_path(path)}   {old} → {new}")
    discards = [{"target": entry.target, "path": show(effect.path, quote=False)} for effect in effects]
    lines.append(
        f"  To keep the old values, declare them. To accept the new: knative-stack:discard: {json.dumps(discards)}"
    )
    return StoppedError("\n".join(lines))
