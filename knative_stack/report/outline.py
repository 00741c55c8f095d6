"""What the text and Markdown reports share: the headline, and the choice of objects and fields to show."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from knative_stack.changes import Action
from knative_stack.changes.summary import SETTINGS, Change, FieldChange, Notice, ObjectSummary
from knative_stack.config.approval import DelegateConfig
from knative_stack.errors import count
from knative_stack.forecast.entries import MOST_NAMED
from knative_stack.knative.serving.names import QUEUE_IMAGE_KEY
from knative_stack.kube.bookkeeping import FIELD_MANAGER
from knative_stack.kube.display import as_shown
from knative_stack.kube.objects import to_yaml
from knative_stack.report.folding import count_kinds, fold
from knative_stack.report.linediff import line_diff
from knative_stack.report.model import Report

VERDICTS = {
    Notice.POSSIBLE: "Users may notice this change.",
    Notice.UNKNOWN: "This report cannot tell whether users will notice this change.",
    Notice.UNLIKELY: "Users should not notice this change.",
}
_SIGNED_AS = {None: ".", "delegate": ", a delegate.", "emergency": ", a delegate, as an emergency."}

_REWRITTEN = "written again, with no change to any live value"
_DESTRUCTIVE = (Action.DELETE, Action.REPLACE, Action.KEEP)
_COUNTED_AS = {Action.CREATE: "created as in the upstream release", Action.ADOPT: "adopted", Action.CHANGE: _REWRITTEN}
# A value that is longer than this is compared line by line.
_LONGEST_LINE = 160
_DIGEST_SHOWN = len("sha256:") + 12
_KEY_SHOWN = 12


def headline(change: Change) -> str:
    """Return the report's first line: the stack, the version, the change's id, and the objects counted."""
    moving = change.installed not in (None, change.version)
    version = f"{change.installed} → {change.version}" if moving else change.version
    start = f"{change.stack} · Knative {version}"
    if change.is_empty:
        return f"{start}: no changes to {count(change.unchanged, 'object')}"
    return f"{start} · change {change.id}: {tally(change)}"


def after_signer(report: Report) -> str:
    """Return what follows "Approved by NAME": the signer's role, and the id that was signed if it is another."""
    role = _SIGNED_AS[report.signed_as]
    if not report.signed_change:
        return role
    return f"{role} The signature is on change {report.signed_change}, of which this change is the remainder."


def tally(change: Change) -> str:
    """Return the objects counted by what happens to them, such as "1 deleted, 2 objects change, 69 do not"."""
    actions = Counter(entry.action for entry in change.objects)
    counted = (Action.DELETE, Action.KEEP, Action.REPLACE, Action.CREATE, Action.ADOPT)
    parts = [f"{actions[action]} {action}" for action in counted if actions[action]]
    changed = actions[Action.CHANGE] + len([e for e in change.objects if e.action == Action.ADOPT and e.fields])
    if changed:
        parts.append("1 object changes" if changed == 1 else f"{changed} objects change")
    elif actions[Action.ADOPT] or not parts:
        parts.append("no field changes")
    if change.unchanged and changed:
        parts.append("1 does not" if change.unchanged == 1 else f"{change.unchanged} do not")
    elif change.unchanged:
        parts.append(f"{change.unchanged} unchanged")
    return ", ".join(parts)


def outline(change: Change, *, full: bool) -> tuple[list[ObjectSummary], list[str]]:
    """Return the objects and groups to show, each with its fields to show, and the lines that follow them."""
    destructive = [entry for entry in change.objects if entry.action in _DESTRUCTIVE]
    entries = destructive + [entry for entry in change.objects if entry.action not in _DESTRUCTIVE]
    rest: list[str] = []
    if not full:
        entries, rest = _without_what_upstream_decides(entries)
        entries, groups = fold(entries)
        entries += groups
        if groups:
            rest.append("To see each object of a group: knative-stack diff --full")
    shown = [entry.model_copy(update={"fields": _fields_to_show(entry, full=full)}) for entry in entries]
    return shown, [*rest, *_beside_the_objects(change)]


def action_of(entry: ObjectSummary) -> str:
    """Return what happens to the object, such as "changed, restarts 1 pod"."""
    parts = [str(entry.action)]
    if entry.action == Action.REPLACE:
        parts = ["replaced (deleted, then created again)"]
    elif entry.action == Action.CHANGE and not entry.fields and entry.restarts is None:
        parts = [_REWRITTEN]
    elif entry.action == Action.KEEP:
        parts = ["kept (it stays as it is, and the stack no longer manages it)"]
    if entry.loses_data:
        parts.append("its data is lost")
    if entry.restarts is not None:
        parts.append(f"restarts {count(entry.restarts, 'pod')}")
    return ", ".join(parts)


class FieldText(NamedTuple):
    """A field's change, ready to print. It has `value` alone, or `old` and `value`, or `lines`."""

    path: str
    # The field manager that set the old value. It is empty if that was the stack itself.
    setter: str
    value: str = ""
    old: str | None = None
    # Where the values are too long for a line, the lines in which they differ.
    lines: Sequence[str] = ()


def field_text(field: FieldChange, action: Action) -> FieldText:
    text = FieldText(field.path, "" if field.set_by == FIELD_MANAGER or field.old is None else field.set_by)
    old, new = as_shown(field.old), as_shown(field.new)
    if field.in_words or (action == Action.CREATE and not _needs_several_lines(field.new)):
        return text._replace(value=field.in_words or ("(left out)" if field.new is None else new))
    old_name, _, old_digest = old.partition("@")
    new_name, _, new_digest = new.partition("@")
    has_two_digests = old_digest.startswith("sha256:") and new_digest.startswith("sha256:")
    if field.upstream and has_two_digests and old_name == new_name:
        old, new = f"{old_name}@{old_digest[:_DIGEST_SHOWN]}", f"@{new_digest[:_DIGEST_SHOWN]}"
    elif _needs_several_lines(field.old) or _needs_several_lines(field.new):
        # A string and a mapping can print as the same lines. The diff is then empty, and the two values are shown.
        text = text._replace(lines=line_diff(_lines(field.old), _lines(field.new)))
    return text._replace(old=old, value=new)


def _without_what_upstream_decides(entries: list[ObjectSummary]) -> tuple[list[ObjectSummary], list[str]]:
    """Leave out the objects and fields that are exactly as the release has them, and return lines that count those."""
    kept: list[ObjectSummary] = []
    quiet: dict[Action, list[ObjectSummary]] = {}
    hidden_fields = 0
    for entry in entries:
        fields = [field for field in entry.fields if not field.upstream or _is_image(field)]
        hidden_fields += len(entry.fields) - len(fields)
        is_quiet = entry.upstream and not fields and entry.restarts is None and entry.action not in _DESTRUCTIVE
        if is_quiet and entry.action == Action.CHANGE and entry.fields:
            continue  # All its fields are counted below.
        if is_quiet:
            quiet.setdefault(entry.action, []).append(entry)
        kept.append(entry.model_copy(update={"fields": fields}))
    rest = []
    for action, members in quiet.items():
        if len(members) <= MOST_NAMED:
            continue
        counted = {entry.object for entry in members}
        kept = [entry for entry in kept if entry.object not in counted]
        rest.append(f"{len(members)} {_COUNTED_AS[action]}: {count_kinds(members)}")
    if hidden_fields:
        hidden = "1 more field changes" if hidden_fields == 1 else f"{hidden_fields} more fields change"
        rest.append(f"{hidden} as upstream changed them. To see all: knative-stack diff --full")
    return kept, rest


def _fields_to_show(entry: ObjectSummary, *, full: bool) -> list[FieldChange]:
    fields = entry.fields
    if full:
        fields = [field.model_copy(update={"in_words": ""}) for field in fields]
    if entry.action != Action.CREATE:
        return fields + [field.model_copy(update={"in_words": _left(field)}) for field in entry.left_to_cluster]
    if entry.generated and not full:
        fields = [field for field in fields if not field.path.startswith("metadata.labels")]
    return fields + [FieldChange(path=path, new=value) for path, value in entry.defaults.items()]


def _left(field: FieldChange) -> str:
    """Return the description of a field that is removed or reset to its default."""
    new = "(the cluster's default)" if field.new is None else f"{as_shown(field.new)}, by default"
    return f"{as_shown(field.old)} → {new}"


def _is_image(field: FieldChange) -> bool:
    return field.path.endswith((".image", QUEUE_IMAGE_KEY))


def _needs_several_lines(value: Any) -> bool:
    return len(as_shown(value)) > _LONGEST_LINE and len(_lines(value)) > 1


def _lines(value: Any) -> list[str]:
    if value is None:
        return []
    text = value if isinstance(value, str) else to_yaml(value).rstrip("\n")
    return text.split("\n")


def _beside_the_objects(change: Change) -> Iterator[str]:
    """Yield a line for each change that affects only the receipt, such as a change of approvers."""
    approvers = change.approvers
    if approvers.before != approvers.after:
        yield f"Approvers: {_approvers(approvers.before)} → {_approvers(approvers.after)}"
    for name in sorted(approvers.delegates_before | approvers.delegates_after):
        before, after = approvers.delegates_before.get(name), approvers.delegates_after.get(name)
        if before != after:
            yield f"Delegate {name}: {_delegate(before)} → {_delegate(after)}"
    for setting in change.settings:
        yield f"{SETTINGS} {setting.path}: {as_shown(setting.old)} → {as_shown(setting.new)}"
    if change.redeclared and not change.objects:
        yield "The cluster is as declared already, but the last completed change declared something else."


def _approvers(keys: dict[str, str] | None) -> str:
    if keys is None:
        return "not required"
    return ", ".join(f"{name} (…{key[-_KEY_SHOWN:]})" for name, key in keys.items()) or "nobody"


def _delegate(delegate: DelegateConfig | None) -> str:
    return f"may sign {delegate.rights} (…{delegate.key[-_KEY_SHOWN:]})" if delegate else "(none)"
