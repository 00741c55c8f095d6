"""Reconstruct a stack's history from its approval records.

Each record references the change that it follows, so the completed changes form a chain. The receipt has the id of the
last one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from knative_stack.approval.chain import (
    follows_a_lost_receipt,
    in_order,
    moves_between_clusters,
    place_of,
    predecessor,
    with_removed,
)
from knative_stack.approval.commits import removed_records
from knative_stack.approval.failures import begun
from knative_stack.approval.folder import read_records
from knative_stack.approval.records import Record, Role, Signer
from knative_stack.approval.scopes import evident_needs
from knative_stack.approval.verdict import signature_objection
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.knative.serving.names import RECEIPT


class Outcome(StrEnum):
    COMPLETED = "completed"
    PENDING = "pending"
    # Its `up` applied part of the change, and did not complete.
    FAILED = "failed"
    # Superseded: another change was completed instead, and no part of this one was found on the cluster.
    SUPERSEDED = "overtaken"
    # Neither a later record nor the receipt shows what became of it.
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Logged:
    record: Record
    # None if the signature is missing or not valid.
    signer: Signer | None
    countersigner: str | None
    outcome: Outcome
    # For an emergency: the later completed change that an approver signed.
    answered_by: str | None = None
    # The change that was completed instead of this one.
    superseded_by: str | None = None
    # Why the scopes of the delegate who signed do not cover the change.
    objection: str | None = None
    # For the first change on a new cluster: the UID of the previous cluster.
    previous_cluster: str | None = None
    # For a lost cluster's last change: the id of the rebuild that installed the same config. That is the only evidence
    # that this change was completed.
    presumed_from: str | None = None
    # Whether a commit has removed the record, so that it was read from git's history.
    is_from_git: bool = False

    @property
    def is_emergency(self) -> bool:
        return self.record.statement.emergency and self.signer is not None and self.signer.role == Role.DELEGATE


@dataclass(frozen=True)
class History:
    stack: str
    # The oldest first.
    entries: list[Logged]
    # A message for each break in the chain, and for each file that is not a readable record of this stack.
    gaps: list[str]


def read_history(folder: Path, stack: str, cluster: Snapshot | None) -> History:
    """Return the stack's history from the records in the folder. `cluster` is None if the cluster was not read."""
    present, gaps = read_records(folder, stack)
    last = cluster.receipt.change if cluster and cluster.receipt else None
    records = with_removed(present, removed_records(folder, stack), last)
    order = in_order(records)
    signers = {change_id: records[change_id].signer(records[change_id].change.approvers) for change_id in order}
    # Anyone can write an unsigned record, so only signed ones count as evidence about other changes.
    signed = {change_id: records[change_id] for change_id in order if signers[change_id]}
    completed = {change_id for change_id in [last, *map(predecessor, signed.values())] if change_id}
    moves = moves_between_clusters(signed)
    presumed = _presumed_completed(moves, signed, completed)
    completed |= presumed.keys()
    answers = _answers(signed, signers, completed)
    winners = {place_of(records[change_id]): change_id for change_id in sorted(completed) if change_id in records}
    for change_id, record in signed.items():
        if change_id in completed and (left := records.get(record.statement.continues or "")):
            winners.setdefault((left.change.cluster, left.change.id, False), change_id)
    failed = {change_id for record in signed.values() for change_id in record.change.failed}
    # The first record of a renamed stack follows a record in the folder of the stack's former name.
    elsewhere = {path.stem for path in folder.parent.glob("*/*.yaml")} - records.keys()
    entries: list[Logged] = []
    for change_id in order:
        record = records[change_id]
        winner = None if change_id in completed else winners.get(place_of(record))
        entry = Logged(
            record,
            signers[change_id],
            record.countersigner(record.change.approvers),
            Outcome.COMPLETED if change_id in completed else _outcome(record, winner, failed, cluster),
            answered_by=answers.get(winner or change_id),
            superseded_by=winner,
            objection=_objection(record, signers[change_id], records),
            previous_cluster=moves[change_id].change.cluster if change_id in moves else None,
            presumed_from=presumed.get(change_id),
            is_from_git=change_id not in present,
        )
        if entry.signer is None or record.change.follows not in elsewhere:
            gaps += _gaps_before(entry, records, entries)
        entries.append(entry)
    if cluster:
        gaps += _gaps_at_the_end(records, cluster, completed, entries)
    return History(stack, entries, list(dict.fromkeys(gaps)))


def _presumed_completed(moves: dict[str, Record], signed: dict[str, Record], completed: set[str]) -> dict[str, str]:
    """Map a lost cluster's last change to the id of a completed rebuild that installed the same config.

    This is needed when the rebuild's record lacks `continues`, because its signer could not read the lost cluster's
    receipt from Pulumi's state.
    """
    return {
        left.change.id: change_id
        for change_id, left in moves.items()
        if change_id in completed
        and left.change.id not in completed
        and not signed[change_id].statement.continues
        and signed[change_id].change.desired == left.change.desired
    }


def _outcome(record: Record, winner: str | None, failed: set[str], cluster: Snapshot | None) -> Outcome:
    """Return the outcome of a change that is not known to be completed.

    `winner` is the change that was completed instead, if any. `failed` has the ids that later records list as failed.
    """
    change = record.change
    last = cluster.receipt.change if cluster and cluster.receipt else None
    is_next = cluster is not None and cluster.uid == change.cluster and change.follows == last
    if cluster and is_next and not winner:
        return Outcome.FAILED if change.id in failed or begun([record], cluster.objects) else Outcome.PENDING
    if winner:
        return Outcome.FAILED if change.id in failed else Outcome.SUPERSEDED
    # Either the cluster was not read, or a missing record or receipt breaks the chain after this change.
    return Outcome.UNKNOWN


def _objection(record: Record, signer: Signer | None, records: dict[str, Record]) -> str | None:
    """Return why the record's steps exceed the scopes of the delegate who signed it, or None."""
    if signer is None or signer.role != Role.DELEGATE:
        return None
    change, previous = record.change, records.get(record.change.follows or "")
    # The needs that the record states are not trusted, so they can only add to those derived from its steps.
    needs = [*evident_needs(change, previous.change if previous else None), *record.statement.needs]
    objection = signature_objection(record, signer, change.approvers, needs)
    return objection.message if objection else None


def _answers(signed: dict[str, Record], signers: dict[str, Signer | None], completed: set[str]) -> dict[str, str]:
    """Map each completed change to the first change that an approver signed, which is itself or a later one."""
    by_delegates = {change_id for change_id, who in signers.items() if who and who.role == Role.DELEGATE}
    answers: dict[str, str] = {}
    for change_id in (signed.keys() - by_delegates) & completed:
        answers[change_id] = change_id
        earlier = predecessor(signed[change_id])
        while earlier is not None and earlier in by_delegates and earlier not in answers:
            answers[earlier] = change_id
            earlier = predecessor(signed[earlier])
    return answers


def _gaps_before(entry: Logged, records: dict[str, Record], earlier: list[Logged]) -> Iterator[str]:
    change = entry.record.change
    if entry.objection and entry.outcome in (Outcome.COMPLETED, Outcome.FAILED):
        yield f"{change.id} was applied, although its record {entry.objection}"
    if entry.signer is None:
        yield f"{change.id} is not signed by an approver or delegate, or was edited afterwards."
    elif follows_a_lost_receipt(entry.record):
        yield (
            f"{change.id} has no previous change, although the stack was already on the cluster. "
            "The receipt had been deleted, or no `up` had ever been completed."
        )
    elif entry.previous_cluster:
        yield from _unappointed_signer(entry, earlier)
    elif change.follows in records:
        left = records[change.follows].change.approvers.once_changed()
        found = change.approvers
        if (found.before, found.delegates_before) != (left.before, left.delegates_before):
            yield (
                f"{change.id} was signed under approvers or delegates that differ from those in force after "
                f"{change.follows}."
            )
    elif change.follows and change.approvers.before is not None:
        yield _missing(change.follows, f"{change.id} follows")
    elif change.follows:
        yield from _turned_off_unsigned(earlier, change.cluster)


def _unappointed_signer(entry: Logged, earlier: list[Logged]) -> Iterator[str]:
    """Yield a gap if the signer of a new cluster's first change was not appointed on the previous cluster."""
    by_approvers = [
        each.record.change
        for each in earlier
        if each.signer
        and each.signer.role == Role.APPROVER
        and each.record.change.cluster != entry.record.change.cluster
    ]
    left = by_approvers[-1] if by_approvers else None
    if left and left.approvers.after is not None and not entry.record.signer(left.approvers.once_changed()):
        yield (
            f"{entry.record.change.id} was signed under approvers or delegates that differ from those in force "
            f"after {left.id}."
        )


def _gaps_at_the_end(
    records: dict[str, Record], cluster: Snapshot, completed: set[str], entries: list[Logged]
) -> Iterator[str]:
    if cluster.receipt is None:
        if any(change_id in completed and r.change.cluster == cluster.uid for change_id, r in records.items()):
            yield f"The cluster has no receipt, though changes were completed on it. {RECEIPT} has been deleted."
    elif cluster.receipt.change not in records and cluster.receipt.approvers is not None:
        yield _missing(cluster.receipt.change, "The cluster's last completed change is")
    elif cluster.receipt.approvers is None:
        yield from _turned_off_unsigned(entries, cluster.uid)


def _turned_off_unsigned(earlier: list[Logged], cluster: str) -> Iterator[str]:
    """Yield a gap if approval should still be required after these entries. Call it when approval is found to be off.

    Once a signed change has turned approval off, later changes have no records, and that is not a gap.
    """
    signed = [entry for entry in earlier if entry.signer and entry.record.change.cluster == cluster]
    if not signed:
        return
    last = signed[-1]
    was_required = last.record.change.approvers.before is not None or last.outcome == Outcome.COMPLETED
    # Any of the records that share the last position in the chain may be the one that was completed.
    rivals = [entry.record.change for entry in signed if place_of(entry.record) == place_of(last.record)]
    if was_required and all(change.approvers.after is not None for change in rivals):
        yield (
            f"Approval was turned off after {last.record.change.id}, but there is no signed record of that change. "
            "The receipt was deleted or edited, or that record was removed."
        )


def _missing(change_id: str, lead: str) -> str:
    return (
        f"{lead} {change_id}, which has no approval record in this clone. "
        "The record was never committed, or this clone lacks the commit.\n"
        f"  To look for it: git log --all -- '*/{change_id}.yaml'. In a shallow clone, run git fetch --unshallow first."
    )
