"""`knative-stack verify`: combine the gate's report, the readiness of each object and the probe into one result."""

import sys
import time
from dataclasses import dataclass
from typing import Any

import click

from knative_stack.approval.history import Outcome, read_history
from knative_stack.approval.records import records_folder
from knative_stack.changes import Action
from knative_stack.checks import Facts, Finding, Level
from knative_stack.checks.install.health import health_problems
from knative_stack.cli.diff import wants_colour
from knative_stack.cli.shared import (
    Failure,
    all_option,
    describe,
    for_every_stack,
    open_stack,
    open_store,
    say_json,
    stack_option,
)
from knative_stack.cluster.diagnosis import diagnose
from knative_stack.cluster.failures import failures
from knative_stack.cluster.probe import ProbeResult
from knative_stack.cluster.probe import probe as send_probe
from knative_stack.cluster.readiness import unready
from knative_stack.cluster.secrecy import Censor
from knative_stack.cluster.waits import is_temporary
from knative_stack.config import Stack
from knative_stack.errors import StackError, count, printable, some
from knative_stack.gate import Plan, review
from knative_stack.knative.serving.kinds import NO_REASON_YET
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.ownership import last_writer
from knative_stack.releases import Store
from knative_stack.report import Report, as_text
from knative_stack.transforms.gateway import how_to_reach

VERIFIED, NOT_VERIFIED = 0, 1

# Pods are examined for at most this many unready objects. When more are down, they usually share one cause.
_DIAGNOSED = 10
_PAUSE = 1


@dataclass(frozen=True)
class Verification:
    report: Report
    # How many objects the stack declares.
    objects: int
    # A message for each object that is not ready, or is not running as declared.
    problems: list[str]
    # None if no probe was sent.
    probe: ProbeResult | None = None
    strict: bool = False

    @property
    def emergencies(self) -> list[Finding]:
        """The findings about an emergency change that no approver has countersigned."""
        return [finding for finding in self.report.findings if finding.check == "emergency"]

    @property
    def failing_warnings(self) -> list[Finding]:
        return self.report.having(Level.WARN) if self.strict else []

    @property
    def fails_as_unsupported(self) -> bool:
        return self.strict and any(finding.check == "support" for finding in self.report.findings)

    @property
    def probe_failures(self) -> list[str]:
        return self.probe.failures if self.probe else []

    @property
    def exit_code(self) -> int:
        """The report's exit code, raised to 1 if any other check has failed."""
        amiss = (
            self.problems
            or self.probe_failures
            or self.emergencies
            or self.failing_warnings
            or self.fails_as_unsupported
        )
        return max(self.report.exit_code, NOT_VERIFIED if amiss else VERIFIED)

    @property
    def progress(self) -> str:
        """One line that says what a `verify --wait` is still waiting for."""
        if waiting_for := [*self.problems, *self.probe_failures]:
            # A problem's second line, if it has one, is the cause that was found in the object's pods.
            first = ". ".join(line.rstrip(".") for line in waiting_for[0].split("\n")[:2])
            return first + (f" (and {len(waiting_for) - 1} more)" if waiting_for[1:] else "")
        return "the cluster differs from the stack file" if self.report.exit_code else self._conclusion()

    def as_text(self, *, colour: bool = False) -> str:
        lines = [f"  Not as declared: {problem}".replace("\n", "\n    ") for problem in self.problems]
        lines += [f"  Not served: {failure}" for failure in self.probe_failures]
        if self.probe and not self.probe.failures:
            lines.append(
                f"  The gateway answers the probe, and routes {count(len(self.probe.routed), 'declared host')}."
            )
        if self.probe and self.probe.remark:
            lines.append(f"  {self.probe.remark}")
        report = self.report
        if report.signed_change:
            lines.insert(
                0,
                f"  Change {report.signed_change}, which {report.approved_by} signed, has not been completed. "
                "The report above shows what remains of it.",
            )
            report = report.model_copy(update={"approved_by": None})
        return "\n".join([as_text(report, colour=colour), *map(printable, lines), self._conclusion()])

    def as_json(self) -> Obj:
        """Return the JSON of `diff`, with `verify`'s own exit code and results."""
        return self.report.as_json() | {
            "exitCode": self.exit_code,
            "verified": self.exit_code == VERIFIED,
            "problems": self.problems,
            "probe": {"routed": self.probe.routed, "failures": self.probe.failures} if self.probe else None,
        }

    def _conclusion(self) -> str:
        if self.exit_code == VERIFIED:
            return f"Verified: {count(self.objects, 'object')} are as declared, and ready."
        if self.emergencies:
            return "Not verified: an emergency change waits for an approver's signature."
        if self.failing_warnings:
            return "Not verified: there is a warning, and --strict allows none."
        if self.fails_as_unsupported:
            return "Not verified: support for this version of Knative has ended, which --strict does not allow."
        return "Not verified."


def _verify_once(stack: Stack, store: Store, *, probe: bool = False, strict: bool = False) -> Verification:
    """Check the cluster once, and return the result. The probe is sent if `probe` or `gateway.probe` is set."""
    plan = review(stack, store)
    facts = plan.facts
    problems = list(health_problems(facts, _unready(plan)))
    # A refusal may mean that this is the wrong cluster, so no probe is sent then.
    sends_probe = (probe or stack.config.gateway.probe) and not plan.report.having(Level.REFUSE)
    ingress = facts.desired.release.ingress
    if probe and not ingress.entrances:
        raise StackError(f"The probe cannot reach {ingress.title}. {how_to_reach(ingress)}")
    entrances = ingress.entrances if sends_probe else None
    result = send_probe(plan.client, facts.desired.objects, entrances) if entrances else None
    return Verification(plan.report, len(facts.desired.objects), problems, result, strict)


def verify_within(deadline: float, stack: Stack, store: Store, *, probe: bool, strict: bool) -> Verification:
    """Verify repeatedly until the stack passes, is refused, or `time.monotonic()` passes the deadline.

    Return the last result. Whenever the reason for waiting changes, it is printed to standard error.
    """
    shown = None
    while True:
        try:
            result = _verify_once(stack, store, probe=probe, strict=strict)
        except StackError as error:
            if not is_temporary(error) or time.monotonic() >= deadline:
                raise
            progress = str(error).partition("\n")[0]
        else:
            if result.exit_code != NOT_VERIFIED or time.monotonic() >= deadline:
                return result
            progress = result.progress
        if progress != shown:
            click.echo(printable(f"Waiting for {stack.name}: {progress}").encode(), err=True)
            shown = progress
        time.sleep(_PAUSE)


def _unready(plan: Plan) -> dict[ObjectRef, str]:
    """Return why each declared object is unready or has failed, with a diagnosis of its pods and its last change."""
    facts, client = plan.facts, plan.client
    live = {ref: facts.live.objects[ref] for ref in facts.desired.objects if ref in facts.live.objects}
    tls, censor = facts.stack.config.tls, Censor(client, facts.live.objects)
    problems = unready(client, live, live, https=bool(tls and tls.cluster_issuer))
    lines = {ref: [censor.status(problem.reason, live[ref])] for ref, problem in problems.items()}
    for ref in list(problems)[:_DIAGNOSED]:
        if causes := diagnose(client, live[ref], censor).causes:
            lines[ref] = [line for line in dict.fromkeys([*lines[ref], *causes]) if line != NO_REASON_YET]
        if ref not in facts.desired.release.objects:
            lines[ref] += _last_change(facts, ref)
    return dict(failures(client, live, censor)) | {ref: "\n".join(each) for ref, each in lines.items()}


def _last_change(facts: Facts, ref: ObjectRef) -> list[str]:
    """Return lines that name the object's last field manager and the last approval record that lists it."""
    writer = last_writer(facts.live.objects[ref])
    lines = [f"It was last written at {writer.time}, by {writer.name}."] if writer else []
    label, target = facts.stack.label, facts.changes.target(ref)
    for logged in reversed(read_history(records_folder(facts.stack.folder, label), label, facts.live).entries):
        entry = next((each for each in logged.record.change.objects if each.object == target), None)
        if entry and logged.outcome in (Outcome.COMPLETED, Outcome.FAILED):
            what = some(field.path for field in entry.fields) if entry.action == Action.CHANGE else entry.action
            return [*lines, f"The last change to it is {logged.record.change.id}: {what or 'written again'}."]
    return lines


@click.command()
@stack_option
@click.option(
    "--wait",
    type=click.IntRange(0),
    default=0,
    metavar="SECONDS",
    help="Retry for up to this long, until the verification passes.",
)
@click.option(
    "--probe", is_flag=True, help="Probe the gateway for each declared Service and domain, as `gateway.probe` does."
)
@click.option(
    "--strict",
    is_flag=True,
    help="Fail on any warning, and on a version whose support has ended.",
)
@all_option
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="Default: text.")
def verify(name: str | None, wait: int, probe: bool, strict: bool, every: bool, form: str) -> None:
    """Check that nothing differs, that everything is ready, and that what runs is what is declared."""
    deadline = time.monotonic() + wait

    def one(stack: str | None) -> Verification:
        return verify_within(deadline, open_stack(stack), open_store(), probe=probe, strict=strict)

    results: list[Verification | Failure]
    try:
        results = for_every_stack(name, one) if every else [one(name)]
    except (StackError, OSError) as error:
        if every or form == "text":
            raise
        results = [Failure(name, describe(error))]
    if form == "json":
        say_json(list(map(_as_json, results)), every=every)
    else:
        click.echo("\n\n".join(map(_as_text, results)).encode())
    sys.exit(max(result.exit_code for result in results))


def _as_text(result: Verification | Failure) -> str:
    if isinstance(result, Failure):
        return f"{result.shown('not compared')}\nNot verified."
    return result.as_text(colour=wants_colour())


def _as_json(result: Verification | Failure) -> dict[str, Any]:
    return result.as_json() | ({"verified": False} if isinstance(result, Failure) else {})
