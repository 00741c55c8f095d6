"""The commands that need no cluster."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

from knative_stack.cli.shared import (
    FILE,
    Failure,
    all_option,
    for_every_stack,
    open_stack,
    open_store,
    progress,
    say,
    stack_option,
)
from knative_stack.config import StackConfig
from knative_stack.desired import load_desired
from knative_stack.desired.against import compare_requests
from knative_stack.desired.differences import differences_text
from knative_stack.desired.render import image_sources, write_base
from knative_stack.desired.render import render as as_stream
from knative_stack.desired.settings import Note
from knative_stack.errors import Advice, count


class _Checked(NamedTuple):
    text: str
    exit_code: int


def _advise_on_approval(config: StackConfig) -> Iterator[Advice]:
    """Warn if approval is required but there is no approver. The preview has its own message for that."""
    if config.approval.required and not config.approval.approvers:
        yield Advice(
            ("approval", "required"),
            "is true, but there is no approver, so nobody can sign a change. Add the line of an SSH .pub file beside "
            "it, as approvers: {NAME: ssh-ed25519 AAAA…}",
        )


@click.command()
@stack_option
@click.option("--against", type=FILE, help="Also compare the declared requests with this file of partial Deployments.")
@click.option("--full", is_flag=True, help="List every difference, even where one setting or manifest causes many.")
@all_option
def check(name: str | None, against: Path | None, full: bool, every: bool) -> None:
    """Validate the config, and list each difference from upstream beside the setting that causes it."""

    def one(stack_name: str | None) -> _Checked:
        stack = open_stack(stack_name)
        desired = load_desired(stack, open_store())
        disagreements = list(compare_requests(desired, against)) if against else []
        lines = [f"{stack.name} · {differences_text(desired, full=full)}"]
        all_advice = stack.locate([*desired.advice, *_advise_on_approval(stack.config)])
        for advice in all_advice:
            lines.append(f"Note: {advice}" if isinstance(advice, Note) else f"Warning: {advice}")
        if desired.release.unsupported:
            lines.append(f"Note: {desired.release.unsupported}")
        if disagreements:
            lines.append("\n  ".join([f"The declared requests differ from {against}:", *disagreements]))
        elif against:
            lines.append(f"The declared requests agree with {against}.")
        if not disagreements:
            warnings = sum(not isinstance(advice, Note) for advice in all_advice)
            lines.append(
                f"{stack.name} passed the check" + (f", with {count(warnings, 'warning')}." if warnings else ".")
            )
        return _Checked("\n".join(lines), 1 if disagreements else 0)

    results = for_every_stack(name, one) if every else [one(name)]
    say("\n\n".join(each.shown("not valid") if isinstance(each, Failure) else each.text for each in results))
    sys.exit(max(result.exit_code for result in results))


@click.command()
@stack_option
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Write a kustomize base into this folder."
)
def render(name: str | None, out: Path | None) -> None:
    """Print the desired objects in apply order."""
    desired = load_desired(open_stack(name), open_store())
    if out:
        progress("\n".join(map(str, write_base(desired, out))))
    else:
        click.echo(as_stream(desired).encode(), nl=False)


@click.command()
@stack_option
def images(name: str | None) -> None:
    """List every image that the stack needs: where it comes from, then what the cluster pulls."""
    for target, source in image_sources(load_desired(open_stack(name), open_store())).items():
        say(f"{source} {target}")
