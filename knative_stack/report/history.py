"""A stack's history as text and as JSON."""

from collections.abc import Iterator

from knative_stack.approval.history import Entry, History, Outcome
from knative_stack.changes.summary import Impact
from knative_stack.errors import printable
from knative_stack.kube.objects import Obj
from knative_stack.report.impact import rough_impact
from knative_stack.report.outline import VERDICTS, tally


def history_as_text(history: History, unread: str | None) -> str:
    """Return the changes, the oldest first, and then the gaps. `unread` is why the cluster was not read."""
    lines = [] if history.entries else [f"{history.stack} has no change records."]
    for entry in history.entries:
        lines += [printable(line).replace("\n", "\\n") for line in _entry(entry)]
        lines.append("")
    lines += [f"Gap: {printable(gap)}" for gap in history.gaps]
    if unread:
        lines.append(f"The cluster was not read, so the newest change's outcome is unknown. {printable(unread)}")
    return "\n".join(lines).rstrip()


def history_as_json(history: History, unread: str | None) -> Obj:
    return {
        "stack": history.stack,
        "clusterRead": unread is None,
        "changes": [_plain(entry) for entry in history.entries],
        "gaps": history.gaps,
    }


def _entry(entry: Entry) -> Iterator[str]:
    statement, change = entry.record.statement, entry.record.change
    signer = f"{entry.signer.name} ({entry.signer.role})" if entry.signer else "nobody (no valid signature)"
    outcome = "outcome unknown" if entry.outcome == Outcome.UNKNOWN else entry.outcome
    yield f"{change.id} · {statement.signed_at or 'no date'} · {outcome} · signed by {signer}"
    if statement.reason:
        yield f"  Reason: {statement.reason}"
    if entry.is_emergency:
        yield f"  Emergency, {_answer(entry)}"
    impact = _impact(entry)
    yield f"  {tally(change)}. {VERDICTS[impact.notice]}"
    yield from (f"  - {sentence}" for sentence in impact.lines)


def _answer(emergency: Entry) -> str:
    """Return how an approver answered the emergency."""
    if emergency.countersigner and (counter := emergency.record.countersignature):
        reason = f": {counter.reason}" if counter.reason else "."
        return f"countersigned by {emergency.countersigner} at {counter.signed_at}{reason}"
    if emergency.answered_by:
        return f"not countersigned. An approver signed the later change {emergency.answered_by}."
    return "not countersigned."


def _impact(entry: Entry) -> Impact:
    return entry.record.statement.impact or rough_impact(entry.record.change)


def _plain(entry: Entry) -> Obj:
    statement, counter = entry.record.statement, entry.record.countersignature
    countersigned = None
    if entry.countersigner and counter:
        countersigned = {"by": entry.countersigner, "at": counter.signed_at, "reason": counter.reason}
    return {
        "id": statement.change.id,
        "follows": statement.change.follows,
        "signedAt": statement.signed_at,
        "signer": entry.signer.name if entry.signer else None,
        "role": entry.signer.role if entry.signer else None,
        "reason": statement.reason,
        "outcome": entry.outcome,
        "emergency": entry.is_emergency,
        "countersigned": countersigned,
        "summary": tally(statement.change),
        "impact": _impact(entry).plain(),
    }
