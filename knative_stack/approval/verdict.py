"""Decide whether a signed record approves a change, and explain why if none does.

A record is accepted when neither `_mismatch` nor `signature_objection` returns an objection. Each of them applies its
rules in order.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from pathlib import Path

from knative_stack.approval.checked import checked
from knative_stack.approval.folder import followed_ids
from knative_stack.approval.records import Record, Role, Signer
from knative_stack.approval.rights import as_list, shortfall
from knative_stack.approval.scopes import APPROVER_ONLY, Need
from knative_stack.changes import Action
from knative_stack.changes.summary import Approvers, Change, ObjectSummary
from knative_stack.errors import StackError
from knative_stack.kube.objects import digest


class Reason(IntEnum):
    """Why a record is not accepted. A later member means that the record came closer to being accepted."""

    OTHER_STACK = auto()
    OTHER_CLUSTER = auto()
    OUTDATED = auto()
    USED = auto()
    SUPERSEDED = auto()
    UNREADABLE = auto()
    OTHER_CONFIG = auto()
    UNLISTED_STEPS = auto()
    NOT_SIGNED = auto()
    BEYOND_SCOPES = auto()


@dataclass(frozen=True, order=True)
class Objection:
    reason: Reason
    message: str


@dataclass(frozen=True)
class Verdict:
    # The accepted record and its signer. The record may be for a larger change that was partly applied.
    record: Record | None = None
    signer: Signer | None = None
    # If no record is accepted: why the closest match was rejected.
    nearest: str | None = None

    @property
    def approved(self) -> str | None:
        """The id of the approved change."""
        return self.record.change.id if self.record else None

    @property
    def approver(self) -> str | None:
        """The name of the approver or delegate who signed."""
        return self.signer.name if self.signer else None

    @property
    def is_by_approver(self) -> bool:
        return self.signer is not None and self.signer.role == Role.APPROVER

    @property
    def is_emergency(self) -> bool:
        return self.record is not None and self.record.statement.emergency and not self.is_by_approver


def find_approval(change: Change, folder: Path, needs: Sequence[Need] = (APPROVER_ONLY,)) -> Verdict:
    """Return the record that approves the change and its signer, or else why the closest match was rejected.

    `needs` must be those that the gate computed with `needs_of`. With the default, no delegate's signature is enough.
    """
    accepted, objections = [], []
    completed = {*followed_ids(folder), change.follows}
    for path in sorted(folder.glob("*.yaml")):
        if not _may_concern(change, path, completed):
            continue
        try:
            record = Record.read(path)
        except StackError as error:
            objections.append(Objection(Reason.UNREADABLE, str(error)))
            continue
        if _is_of_another_change(change, record, completed):
            continue
        objection = _mismatch(change, record, completed)
        signer = None if objection else record.signer(change.approvers)
        if objection := objection or signature_objection(record, signer, change.approvers, needs):
            objections.append(Objection(objection.reason, f"{path.name} {objection.message}"))
        else:
            accepted.append(Verdict(record, signer))
    if accepted:
        return next((verdict for verdict in accepted if verdict.is_by_approver), accepted[0])
    return Verdict(nearest=max(objections).message if objections else None)


def _mismatch(change: Change, record: Record, completed: Collection[str | None]) -> Objection | None:
    """Return the first reason why the record does not match this change, or None."""
    signed = record.change
    is_in_receipt = signed.id == change.follows
    if signed.stack != change.stack:
        return Objection(Reason.OTHER_STACK, f"is for the stack {signed.stack}")
    if signed.cluster != change.cluster:
        return Objection(Reason.OTHER_CLUSTER, f"is for the cluster {signed.cluster}")
    if is_in_receipt and not change.is_empty:
        return Objection(Reason.USED, "has been used already")
    if not is_in_receipt and (objection := _out_of_turn(signed, change.follows, completed)):
        return objection
    approvers = signed.approvers.once_changed() if is_in_receipt else signed.approvers
    if change.follows is None:
        # Without a receipt, the delegates in force depend on the cluster's state, which a partial `up` changes.
        approvers = approvers.model_copy(update={"delegates_before": change.approvers.delegates_before})
    unlisted = _unlisted_steps(change, record)
    lacks = f"does not list these steps, or lists them with other values:{as_list(unlisted)}"
    if (signed.desired, signed.version, approvers.plain()) != (
        change.desired,
        change.version,
        change.approvers.plain(),
    ):
        return Objection(Reason.OTHER_CONFIG, "was made for another config" + (f", and {lacks}" if unlisted else ""))
    if unlisted:
        return Objection(Reason.UNLISTED_STEPS, lacks)
    if misstated := list(_misstated(change, record)):
        return Objection(Reason.UNLISTED_STEPS, f"misstates these facts:{as_list(misstated)}")
    return None


def _out_of_turn(signed: Change, last: str | None, completed: Collection[str | None]) -> Objection | None:
    """Return why the signed change cannot directly follow the change `last`, or None if it can."""
    is_next = signed.follows == last
    if signed.id in completed:
        # A completed change appears to be next only if the receipt was deleted, or an older one was restored.
        message = "has been used already" if is_next else "was made before the last completed change"
        return Objection(Reason.USED if is_next else Reason.OUTDATED, message)
    if is_next:
        return None
    if last is None:
        return Objection(Reason.OUTDATED, f"follows the change {signed.follows}, and the cluster has no receipt")
    message = (
        f"was made before the last completed change, {last}, which has superseded it.\n"
        "    That happens when two branches are signed in parallel. Sign the merged config."
    )
    return Objection(Reason.SUPERSEDED, message)


def signature_objection(
    record: Record, signer: Signer | None, approvers: Approvers, needs: Sequence[Need]
) -> Objection | None:
    """Return the first reason why the signature is not enough for a change with these needs, or None."""
    if signer is None:
        who = "approver or delegate" if approvers.delegates_before else "approver"
        return Objection(Reason.NOT_SIGNED, f"is not signed by a current {who}, or was edited afterwards")
    if signer.role == Role.APPROVER:
        return None
    statement = record.statement
    signed = f"is signed by the delegate {signer.name} ({approvers.delegates_before[signer.name].rights})"
    if lacking := shortfall(signer.name, approvers, needs, emergency=statement.emergency):
        return Objection(Reason.BEYOND_SCOPES, f"{signed}, who {lacking}")
    if statement.emergency and not (statement.reason or "").strip():
        return Objection(Reason.BEYOND_SCOPES, f"{signed} as an emergency, with no reason")
    return None


def _may_concern(change: Change, path: Path, completed: Collection[str | None]) -> bool:
    """Return whether the file could be relevant to the change. Parsing years of records would be slow."""
    if change.desired.encode() in path.read_bytes():
        return True
    # A record for another config cannot approve this change. It is read only to explain why approval is missing.
    return not change.is_empty and (path.stem not in completed or path.stem == change.follows)


def _is_of_another_change(change: Change, record: Record, completed: Collection[str | None]) -> bool:
    """Return whether the record is clearly for an unrelated earlier change, so that mentioning it would not help."""
    signed = record.change
    if signed.follows == change.follows:
        return False
    if signed.id not in completed and _results(signed) & _results(change):
        # It was superseded and then merged. Its config differs now, but its own steps are still to be applied.
        return False
    # Restoring an edited field is a different change from the one that created the object, even with the same values.
    created = {entry.object for entry in signed.objects if entry.action == Action.CREATE}
    if any(entry.object in created and entry.action == Action.CHANGE for entry in change.objects):
        return True
    return signed.desired != change.desired or bool(_unlisted_steps(change, record))


def _results(change: Change) -> set[tuple[str, str, str]]:
    """Return the change's outcomes as (object, field path, action or digest of the new value), ignoring old values."""
    results = {(entry.object, "", str(entry.action)) for entry in change.objects if entry.action != Action.CHANGE}
    return results | {(entry.object, f.path, digest(f.new)) for entry in change.objects for f in entry.fields}


def _unlisted_steps(change: Change, record: Record) -> list[str]:
    """Return the steps of the change that the record does not list.

    The record may list more, which are already done.
    """
    listed = {entry.object for entry in record.change.objects}
    created = {entry.object for entry in change.objects if entry.action == Action.CREATE}
    replaced = {entry.object for entry in record.change.objects if entry.action == Action.REPLACE}
    unlisted = []
    for step in sorted(change.steps() - record.change.steps()):
        is_rewrite = not step.path and step.what == Action.CHANGE
        is_field_of_new_object = bool(step.path) and step.object in created
        # After a partial `up`, a listed change to an object may have shrunk to a write that changes no live value.
        if is_rewrite and step.object in listed:
            continue
        # If a replacement was interrupted after the deletion, what remains is a creation.
        if step.object in created and step.object in replaced:
            continue
        # Format 1 did not list all such steps. They follow from the declarations alone, which its signature covers.
        if record.statement.format == 1 and (is_rewrite or is_field_of_new_object):
            continue
        unlisted.append(f"{step.object} {step.path or step.what}")
    return unlisted


def _misstated(change: Change, record: Record) -> Iterator[str]:
    """Yield each fact about the change, other than its steps, that the record misrepresented to the signer."""
    signed = record.change
    if change.installed not in (None, signed.installed, signed.version):
        yield f"Knative {change.installed} is installed"
    listed: dict[str, list[ObjectSummary]] = {}
    for entry in checked(signed).objects:
        listed.setdefault(entry.object, []).append(entry)
    for entry in change.objects:
        shown = listed.get(entry.object, [])
        if not entry.upstream and any(other.upstream for other in shown):
            yield f"{entry.object} is not one of the release's objects"
        is_shown_to_stay = any(other.action not in (Action.CREATE, Action.DELETE) for other in shown)
        if entry.action == Action.CHANGE and entry.fields and not is_shown_to_stay:
            yield f"{entry.object} exists, and is changed"
        if entry.loses_data and not any(other.loses_data for other in shown):
            yield f"{entry.object} loses its data"
    # Format 1 counted an object as unchanged if it was written with no change to a value.
    if record.statement.format > 1 and signed.unchanged > change.unchanged:
        yield f"only {change.unchanged} objects are unchanged"
