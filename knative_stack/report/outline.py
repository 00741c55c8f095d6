"""What the text and the Markdown both say: the headline, and which objects and fields are worth a line."""

import difflib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from knative_stack.changes import Action
from knative_stack.changes.summary import Change, FieldChange, ObjectSummary
from knative_stack.errors import count
from knative_stack.kube.bookkeeping import FIELD_MANAGER
from knative_stack.kube.display import as_shown
from knative_stack.kube.knative import QUEUE_IMAGE_KEY
from knative_stack.kube.objects import to_yaml

# Up to this many objects with nothing to show are named; more are counted.
_FEW = 8
_LINE = 160


def headline(change: Change) -> str:
    moving = change.installed not in (None, change.version)
    version = f"{change.installed} → {change.version}" if moving else change.version
    start = f"{change.stack} · Knative {version}"
    if change.is_empty:
        return f"{start}: no changes to {count(change.unchanged, 'object')}"
    actions = Counter(entry.action for entry in change.objects)
    parts = [
        f"{actions[action]} {action}" for action in (Action.DELETE, Action.CREATE, Action.ADOPT) if actions[action]
    ]
    if changed := sum(bool(e.fields) for e in change.objects if e.action in (Action.CHANGE, Action.ADOPT)):
        parts.append(f"{count(changed, 'object')} change{'s' * (changed == 1)}")
    elif actions[Action.ADOPT] or not parts:
        parts.append("no field changes")
    if change.unchanged:
        parts.append(f"{change.unchanged} {'do' + 'es' * (change.unchanged == 1) + ' not' if changed else 'unchanged'}")
    return f"{start} · change {change.id}: {', '.join(parts)}"


def outline(change: Change, *, full: bool) -> tuple[list[ObjectSummary], list[str]]:
    """The objects to show, and a line for each sort of thing that is left out."""
    entries = change.objects if full else [e.model_copy(update={"fields": _worth_showing(e)}) for e in change.objects]
    quiet = [
        e for e in entries if e.upstream and not (full or e.fields or e.action == Action.DELETE) and e.restarts is None
    ]
    rest = []
    for action, phrase in (
        (Action.CREATE, "created as upstream has them"),
        (Action.ADOPT, "adopted"),
        (Action.CHANGE, ""),
    ):
        if len(group := [entry for entry in quiet if entry.action == action]) > _FEW:
            names = {entry.object for entry in group}
            entries = [entry for entry in entries if entry.object not in names]
            kinds = Counter(name.partition("/")[0] for name in sorted(names)).most_common()
            rest += [f"{len(group)} {phrase}: {', '.join(f'{n} {kind}' for kind, n in kinds)}"] if phrase else []
    if hidden := sum(len(e.fields) for e in change.objects) - sum(len(e.fields) for e in entries):
        rest.append(
            f"{count(hidden, 'more field')} change as upstream changed them. To see all: knative-stack diff --full"
        )
    return entries, rest + list(_approvers(change))


def action_of(entry: ObjectSummary) -> str:
    return entry.action + ("" if entry.restarts is None else f", restarts {count(entry.restarts, 'pod')}")


def setter_of(field: FieldChange) -> str:
    """Our own earlier values need no remark."""
    return "" if field.set_by == FIELD_MANAGER or field.old is None else field.set_by


def values_of(field: FieldChange) -> tuple[str, str] | list[str]:
    """The old and the new value or, where they are too long for a line, the lines in which they differ."""
    old, new = as_shown(field.old), as_shown(field.new)
    if (
        field.upstream
        and all("@sha256:" in side for side in (old, new))
        and old.partition("@")[0] == new.partition("@")[0]
    ):
        return old[: old.index("@") + 20], new[new.index("@") :][:20]
    if not any(len(as_shown(raw)) > _LINE and len(_lines(raw)) > 1 for raw in (field.old, field.new)):
        return old, new
    lines = difflib.unified_diff(_lines(field.old), _lines(field.new), n=1, lineterm="")
    return ["…" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in list(lines)[3:]]


def _worth_showing(entry: ObjectSummary) -> list[FieldChange]:
    return [f for f in entry.fields if not f.upstream or f.path.endswith((".image", QUEUE_IMAGE_KEY))]


def _lines(value: Any) -> list[str]:
    return [] if value is None else (value if isinstance(value, str) else to_yaml(value).rstrip("\n")).split("\n")


def _approvers(change: Change) -> Iterator[str]:
    before, after = change.approvers.before, change.approvers.after
    if before != after:
        old, new = (
            "not required"
            if side is None
            else ", ".join(f"{name} (…{key[-12:]})" for name, key in side.items()) or "nobody"
            for side in (before, after)
        )
        yield f"Approvers: {old} → {new}"
