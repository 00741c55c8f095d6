"""Decide whether a delegate may rebuild the stack on a new cluster, which has no receipt that lists the delegates.

The approval records are used instead of the receipt. Records that were removed from git count too, so that reverting a
commit cannot reinstate a delegate whom an approver has removed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from knative_stack.approval.chain import in_order
from knative_stack.approval.commits import removed_records
from knative_stack.approval.folder import read_records
from knative_stack.approval.records import Record
from knative_stack.approval.scopes import REBUILD, Need, is_rebuild
from knative_stack.changes.summary import Approvers
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config.approval import Scope
from knative_stack.desired import Desired
from knative_stack.kinds import not_ready
from knative_stack.kube.bookkeeping import STACK_LABEL
from knative_stack.kube.objects import NAMESPACE, labels

_RECEIPT_IS_GONE = "a new receipt is written on a cluster that already runs the stack"


@dataclass(frozen=True)
class Rebuild:
    # Why no delegate may sign the rebuild, as a clause to follow "because". None if those with `emergency` may.
    obstacle: str | None = None
    # Whether every object of an earlier rebuild exists and is ready. That rebuild's record then approves only writing
    # the receipt. No delegate may sign a new one, since the rebuild may have completed and its receipt been deleted.
    is_up: bool = False
    # The ids of the emergencies that were signed after an approver last signed a change.
    emergencies: list[str] = field(default_factory=list)

    @property
    def needs(self) -> list[Need]:
        """The needs that a new signature must meet."""
        return [Need(step=_RECEIPT_IS_GONE)] if self.is_up else [REBUILD]


def rebuild_of(stack: str, approvers: Approvers, desired: Desired, live: Snapshot, folder: Path) -> Rebuild | None:
    """Return whether and how a delegate may sign a rebuild.

    Return None if the cluster has a receipt, or if no delegate may declare an emergency.
    """
    if live.receipt or not any(Scope.EMERGENCY in delegate.may for delegate in approvers.delegates_after.values()):
        return None
    by_id = removed_records(folder, stack) | read_records(folder, stack)[0]
    records = [by_id[change_id] for change_id in in_order(by_id)]
    here = [record for record in records if record.change.cluster == live.uid]
    if any(record.change.follows for record in here):
        return Rebuild("changes have been completed on this cluster, and its receipt has been deleted")
    if len(here) == len(records):
        return Rebuild("no approval record shows that the stack has run on another cluster")
    last = next(_signed_by_approvers(records), None)
    if last is None or not _is_vouched_for(records, approvers):
        return Rebuild("the last record that an approver signed is missing, or its signer was never appointed")
    signed = last.change.approvers
    if (signed.after, signed.delegates_after) != (approvers.after, approvers.delegates_after):
        return Rebuild(f"the approval settings differ from those that an approver last signed, in {last.change.id}")

    in_force = approvers.model_copy(update={"delegates_before": approvers.delegates_after})
    attempts = [record for record in here if record.signer(in_force)]
    is_resumed = bool(attempts) and all(is_rebuild(record.change) for record in attempts)
    # The namespace does not count as an install, because people create it beforehand to hold a pull secret.
    installed = [live.objects[ref] for ref in desired.release.objects if ref in live.objects and ref.type != NAMESPACE]
    if not all(is_resumed and STACK_LABEL in labels(obj) for obj in installed):
        return Rebuild("Knative is installed on this cluster already")
    # Records of different clusters are ordered by their signers' clocks. Include every attempt on this cluster, so that
    # a wrong clock cannot hide an emergency.
    later = {record.change.id: record for record in [*records[records.index(last) + 1 :], *attempts]}
    return Rebuild(
        is_up=any(_is_up(record, live) for record in attempts),
        emergencies=[change_id for change_id, record in later.items() if record.is_emergency(in_force)],
    )


def _signed_by_approvers(records: Sequence[Record]) -> Iterator[Record]:
    """Yield the records that are signed by an approver whom the record itself lists, newest first."""
    return (record for record in reversed(records) if record.signed_by(record.change.approvers.in_force or {}))


def _is_vouched_for(records: Sequence[Record], approvers: Approvers) -> bool:
    """Return whether the last approver to sign is in the stack file, or was appointed by the previous signer.

    A valid signature is not enough: a record lists its own approvers, so anyone can write one that verifies.
    """
    later = None
    for record in _signed_by_approvers(records):
        if later and not later.signed_by(record.change.approvers.after or {}):
            return False
        if record.signed_by(approvers.after or {}):
            break
        later = record
    return True


def _is_up(record: Record, live: Snapshot) -> bool:
    """Return whether every object that the record lists has the stack label and is ready."""
    ready = [ref for ref, obj in live.objects.items() if STACK_LABEL in labels(obj) and not not_ready(obj)]
    names = {name for ref in ready for name in (str(ref), ref.qualified)}
    return all(entry.object in names for entry in record.change.objects)
