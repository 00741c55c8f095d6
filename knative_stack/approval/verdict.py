"""Whether a change has the approval that it needs."""

from dataclasses import dataclass
from pathlib import Path

from knative_stack.approval.records import Record
from knative_stack.changes import Action
from knative_stack.changes.summary import Change
from knative_stack.errors import StackError


@dataclass(frozen=True)
class Verdict:
    # The approved change that this one is, or is the rest of.
    approved: str | None = None
    approver: str | None = None
    # Without one: why the nearest record does not do.
    nearest: str | None = None


def judge(change: Change, folder: Path) -> Verdict:
    """An interrupted `up` resumes under its approval, and a completed one has used it up."""
    objections: list[tuple[tuple[bool, ...], str]] = []
    for path in sorted(folder.glob("*.yaml")):
        if change.is_empty and change.desired.encode() not in path.read_bytes():
            continue  # With nothing to approve there is nothing to explain, and years of records are slow to parse.
        try:
            record = Record.read(path)
        except StackError as error:
            objections.append(((False,) * 2 + (True,) * 3, str(error)))
            continue
        reasons = _objections(change, record.change)
        if not any(reasons):
            if approver := record.signed_by(change.approvers.in_force or {}):
                return Verdict(record.change.id, approver)
            objections.append(((), f"{path.name} is not signed by a current approver, or was edited afterwards"))
        else:
            # The one that was used last is nearer than older ones.
            rank = (*map(bool, reasons), record.change.id != change.follows)
            objections.append((rank, f"{path.name} {_joined(reasons)}"))
    return Verdict(nearest=min(objections)[1] if objections else None)


def _objections(change: Change, approved: Change) -> list[str | None]:
    """The gravest first."""
    extra = sorted(change.steps() - approved.steps())
    # Pulumi deletes last of all, after it has written the receipt.
    finishing = change.follows == approved.id and all(entry.action == Action.DELETE for entry in change.objects)
    policy = (
        approved.approvers.model_copy(update={"before": approved.approvers.after}) if finishing else approved.approvers
    )
    unlisted = "".join(f"\n    {name} {path or what}" for name, path, what in extra[:10])
    return [
        f"is for the stack {approved.stack}" if approved.stack != change.stack else None,
        f"is for the cluster {approved.cluster}" if approved.cluster != change.cluster else None,
        None if approved.follows == change.follows or finishing else _stale(change, approved),
        "was made for another config" if (approved.desired, policy) != (change.desired, change.approvers) else None,
        f"does not list, or lists with other values:{unlisted}" if extra else None,
    ]


def _stale(change: Change, approved: Change) -> str:
    return "has been used" if approved.id == change.follows else "was made before the last completed change"


def _joined(reasons: list[str | None]) -> str:
    grave = next(filter(None, reasons[:3]), None)
    return grave or ", and ".join(filter(None, reasons))
