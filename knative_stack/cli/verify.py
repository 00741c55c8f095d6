"""`knative-stack verify`."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from knative_stack.cli.diff import wants_colour
from knative_stack.cli.shared import describe, open_stack, open_store, stack_names, stack_option
from knative_stack.errors import StackError, printable

if TYPE_CHECKING:
    from knative_stack.cli.verification import Verification

_SIDE_BY_SIDE = 4
_ERROR = 2


@dataclass(frozen=True)
class _NotCompared:
    """With `--all` or `--format json`, an error is one stack's result like any other."""

    stack: str | None
    error: str
    exit_code = _ERROR

    def as_text(self, *, colour: bool = False) -> str:
        return printable(f"{self.stack} · not compared\n  {self.error}\nNot verified.")

    def as_json(self) -> dict[str, Any]:
        return {"stack": self.stack, "exitCode": self.exit_code, "verified": False, "error": self.error}


@click.command()
@stack_option
@click.option(
    "--wait", type=click.IntRange(0), default=0, metavar="SECONDS", help="Try again for this long until it passes."
)
@click.option(
    "--probe", is_flag=True, help="Ask the gateway for each declared Service and domain, as `gateway.probe` does."
)
@click.option("--strict", is_flag=True, help="Fail on any warning, such as a key that was added by hand.")
@click.option("--all", "every", is_flag=True, help="Every stack of the project, side by side.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="Default: text.")
def verify(name: str | None, wait: int, probe: bool, strict: bool, every: bool, form: str) -> None:
    """Check that nothing differs, that everything is ready, and that what runs is what is declared."""
    from knative_stack.cli.verification import verify_within

    if every and name:
        raise click.UsageError("--all does not take -s.")
    deadline = time.monotonic() + wait

    def one(stack: str | None) -> "Verification | _NotCompared":
        try:
            return verify_within(deadline, open_stack(stack), open_store(), probe=probe, strict=strict)
        except (StackError, OSError) as error:
            if not every and form == "text":
                raise
            return _NotCompared(stack, describe(error))

    if every:
        with ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
            results = list(pool.map(one, stack_names()))
    else:
        results = [one(name)]
    if form == "json":
        plain = [result.as_json() for result in results]
        click.echo(json.dumps(plain if every else plain[0], indent=2))
    else:
        click.echo("\n\n".join(result.as_text(colour=wants_colour()) for result in results).encode())
    sys.exit(max(result.exit_code for result in results))
