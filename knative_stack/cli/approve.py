"""`knative-stack approve`."""

from dataclasses import dataclass
from pathlib import Path

import click

from knative_stack.approval.folder import sound_record
from knative_stack.approval.lost_receipt import last_change_in_state
from knative_stack.approval.records import Record, UnknownKeyError, record_path, records_folder
from knative_stack.approval.rights import shortfall, who_can_sign
from knative_stack.approval.scopes import APPROVER_ONLY
from knative_stack.checks.findings import Level
from knative_stack.cli.diff import full_option, review_stack, show_report
from knative_stack.cli.shared import FILE, open_stack, say, stack_option
from knative_stack.errors import StackError, found
from knative_stack.gate import Plan
from knative_stack.report import report_of_record


@dataclass(frozen=True)
class _Request:
    """The options that say how to sign."""

    key: Path
    reason: str | None
    emergency: bool
    yes: bool
    full: bool

    def confirm(self, question: str) -> None:
        if not self.yes:
            click.confirm(question, abort=True)


@click.command()
@stack_option
@click.option(
    "--key",
    required=True,
    type=FILE,
    help="An SSH private key, a hardware key's handle, or the .pub of a key in your agent.",
)
@click.option(
    "--record",
    "saved",
    type=FILE,
    help="Sign this file from `diff --save`, or countersign this emergency's record, without reading the cluster.",
)
@click.option("--reason", metavar="TEXT", help="Why the change is made. It is signed, and `log` shows it.")
@click.option(
    "--emergency",
    is_flag=True,
    help="As a delegate with the scope `emergency`, sign a change outside your other scopes. Needs --reason.",
)
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
@full_option
def approve(
    name: str | None, key: Path, saved: Path | None, reason: str | None, emergency: bool, yes: bool, full: bool
) -> None:
    """Show the change, and sign it into changes/STACK/ID.yaml. With nothing to change, countersign an emergency."""
    if not key.exists():
        raise click.BadParameter(f"the file {found(str(key))} does not exist.", param_hint="--key")
    reason = (reason or "").strip() or None
    if emergency and not reason:
        raise click.UsageError('--emergency needs a reason, such as --reason "checkout is down".')
    request = _Request(key, reason, emergency, yes, full)
    if saved:
        _approve_saved(saved, name, request)
    else:
        _approve_live(name, request)


def _approve_saved(saved: Path, name: str | None, request: _Request) -> None:
    record = Record.read(saved)
    if name and (label := open_stack(name).label) != record.change.stack:
        raise StackError(f"{saved} is for the stack {record.change.stack}, not {label}. Nothing was signed.")
    # The project may have an emergency record of this change that was signed after this file was saved.
    for candidate in (record, None if request.emergency else _record_in_project(record)):
        if candidate and candidate.is_emergency(record.change.approvers):
            _countersign(candidate, request)
            return
    report = report_of_record(record)
    show_report(report, full=request.full)
    if record.change.is_empty:
        say("There is nothing to approve.")
    else:
        # Sign the report that was shown, not the file. This also upgrades a file of format 1, which `up` checks less.
        _sign(report.record(), request)


def _approve_live(name: str | None, request: _Request) -> None:
    plan = review_stack(name)
    findings = [finding for finding in plan.report.findings if finding.level != Level.BLOCK]
    report = plan.report.model_copy(update={"findings": findings})
    show_report(report, full=request.full)
    decision, record = plan.decision, report.record()
    unanswered = [emergency.record for emergency in decision.emergencies]
    is_under_way = decision.verdict.is_emergency and not report.change.is_empty
    if decision.verdict.record and is_under_way and not request.emergency:
        # The emergency's `up` has not completed. A new signature would overwrite its record, so countersign instead.
        _countersign(decision.verdict.record, request)
    elif report.change.follows is None and not report.change.is_empty:
        _sign_first_change(record, plan, request)
    elif not report.change.is_empty:
        _sign(record, request)
    elif not unanswered:
        say("There is nothing to approve.")
    elif None in unanswered:
        say("With no record to countersign, an approver signs the cluster as it is now.")
        _sign(record, request, approver_only=True)
    else:
        for emergency in filter(None, unanswered):
            _countersign(emergency, request)


def _sign_first_change(record: Record, plan: Plan, request: _Request) -> None:
    """Sign a change for a cluster that has no receipt.

    If the cluster replaces a lost one, the record references the lost cluster's last change, for `log`.
    """
    change, rebuild = record.change, plan.decision.rebuild
    folder = records_folder(Path(), change.stack)
    if folder.is_dir() and (last := last_change_in_state(plan.facts.stack)):
        earlier = sound_record(record_path(folder, last))
        if not earlier or earlier.change.cluster != change.cluster:
            record = record.continuing(last)
    try:
        _sign(record, request)
    except UnknownKeyError as error:
        if not (rebuild and rebuild.obstacle):
            raise
        raise StackError(
            f"{error}\n  The cluster has no receipt, and no delegate may rebuild it, because {rebuild.obstacle}."
        ) from None


def _sign(record: Record, request: _Request, *, approver_only: bool = False) -> None:
    change, approvers = record.change, record.change.approvers
    if not approvers.in_force or approvers.after == {}:
        lacking = "approval.required: true" if approvers.after is None else "a key under approval.approvers"
        raise StackError(f"Nobody can sign for this stack until it has {lacking}. See docs/approval.md.")
    request.confirm(f"Sign change {change.id} for the cluster {change.cluster}?")
    signed = record.signed_with(request.key, request.reason, emergency=request.emergency)
    needs = [APPROVER_ONLY] if approver_only else record.statement.needs
    name = signed.delegate
    if name and (missing := shortfall(name, approvers, needs, emergency=request.emergency)):
        raise StackError(
            f"Change {change.id} was not signed. The delegate {name} ({approvers.delegates_before[name].rights}) "
            f"{missing}\n  {who_can_sign(approvers, needs)}"
        )
    earlier = _record_in_project(record) if signed.delegate else None
    if earlier and (approver := earlier.signed_by(approvers.in_force)):
        say(f"The approver {approver} has signed this change already, in {_path_of(earlier)}. Next: pulumi up.")
        return
    path = _write(signed)
    signer = signed.approver or signed.delegate
    say(f"Signed by {signer} into {path}. Run pulumi up, and commit that file to keep the history.")
    if signed.delegate and request.emergency:
        say("This is an emergency: `knative-stack verify` fails until an approver countersigns it.")


def _countersign(record: Record, request: _Request) -> None:
    statement, signer = record.statement, record.signer(record.change.approvers)
    say(f"{signer and signer.name} signed this as an emergency at {statement.signed_at}: {found(statement.reason)}")
    show_report(report_of_record(record), full=request.full)
    request.confirm(f"Countersign change {record.change.id} for the cluster {record.change.cluster}?")
    signed = record.countersigned_with(request.key, request.reason)
    say(f"Countersigned by {signed.countersigner(record.change.approvers)} in {_write(signed)}. Commit it.")


def _write(record: Record) -> Path:
    """Write the record into its stack's folder of records, and return its path."""
    path = _path_of(record)
    record.write(path)
    return path


def _record_in_project(record: Record) -> Record | None:
    """Return the project's existing record of the same change, or None if it is missing or damaged."""
    stored = sound_record(_path_of(record))
    return stored if stored and stored.change.id == record.change.id else None


def _path_of(record: Record) -> Path:
    return record_path(records_folder(Path(), record.change.stack), record.change.id)
