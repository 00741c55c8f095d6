"""The gate's whole dealing with approval: the change to sign, who signed it, and what the receipt must remember."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from knative_stack.approval.records import Record, record_path, records_folder
from knative_stack.approval.scopes import GATE_SETTINGS, Need, baseline_of, needs_of
from knative_stack.approval.verdict import Verdict, judge
from knative_stack.changes import ChangeSet
from knative_stack.changes.summary import Approvers, Change, FieldChange, summarise
from knative_stack.cluster.baseline import Baseline
from knative_stack.cluster.ledger import Delegation, Receipt
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import Stack
from knative_stack.config.approval import ApprovalConfig
from knative_stack.desired import Desired
from knative_stack.errors import StackError
from knative_stack.kube.knative import CONTROLLER, version_of
from knative_stack.kube.objects import KNATIVE_SERVICE
from knative_stack.releases import Release


@dataclass(frozen=True)
class Emergency:
    """A change that a delegate signed as an emergency, and that no approver has answered."""

    id: str
    # None if the project does not have it, or has it with a signature that does not hold.
    record: Record | None


@dataclass(frozen=True)
class Decision:
    change: Change
    # Empty unless delegates are in force.
    needs: list[Need]
    verdict: Verdict
    emergencies: list[Emergency]
    # For the next receipt.
    delegation: Delegation | None

    @property
    def completed_id(self) -> str:
        """The change that the next receipt names. With nothing to change, that is the one that it names now."""
        if self.verdict.approved:
            return self.verdict.approved
        return self.change.follows if self.change.follows and self.change.is_empty else self.change.id


def decide(
    stack: Stack, desired: Desired, live: Snapshot, changes: ChangeSet, earlier: Sequence[Release] = ()
) -> Decision:
    """Return the decision on these changes. It reads the stack's records, and nothing else."""
    last = live.receipt.delegation if live.receipt else None
    approvers = _approvers(stack.config.approval, live.receipt)
    baseline = baseline_of(stack.config, desired) if last or approvers.delegates_after else None
    change = Change(
        stack=stack.label,
        cluster=live.uid,
        follows=live.receipt.change if live.receipt else None,
        desired=desired.digest,
        version=desired.release.version,
        installed=version_of(live.objects.get(CONTROLLER)),
        approvers=approvers,
        objects=summarise(changes, desired, live.objects, earlier),
        unchanged=len(desired.objects.keys() - changes.objects.keys()),
    )
    needs: list[Need] = []
    if last and baseline:
        change = _with_config_changes(change, last.baseline, baseline)
        services = {ref for ref in (*live.services, *desired.objects) if ref.type == KNATIVE_SERVICE}
        needs = needs_of(change, changes, last.baseline, baseline, services)

    folder = records_folder(stack.folder, stack.label)
    verdict = Verdict() if approvers.in_force is None else judge(change, folder, needs)
    recorded = last.emergencies if last else []
    emergencies = _unanswered(recorded, change, verdict, folder)
    delegation = None
    if approvers.delegates_after and baseline:
        remembered = _emergencies_to_remember(recorded, emergencies, change, verdict)
        delegation = Delegation(delegates=approvers.delegates_after, baseline=baseline, emergencies=remembered)
    return Decision(change, needs, verdict, emergencies, delegation)


def _approvers(config: ApprovalConfig, receipt: Receipt | None) -> Approvers:
    return Approvers(
        before=receipt.approvers if receipt else None,
        after=config.approvers if config.required else None,
        delegates_before=receipt.delegation.delegates if receipt and receipt.delegation else {},
        delegates_after=config.delegates if config.required else {},
    )


def _with_config_changes(change: Change, last: Baseline, now: Baseline) -> Change:
    """Return the change with how its config differs from the last completed change's."""
    settings = [
        FieldChange(path=name, old=last.settings.get(name), new=now.settings.get(name))
        for name in GATE_SETTINGS
        if last.settings.get(name) != now.settings.get(name)
    ]
    redeclared = last.rest != now.rest or last.services != now.services
    return change.model_copy(update={"settings": settings, "redeclared": redeclared})


def _unanswered(recorded: list[str], change: Change, verdict: Verdict, folder: Path) -> list[Emergency]:
    """Return the emergencies that still await an approver. `recorded` are those that the receipt lists."""
    if verdict.is_by_approver and change.is_empty:
        return []  # An approver has since signed the cluster as it is.
    records = {change_id: _signed_record(folder, change_id, change.approvers) for change_id in recorded}
    if verdict.is_emergency and verdict.record:
        # Its `up` may have failed half-way, before the receipt could tell of it.
        records[verdict.record.change.id] = verdict.record
    return [
        Emergency(change_id, record)
        for change_id, record in records.items()
        if not (record and record.countersigner(change.approvers))
    ]


def _emergencies_to_remember(
    recorded: list[str], unanswered: list[Emergency], change: Change, verdict: Verdict
) -> list[str]:
    """Return the next receipt's list of emergencies."""
    if verdict.is_by_approver:
        return []
    if verdict.approved in (None, change.follows):
        return recorded  # The receipt stays as it is, so that the next preview is empty.
    return [emergency.id for emergency in unanswered]


def _signed_record(folder: Path, change_id: str, approvers: Approvers) -> Record | None:
    try:
        record = Record.read(record_path(folder, change_id))
    except StackError:
        return None
    return record if record.change.id == change_id and record.is_emergency(approvers) else None
