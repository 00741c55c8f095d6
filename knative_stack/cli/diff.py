"""`knative-stack diff`."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import click

from knative_stack.cli.shared import FILE, describe, open_stack, open_store, stack_names, stack_option
from knative_stack.errors import StackError, printable

if TYPE_CHECKING:
    from knative_stack.gate import Plan
    from knative_stack.report import Report

_SIDE_BY_SIDE = 4

full_option = click.option(
    "--full", is_flag=True, help="Show every object and field, also of an install or an upgrade."
)


def review_stack(name: str | None) -> "Plan":
    from knative_stack.gate import review

    return review(open_stack(name), open_store())


def wants_colour() -> bool:
    """Return whether the output goes to a terminal, and the user has not turned colour off with NO_COLOR."""
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def show_report(report: "Report", *, full: bool = False) -> None:
    """Print the report as text. `say` would escape its colour codes, and it has escaped the user's own text itself."""
    from knative_stack.report import as_text

    click.echo(as_text(report, full=full, colour=wants_colour()).encode())


@click.command()
@stack_option
@click.option(
    "--format", "form", type=click.Choice(["text", "markdown", "json"]), default="text", help="Default: text."
)
@click.option("--save", type=FILE, help="Write the change to this file, for `approve --record`.")
@click.option("--all", "every", is_flag=True, help="Every stack of the project, side by side.")
@full_option
def diff(name: str | None, form: str, save: Path | None, every: bool, full: bool) -> None:
    """Show what `pulumi up` would change on the cluster, and whether the gate would let it."""
    if every and (name or save):
        raise click.UsageError("--all takes neither -s nor --save.")
    results = _review_all() if every else {"": review_stack(name).report}
    if form == "json":
        plain = [
            {"stack": stack, "exitCode": 2, "error": result} if isinstance(result, str) else result.as_json()
            for stack, result in results.items()
        ]
        click.echo(json.dumps(plain if every else plain[0], indent=2))
    else:
        click.echo("\n\n".join(_shown(stack, result, form, full) for stack, result in results.items()).encode())
    code = max(2 if isinstance(result, str) else result.exit_code for result in results.values())
    if save and not isinstance(report := results[""], str):
        report.record().write(save)
    sys.exit(code)


def _review_all() -> dict[str, "Report | str"]:
    """Return each stack's report. A stack that fails gives its error, and stops no other."""
    import knative_stack.gate  # noqa: F401  Before the threads, which would race to import it.

    def one(name: str) -> "Report | str":
        try:
            return review_stack(name).report
        except (StackError, OSError) as error:
            return describe(error)

    names = stack_names()
    with ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
        return dict(zip(names, pool.map(one, names), strict=True))


def _shown(stack: str, result: "Report | str", form: str, full: bool) -> str:
    """Return one stack's report or error, safe to print."""
    from knative_stack.report import as_markdown, as_text
    from knative_stack.report.markdown import fenced

    if isinstance(result, str):
        text = printable(f"{stack} · not compared\n  {result}")
        return "\n".join(fenced(text)) if form == "markdown" else text
    if form == "markdown":
        return as_markdown(result, full=full)
    return as_text(result, full=full, colour=wants_colour())
