"""Build a report from the gate's results, or from a saved approval record."""

import shlex
from collections.abc import Iterator

from knative_stack.approval.checked import checked
from knative_stack.approval.decision import Decision
from knative_stack.approval.emergencies import UNRECORDED, Emergency
from knative_stack.approval.records import Record
from knative_stack.approval.rights import who_can_sign
from knative_stack.approval.verdict import Verdict
from knative_stack.checks import Facts, Finding, Level
from knative_stack.checks.findings import note, warn
from knative_stack.errors import found
from knative_stack.forecast.impact import impact_of
from knative_stack.report.model import Report
from knative_stack.report.saved_impact import impact_of_saved

# If one of these checks refuses, the objects are not a reliable basis for the impact, so the report has none.
_DISQUALIFYING_CHECKS = ("cluster", "owners", "objects")
_UNCHECKED = "(not checked) "


def report_of(facts: Facts, findings: list[Finding], decision: Decision) -> Report:
    """Return the report, given what the checks found and what was decided about approval."""
    change, verdict = decision.change, decision.verdict
    refusals = [finding for finding in findings if finding.level == Level.REFUSE]
    stack = facts.stack.name
    findings = findings + [_emergency_warning(emergency, stack) for emergency in decision.emergencies]
    if not refusals:
        findings += [
            Finding(level=Level.BLOCK, message=text, check="approval") for text in _why_blocked(decision, stack)
        ]
    if change.is_empty:
        return Report(change=change, findings=findings)
    is_disqualified = any(refusal.check in _DISQUALIFYING_CHECKS for refusal in refusals)
    return Report(
        change=change,
        findings=findings,
        approved_by=verdict.approver,
        impact=None if is_disqualified else impact_of(facts, change),
        signed_as=_signed_as(verdict),
        signed_change=None if verdict.approved == change.id else verdict.approved,
        needs=decision.needs,
    )


def report_of_record(record: Record) -> Report:
    """Return the report of a saved change. Whatever `up` does not verify is labelled as unchecked, or left out."""
    statement, change = record.statement, checked(record.change)
    # The name of a `manifests` entry is not verified, but is safe to keep: it is only used to group objects.
    pairs = zip(change.objects, record.change.objects, strict=True)
    grouped = [each.model_copy(update={"entry": saved.entry}) for each, saved in pairs]
    change = change.model_copy(update={"objects": grouped})
    findings = [*map(warn, map(_as_unchecked, statement.warnings)), *map(note, map(_as_unchecked, statement.notes))]
    if change.is_empty:
        return Report(change=change, findings=findings, needs=statement.needs)
    impact, remarks = impact_of_saved(statement)
    return Report(change=change, findings=[*remarks, *findings], impact=impact, needs=statement.needs)


def _as_unchecked(text: str) -> str:
    """Prefix every line, so that none can be mistaken for a line that the report has checked."""
    return "\n".join(_UNCHECKED + line.removeprefix(_UNCHECKED) for line in text.split("\n"))


def _approve_command(stack: str) -> str:
    return f"knative-stack approve -s {shlex.quote(stack)} --key FILE"


def _why_blocked(decision: Decision, stack: str) -> Iterator[str]:
    """Yield why `up` must wait for a signature, if it must."""
    change, verdict = decision.change, decision.verdict
    if change.approvers.after == {}:
        yield (
            "Approval is required, and there is no approver.\n"
            "  Add a .pub file's line under knative-stack:approval:\n"
            "    approvers: {founder: ssh-ed25519 AAAA…}\n"
            f"  Then sign the change: {_approve_command(stack)}"
        )
    elif change.approvers.in_force is not None and not change.is_empty and not verdict.approved:
        message = f"Not approved. Next: {_approve_command(stack)}"
        if change.approvers.delegates_before:
            message += f"\n  {who_can_sign(change.approvers, decision.needs)}"
        if verdict.nearest:
            message += f"\n  The nearest record: {verdict.nearest}"
        yield message


def _emergency_warning(emergency: Emergency, stack: str) -> Finding:
    if record := emergency.record:
        what = f"Change {emergency.id} was signed as an emergency, for the reason {found(record.statement.reason)}"
    elif emergency.id == UNRECORDED:
        what = "An `up` has failed and its approval record is missing, so it may have been an emergency"
    else:
        what = f"Change {emergency.id} was an emergency, and its record is missing or has been edited"
    return warn(
        f"{what}. No approver has countersigned it, so `verify` fails.\n"
        f"  Next, for an approver: {_approve_command(stack)}"
    ).model_copy(update={"check": "emergency"})


def _signed_as(verdict: Verdict) -> str | None:
    if not verdict.approved or verdict.is_by_approver:
        return None
    return "emergency" if verdict.is_emergency else "delegate"
