"""The commands that need no cluster."""

import sys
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
from knative_stack.desired import load_desired
from knative_stack.desired.against import compare_requests
from knative_stack.desired.differences import differences_text
from knative_stack.desired.render import image_sources, write_base
from knative_stack.desired.render import render as as_stream
from knative_stack.desired.settings import Note


class _Checked(NamedTuple):
    text: str
    exit_code: int


@click.command()
@stack_option
@click.option("--against", type=FILE, help="Also compare the declared requests with this file of partial Deployments.")
@all_option
def check(name: str | None, against: Path | None, every: bool) -> None:
    """Validate the config, and list each difference from upstream beside the setting that causes it."""

    def one(stack_name: str | None) -> _Checked:
        stack = open_stack(stack_name)
        desired = load_desired(stack, open_store())
        disagreements = list(compare_requests(desired, against)) if against else []
        lines = [f"{stack.name} · {differences_text(desired)}"]
        for advice in stack.locate(desired.advice):
            lines.append(f"Note: {advice}" if isinstance(advice, Note) else f"Warning: {advice}")
        if desired.release.unsupported:
            lines.append(f"Note: {desired.release.unsupported}")
        if disagreements:
            lines.append("\n  ".join([f"The declared requests differ from {against}:", *disagreements]))
        elif against:
            lines.append(f"The declared requests agree with {against}.")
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
