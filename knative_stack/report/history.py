"""A stack's history as text and as JSON."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from knative_stack.approval.checked import checked, kind_named_in
from knative_stack.approval.history import History, Logged, Outcome
from knative_stack.changes import Action
from knative_stack.changes.summary import FieldChange, Impact, ObjectSummary
from knative_stack.errors import nearest, printable
from knative_stack.kube.display import as_shown
from knative_stack.kube.objects import SECRET, Obj
from knative_stack.report.from_fields import images_and_split, impact_from_fields
from knative_stack.report.outline import VERDICTS, action_of, tally


@dataclass(frozen=True)
class Log:
    history: History
    # Why the cluster was not read, or None if it was.
    unread: str | None = None
    # The git commit of each change, by the change's id.
    commits: Mapping[str, str] = field(default_factory=dict)
    # If set, only this object's changes are shown. It is `Kind/namespace/name`, or a suffix such as `name`.
    about: str | None = None

    @property
    def entries(self) -> list[Logged]:
        return [entry for entry in self.history.entries if not self.about or self._objects(entry)]

    def as_text(self) -> str:
        """Return the changes, the oldest first, and then the gaps."""
        lines = [] if self.entries else [printable(self._why_empty())]
        for entry in self.entries:
            lines += [printable(line).replace("\n", "\\n") for line in self._lines(entry)]
            lines.append("")
        lines += [f"Gap: {printable(gap)}" for gap in self.history.gaps]
        if self.unread:
            lines.append(
                f"The cluster was not read, so the newest change's outcome is unknown. {printable(self.unread)}"
            )
        return "\n".join(lines).rstrip()

    def as_json(self) -> Obj:
        return {
            "stack": self.history.stack,
            "clusterRead": self.unread is None,
            "changes": [_plain(entry) | self._details(entry) for entry in self.entries],
            "gaps": self.history.gaps,
        }

    def _why_empty(self) -> str:
        if not (self.about and self.history.entries):
            return f"{self.history.stack} has no change records."
        names = {each.object for entry in self.history.entries for each in entry.record.change.objects}
        match = nearest(self.about, names)
        return f"No record of {self.history.stack} lists {self.about}." + (f' Did you mean "{match}"?' if match else "")

    def _objects(self, entry: Logged) -> list[ObjectSummary]:
        """Return the objects to show: the one in `about` with all its fields, or else any that has a main field."""
        objects = checked(entry.record.change).objects
        if self.about:
            ending = f"/{self.about.lower()}"
            return [each for each in objects if f"/{each.object.lower()}".endswith(ending)]
        shortened = [each.model_copy(update={"fields": _main_fields(each)}) for each in objects]
        return [each for each in shortened if each.fields or (_is_own_secret(each) and each.action != Action.CHANGE)]

    def _lines(self, entry: Logged) -> Iterator[str]:
        statement, change = entry.record.statement, entry.record.change
        signer = f"{entry.signer.name} ({entry.signer.role})" if entry.signer else "nobody (no valid signature)"
        commit = f" · commit {self.commits[change.id]}" if change.id in self.commits else ""
        yield f"{change.id} · {statement.signed_at or 'no date'} · {_outcome(entry)} · signed by {signer}{commit}"
        if entry.previous_cluster:
            yield f"  New cluster: {change.cluster}, in place of {entry.previous_cluster}."
        if entry.presumed_from:
            yield (
                "  The outcome could not be read from its cluster. "
                f"The rebuild {entry.presumed_from} has the same config."
            )
        if entry.is_from_git:
            yield "  A later commit removed this record. It was read from git's history."
        if statement.reason:
            yield f"  Reason: {statement.reason}"
        if entry.is_emergency:
            yield f"  Emergency, {_answer(entry)}"
        if entry.objection:
            yield from f"  Not acceptable: it {entry.objection}".split("\n")
        if not self.about:
            impact = _impact(entry)
            yield f"  {tally(change)}. {VERDICTS[impact.notice]}"
            yield from (f"  - {sentence}" for sentence in impact.lines)
        for each in self._objects(entry):
            yield f"  {each.object} {action_of(each)}"
            yield from (f"    {field.path}   {_old_to_new(field, each.action)}" for field in each.fields)

    def _details(self, entry: Logged) -> Obj:
        objects = [
            {"object": each.object, "action": each.action, "fields": [field.plain() for field in each.fields]}
            for each in self._objects(entry)
        ]
        return {"commit": self.commits.get(entry.record.change.id), "objects": objects}


def _is_own_secret(entry: ObjectSummary) -> bool:
    return kind_named_in(entry) == SECRET[1] and not entry.upstream


def _main_fields(entry: ObjectSummary) -> list[FieldChange]:
    """Return a Secret's changed keys, or a workload's images and traffic split, without the release's images."""
    if _is_own_secret(entry):
        return [field for field in entry.fields if field.path.startswith("data")]
    return [field for field in images_and_split(entry) if not field.upstream]


def _outcome(entry: Logged) -> str:
    if entry.outcome == Outcome.SUPERSEDED:
        return f"superseded by {entry.superseded_by}"
    return "outcome unknown" if entry.outcome == Outcome.UNKNOWN else entry.outcome


def _old_to_new(change: FieldChange, action: Action) -> str:
    if change.in_words:
        return change.in_words
    return as_shown(change.new) if action == Action.CREATE else f"{as_shown(change.old)} → {as_shown(change.new)}"


def _answer(emergency: Logged) -> str:
    """Return whether and how an approver countersigned the emergency change, as the end of a sentence."""
    if emergency.countersigner and (counter := emergency.record.countersignature):
        reason = f": {counter.reason}" if counter.reason else "."
        return f"countersigned by {emergency.countersigner} at {counter.signed_at}{reason}"
    if emergency.answered_by:
        return f"not countersigned. An approver signed the later change {emergency.answered_by}."
    return "not countersigned."


def _impact(entry: Logged) -> Impact:
    return entry.record.statement.impact or impact_from_fields(checked(entry.record.change))


def _plain(entry: Logged) -> Obj:
    statement, counter = entry.record.statement, entry.record.countersignature
    countersigned = None
    if entry.countersigner and counter:
        countersigned = {"by": entry.countersigner, "at": counter.signed_at, "reason": counter.reason}
    return {
        "id": statement.change.id,
        "follows": statement.change.follows,
        "cluster": statement.change.cluster,
        "previousCluster": entry.previous_cluster,
        "fromGitHistory": entry.is_from_git,
        "signedAt": statement.signed_at,
        "signer": entry.signer.name if entry.signer else None,
        "role": entry.signer.role if entry.signer else None,
        "reason": statement.reason,
        "outcome": entry.outcome,
        "supersededBy": entry.superseded_by,
        "objection": entry.objection,
        "emergency": entry.is_emergency,
        "countersigned": countersigned,
        "summary": tally(statement.change),
        "impact": _impact(entry).plain(),
    }
