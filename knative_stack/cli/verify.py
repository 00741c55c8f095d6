"""`knative-stack verify`."""

import sys
import time
from typing import Any

import click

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
from knative_stack.cli.verification import Verification, verify_within
from knative_stack.errors import StackError


@click.command()
@stack_option
@click.option(
    "--wait", type=click.IntRange(0), default=0, metavar="SECONDS", help="Try again for this long until it passes."
)
@click.option(
    "--probe", is_flag=True, help="Ask the gateway for each declared Service and domain, as `gateway.probe` does."
)
@click.option(
    "--strict",
    is_flag=True,
    help="Fail on any warning, such as a key that was added by hand, and on a version whose support has ended.",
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
