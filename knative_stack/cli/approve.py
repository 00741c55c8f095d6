"""`knative-stack approve`."""

from pathlib import Path

import click

from knative_stack.cli.diff import full_option, review_stack
from knative_stack.cli.shared import FILE, open_stack, say, stack_option
from knative_stack.errors import StackError


@click.command()
@stack_option
@click.option(
    "--key",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An SSH private key, a hardware key's handle, or the .pub of a key in your agent.",
)
@click.option("--record", "saved", type=FILE, help="Sign this file from `diff --save`, without reading the cluster.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@full_option
def approve(name: str | None, key: Path, saved: Path | None, yes: bool, full: bool) -> None:
    """Show the change, and sign it into changes/STACK/ID.yaml."""
    from knative_stack.approval.records import Record, records_folder
    from knative_stack.checks.findings import Level, note
    from knative_stack.report import Report, as_text

    if saved:
        record = Record.read(saved)
        if name and (label := open_stack(name).label) != record.change.stack:
            raise StackError(f"{saved} is for the stack {record.change.stack}, not {label}. Nothing was signed.")
        report = Report(change=record.change, findings=[note(line) for line in record.notes])
    else:
        report = review_stack(name).report
        report = report.model_copy(update={"findings": [f for f in report.findings if f.level != Level.HOLD]})
    say(as_text(report, full=full))
    record, change = record if saved else report.record(), report.change
    if change.is_empty:
        return say("There is nothing to approve.")
    if not change.approvers.in_force or change.approvers.after == {}:
        lacking = "approval.required: true" if change.approvers.after is None else "a key under approval.approvers"
        raise StackError(f"Nobody can sign for this stack until it has {lacking}. See docs/gate.md.")
    if not yes:
        click.confirm(f"Sign change {change.id} for the cluster {change.cluster}?", abort=True)
    signed, path = record.signed_with(key), records_folder(Path(), change.stack) / f"{change.id}.yaml"
    signed.write(path)
    return say(f"Signed by {signed.approver} into {path}. Commit it, then run pulumi up.")
