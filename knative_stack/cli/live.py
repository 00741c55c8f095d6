"""The commands that read a cluster."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import click

from knative_stack.cli.shared import FILE, describe, open_stack, open_store, say, stack_names, stack_option
from knative_stack.errors import StackError, count

if TYPE_CHECKING:
    from knative_stack.gate import Plan
    from knative_stack.report import Report

_SIDE_BY_SIDE = 4

_full_option = click.option(
    "--full", is_flag=True, help="Show every object and field, also of an install or an upgrade."
)


def _review(name: str | None) -> "Plan":
    from knative_stack.gate import review

    return review(open_stack(name), open_store())


@click.command()
@stack_option
@click.option(
    "--format", "form", type=click.Choice(["text", "markdown", "json"]), default="text", help="Default: text."
)
@click.option("--save", type=FILE, help="Write the change to this file, for `approve --record`.")
@click.option("--all", "every", is_flag=True, help="Every stack of the project, side by side.")
@_full_option
def diff(name: str | None, form: str, save: Path | None, every: bool, full: bool) -> None:
    """Show what `pulumi up` would change on the cluster, and whether the gate would let it."""
    if every and (name or save):
        raise click.UsageError("--all takes neither -s nor --save.")
    results = _review_all() if every else {"": _review(name).report}
    if form == "json":
        plain = [
            {"stack": stack, "exitCode": 2, "error": r} if isinstance(r, str) else r.as_json()
            for stack, r in results.items()
        ]
        click.echo(json.dumps(plain if every else plain[0], indent=2))
    else:
        say("\n\n".join(_shown(stack, result, form, full) for stack, result in results.items()))
    code = max(2 if isinstance(result, str) else result.exit_code for result in results.values())
    if save and not isinstance(report := results[""], str):
        report.record().write(save)
    sys.exit(code)


def _review_all() -> dict[str, "Report | str"]:
    """A stack that fails gives its error, and stops no other."""
    import knative_stack.gate  # noqa: F401  Before the threads, which would race to import it.

    def one(name: str) -> "Report | str":
        try:
            return _review(name).report
        except (StackError, OSError) as error:
            return describe(error)

    with ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
        return dict(zip(names := stack_names(), pool.map(one, names), strict=True))


def _shown(stack: str, result: "Report | str", form: str, full: bool) -> str:
    from knative_stack.report import as_markdown, as_text
    from knative_stack.report.markdown import fenced

    if not isinstance(result, str):
        return (as_markdown if form == "markdown" else as_text)(result, full=full)
    text = f"{stack} · not compared\n  {result}"
    return "\n".join(fenced(text)) if form == "markdown" else text


@click.command()
@stack_option
@click.option(
    "--wait", type=click.IntRange(0), default=0, metavar="SECONDS", help="Try again for this long until it passes."
)
def verify(name: str | None, wait: int) -> None:
    """Check that nothing differs, that everything is ready, and that what runs is what is declared."""
    from knative_stack.checks.health import health_problems
    from knative_stack.report import as_text

    deadline = time.monotonic() + wait
    while True:
        plan = _review(name)
        problems = list(health_problems(plan.facts))
        code = max(plan.report.exit_code, bool(problems))
        if code != 1 or time.monotonic() >= deadline:
            break
        time.sleep(1)
    say(as_text(plan.report))
    for problem in problems:
        say(f"  Not as declared: {problem}")
    verified = f"Verified: {count(len(plan.facts.desired.objects), 'object')} are as declared, and ready."
    say("Not verified." if code else verified)
    sys.exit(code)


@click.command()
@click.option("--context", required=True, metavar="NAME", help="The kubeconfig context of the cluster.")
def capture(context: str) -> None:
    """Print the stack config that describes a live install. What it cannot express is listed in comments."""
    from knative_stack.capture import capture
    from knative_stack.cluster.client import Client

    click.echo(capture(Client(context), open_store(), Path.cwd()).encode(), nl=False)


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
@_full_option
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
        report = _review(name).report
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
