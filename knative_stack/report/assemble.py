"""Put a report together, from the gate's results or from a saved record."""

import shlex
from collections.abc import Iterator

from knative_stack.approval.decision import Decision, Emergency
from knative_stack.approval.records import Record
from knative_stack.approval.scopes import beyond
from knative_stack.approval.verdict import Verdict
from knative_stack.checks import Facts, Finding, Level
from knative_stack.checks.findings import note, warn
from knative_stack.errors import found
from knative_stack.report.impact import impact_of, rough_impact
from knative_stack.report.model import Report

# After a refusal by one of these checks, the objects are not fit to say what the change would do.
_DISQUALIFYING_CHECKS = ("cluster", "owners", "objects")


def report_of(facts: Facts, findings: list[Finding], decision: Decision) -> Report:
    """Return the report, given what the checks found and what was decided about approval."""
    change, verdict = decision.change, decision.verdict
    refusals = [finding for finding in findings if finding.level == Level.REFUSE]
    command = f"knative-stack approve -s {shlex.quote(facts.stack.name)} --key FILE"
    findings = findings + [_emergency_warning(emergency, command) for emergency in decision.emergencies]
    if not refusals:
        findings += [Finding(level=Level.HOLD, message=text, check="approval") for text in _holds(decision, command)]
    if change.is_empty:
        return Report(change=change, findings=findings)
    is_disqualified = any(refusal.check in _DISQUALIFYING_CHECKS for refusal in refusals)
    return Report(
        change=change,
        findings=findings,
        approved_by=verdict.approver,
        impact=None if is_disqualified else impact_of(facts, change),
        signed_as=_signed_as(verdict),
        needs=decision.needs,
    )


def report_of_record(record: Record) -> Report:
    """Return the report as it was when the record was saved."""
    statement, change = record.statement, record.change
    return Report(
        change=change,
        findings=[*map(warn, statement.warnings), *map(note, statement.notes)],
        impact=None if change.is_empty else statement.impact or rough_impact(change),
        needs=statement.needs,
    )


def _holds(decision: Decision, command: str) -> Iterator[str]:
    """Yield why `up` must wait for a signature, if it must."""
    change, verdict = decision.change, decision.verdict
    if change.approvers.after == {}:
        yield (
            "Approval is required, and there is no approver. Add a .pub file's line under knative-stack:approval:\n"
            "    approvers: {founder: ssh-ed25519 AAAA…}"
        )
    elif change.approvers.in_force is not None and not change.is_empty and not verdict.approved:
        message = f"Not approved. Next: {command}"
        if delegates := change.approvers.delegates_before:
            able = [name for name, each in delegates.items() if not beyond(each, decision.needs, emergency=False)]
            message += f"\n  An approver can sign it, or: {', '.join(able)}." if able else "\n  It needs an approver."
        if verdict.nearest:
            message += f"\n  The nearest record: {verdict.nearest}"
        yield message


def _emergency_warning(emergency: Emergency, command: str) -> Finding:
    if record := emergency.record:
        what = f"was signed as an emergency, for the reason {found(record.statement.reason)}"
    else:
        what = "was an emergency, and its record is missing or has been edited"
    message = (
        f"Change {emergency.id} {what}. No approver has countersigned it, so `verify` fails.\n"
        f"  Next, for an approver: {command}"
    )
    return Finding(level=Level.WARN, message=message, check="emergency")


def _signed_as(verdict: Verdict) -> str | None:
    if not verdict.approved or verdict.is_by_approver:
        return None
    return "emergency" if verdict.is_emergency else "delegate"
