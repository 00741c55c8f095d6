"""Whether a signed record approves a change and, if none does, why not.

A record is accepted when `_objection` has nothing against it. Read that function for the rules, which are in order.
"""

from dataclasses import dataclass
from enum import IntEnum, auto
from pathlib import Path

from knative_stack.approval.records import Record
from knative_stack.changes import Action
from knative_stack.changes.summary import Change
from knative_stack.errors import StackError

_MOST_STEPS_SHOWN = 10


class Reason(IntEnum):
    """Why a record is not accepted. The later the reason, the nearer the record came."""

    OTHER_STACK = auto()
    OTHER_CLUSTER = auto()
    OUTDATED = auto()
    USED = auto()
    UNREADABLE = auto()
    OTHER_CONFIG = auto()
    UNLISTED_STEPS = auto()
    NOT_SIGNED = auto()


@dataclass(frozen=True, order=True)
class Objection:
    reason: Reason
    message: str


@dataclass(frozen=True)
class Verdict:
    # The approved change that this one is, or is the rest of.
    approved: str | None = None
    approver: str | None = None
    # Without one: why the nearest record does not do.
    nearest: str | None = None


def judge(change: Change, folder: Path) -> Verdict:
    """Return who approved the change or, failing that, what is wrong with the record that came nearest."""
    objections = []
    for path in sorted(folder.glob("*.yaml")):
        if change.is_empty and change.desired.encode() not in path.read_bytes():
            continue  # With nothing to approve there is nothing to explain, and years of records are slow to parse.
        try:
            record = Record.read(path)
        except StackError as error:
            objections.append(Objection(Reason.UNREADABLE, str(error)))
            continue
        if objection := _objection(change, record):
            objections.append(Objection(objection.reason, f"{path.name} {objection.message}"))
        else:
            return Verdict(record.change.id, record.signed_by(change.approvers.in_force or {}))
    return Verdict(nearest=max(objections).message if objections else None)


def _objection(change: Change, record: Record) -> Objection | None:
    """Return the first rule by which the record does not approve the change, or None if it does."""
    signed = record.change
    if signed.stack != change.stack:
        return Objection(Reason.OTHER_STACK, f"is for the stack {signed.stack}")
    if signed.cluster != change.cluster:
        return Objection(Reason.OTHER_CLUSTER, f"is for the cluster {signed.cluster}")
    if signed.id == change.follows and not _only_deletions_remain(change):
        return Objection(Reason.USED, "has been used")
    if change.follows not in (signed.follows, signed.id):
        return Objection(Reason.OUTDATED, "was made before the last completed change")
    if signed.desired != change.desired or not _has_same_approvers(change, signed):
        return Objection(Reason.OTHER_CONFIG, "was made for another config")
    if unlisted := _unlisted_steps(change, record):
        lines = "".join(f"\n    {step}" for step in unlisted[:_MOST_STEPS_SHOWN])
        return Objection(Reason.UNLISTED_STEPS, f"does not list, or lists with other values:{lines}")
    if not record.signed_by(change.approvers.in_force or {}):
        return Objection(Reason.NOT_SIGNED, "is not signed by a current approver, or was edited afterwards")
    return None


def _only_deletions_remain(change: Change) -> bool:
    """Pulumi deletes after it has written the receipt, so a record that the receipt names may have deletions left."""
    return all(entry.action == Action.DELETE for entry in change.objects)


def _has_same_approvers(change: Change, signed: Change) -> bool:
    """Return whether the change does to the approvers what was signed, or what is left of that."""
    if signed.id == change.follows:
        return change.approvers.before == change.approvers.after == signed.approvers.after
    return change.approvers == signed.approvers


def _unlisted_steps(change: Change, record: Record) -> list[str]:
    """Return the steps that the signer did not see. Those of the record that are done already do not matter."""
    listed = {entry.object for entry in record.change.objects}
    unlisted = []
    for name, path, what in sorted(change.steps() - record.change.steps()):
        # Writing an object with no change to any live value is the least that can remain of a listed change to it.
        # Format 1 did not list such writes, though its signature covers the declarations that they write.
        is_rewrite = not path and what == Action.CHANGE
        if is_rewrite and (name in listed or record.format == 1):
            continue
        unlisted.append(f"{name} {path or what}")
    return unlisted
