"""The gate's approval decision: which change needs a signature, who signed it, and what the next receipt stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from knative_stack.approval.emergencies import UNRECORDED, Emergency, may_hide_an_emergency, to_remember, unanswered
from knative_stack.approval.failures import begun
from knative_stack.approval.folder import followed_ids, records_after
from knative_stack.approval.rebuild import Rebuild, rebuild_of
from knative_stack.approval.records import records_folder
from knative_stack.approval.redeclaration import Redeclaration, baseline_of, needs_of, needs_of_removals, redeclaration
from knative_stack.approval.scopes import GATE_SETTINGS, REBUILD, Need, is_rebuild
from knative_stack.approval.verdict import Verdict, find_approval
from knative_stack.changes import ChangeSet
from knative_stack.changes.summary import Approvers, Change, FieldChange, summarise
from knative_stack.cluster.receipt import Delegation, Receipt
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import Stack
from knative_stack.config.approval import ApprovalConfig
from knative_stack.desired import Desired
from knative_stack.knative.model import version_of
from knative_stack.knative.serving.names import CONTROLLER
from knative_stack.releases import Release


@dataclass(frozen=True)
class Decision:
    change: Change
    # The scopes that a delegate needs for each part of the change. Empty unless delegates are in force.
    needs: list[Need]
    verdict: Verdict
    emergencies: list[Emergency]
    # The delegates, config baseline and open emergencies to store in the next receipt.
    delegation: Delegation | None
    # None if the cluster has a receipt, or if no delegate may declare an emergency.
    rebuild: Rebuild | None = None

    @property
    def completed_id(self) -> str:
        """The change id to store in the next receipt. If nothing changes, it is the id in the current receipt."""
        if self.verdict.approved:
            return self.verdict.approved
        return self.change.follows if self.change.follows and self.change.is_empty else self.change.id


def decide(
    stack: Stack, desired: Desired, live: Snapshot, changes: ChangeSet, earlier: Sequence[Release] = ()
) -> Decision:
    """Return the approval decision for these changes. This reads the stack's approval records, but not the cluster."""
    last = live.receipt.delegation if live.receipt else None
    approvers = _approvers(stack.config.approval, live.receipt)
    baseline = baseline_of(stack.config, desired) if last or approvers.delegates_after else None
    folder, follows = records_folder(stack.folder, stack.label), live.receipt.change if live.receipt else None
    rebuild = rebuild_of(stack.label, approvers, desired, live, folder)
    if rebuild and not rebuild.obstacle:
        approvers = approvers.model_copy(update={"delegates_before": approvers.delegates_after})
    uncompleted = list(records_after(folder, stack.label, live.uid, follows))
    change = Change(
        stack=stack.label,
        cluster=live.uid,
        follows=follows,
        desired=desired.digest,
        version=desired.release.version,
        installed=version_of(live.objects.get(CONTROLLER)),
        approvers=approvers,
        objects=summarise(changes, desired, live.objects, earlier),
        unchanged=len(desired.objects.keys() - changes.objects.keys()),
        failed=begun(uncompleted, live.objects),
    )
    needs: list[Need] = []
    known = list(last.emergencies) if last else []
    if last and baseline:
        config = redeclaration(last.baseline, baseline, desired, live.objects)
        change = _with_config_changes(change, config)
        needs = [*needs_of(change, config, desired, live, changes.target), *needs_of_removals(stack, changes)]
        # A failed `up` writes no receipt, so the receipt does not list an emergency that failed half-way.
        signed = [record.change.id for record in uncompleted if record.is_emergency(approvers)]
        known += signed or ([UNRECORDED] if may_hide_an_emergency(change, needs, config, desired, live, folder) else [])
        if change.is_empty:
            baseline = last.baseline  # Keep the receipt unchanged, so that the preview is empty.
    elif rebuild and not rebuild.obstacle:
        needs, known = rebuild.needs, rebuild.emergencies
    change = _with_unused_id(change, folder)

    # A rebuild can fail after it has written its last object. Its record then still approves writing the receipt.
    is_finishing = is_rebuild(change) and not change.objects
    verdict = (
        Verdict() if approvers.in_force is None else find_approval(change, folder, [REBUILD] if is_finishing else needs)
    )
    emergencies = unanswered(known, change, verdict, folder)
    delegation = None
    if approvers.delegates_after and baseline:
        remembered = to_remember(last.emergencies if last else [], emergencies, change, verdict)
        delegation = Delegation(delegates=approvers.delegates_after, baseline=baseline, emergencies=remembered)
    return Decision(change, needs, verdict, emergencies, delegation, rebuild)


def _approvers(config: ApprovalConfig, receipt: Receipt | None) -> Approvers:
    return Approvers(
        before=receipt.approvers if receipt else None,
        after=config.approvers if config.required else None,
        delegates_before=receipt.delegation.delegates if receipt and receipt.delegation else {},
        delegates_after=config.delegates if config.required else {},
    )


def _with_config_changes(change: Change, config: Redeclaration) -> Change:
    """Return the change, extended with how the config differs from that of the last completed change."""
    last, now = config.last, config.now
    settings = [
        FieldChange(path=name, old=last.settings.get(name), new=now.settings.get(name))
        for name in GATE_SETTINGS
        if last.settings.get(name) != now.settings.get(name)
    ]
    redeclared = last.rest != now.rest or last.services != now.services
    return change.model_copy(update={"settings": settings, "redeclared": redeclared})


def _with_unused_id(change: Change, folder: Path) -> Change:
    """Return the change with an id that no completed change has, so that its record overwrites no earlier one."""
    completed = followed_ids(folder)
    while change.id in completed:
        change = change.model_copy(update={"repeats": change.repeats + 1})
    return change
