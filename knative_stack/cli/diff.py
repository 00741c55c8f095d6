"""`knative-stack diff`."""

import os
import sys
from pathlib import Path

import click

from knative_stack.checks import Level
from knative_stack.cli.shared import (
    FILE,
    Failure,
    all_option,
    for_every_stack,
    open_stack,
    open_store,
    say_json,
    stack_option,
)
from knative_stack.errors import count, printable
from knative_stack.gate import Plan, review
from knative_stack.report import Report, as_markdown, as_text
from knative_stack.report.markdown import LONGEST, fenced
from knative_stack.report.outline import headline

full_option = click.option(
    "--full", is_flag=True, help="Show every object and field, also of an install or an upgrade."
)


def review_stack(name: str | None) -> Plan:
    return review(open_stack(name), open_store())


def wants_colour() -> bool:
    """Return whether the output goes to a terminal, and the user has not turned colour off with NO_COLOR."""
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def show_report(report: Report, *, full: bool = False) -> None:
    """Print the report as text. `say` would escape the colour codes, and `as_text` already escapes untrusted text."""
    click.echo(as_text(report, full=full, colour=wants_colour()).encode())


@click.command()
@stack_option
@click.option(
    "--format", "form", type=click.Choice(["text", "markdown", "json"]), default="text", help="Default: text."
)
@click.option("--save", type=FILE, help="Write the change to this file, for `approve --record`.")
@all_option
@full_option
def diff(name: str | None, form: str, save: Path | None, every: bool, full: bool) -> None:
    """Show what `pulumi up` would change on the cluster, and whether the gate would let it."""
    if every and (name or save):
        raise click.UsageError("--all takes neither -s nor --save.")

    def report_on(stack: str | None) -> Report:
        return review_stack(stack).report

    results = for_every_stack(name, report_on) if every else [report_on(name)]
    if form == "json":
        say_json([result.as_json() for result in results], every=every)
    else:
        # With --all, the reports and their summary must fit together in one pull request comment.
        limit = LONGEST // (len(results) + 1) if every else LONGEST
        blocks = [_shown(result, form, full, limit) for result in results]
        if every:
            blocks.append(_as_block("\n".join(map(_in_one_line, results)), form))
        click.echo("\n\n".join(blocks).encode())
    if save and not isinstance(results[0], Failure):
        results[0].record().write(save)
    sys.exit(max(result.exit_code for result in results))


def _shown(result: Report | Failure, form: str, full: bool, limit: int) -> str:
    """Return one stack's report or error, safe to print."""
    if isinstance(result, Failure):
        return _as_block(result.shown("not compared"), form)
    if form == "markdown":
        return as_markdown(result, full=full, limit=limit)
    return as_text(result, full=full, colour=wants_colour())


def _in_one_line(result: Report | Failure) -> str:
    """Return the stack's headline, with whether its `up` is refused, blocked or approved, and its count of warnings."""
    if isinstance(result, Failure):
        return f"{result.stack} · not compared"
    states = [state for level, state in ((Level.REFUSE, "refused"), (Level.BLOCK, "blocked")) if result.having(level)]
    if result.approved_by:
        states.append(f"approved by {result.approved_by}")
    if warnings := result.having(Level.WARN):
        states.append(count(len(warnings), "warning"))
    return " · ".join([headline(result.change), *states])


def _as_block(text: str, form: str) -> str:
    return "\n".join(fenced(text)) if form == "markdown" else printable(text)
