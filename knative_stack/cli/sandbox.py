"""The sandbox's commands."""

import os
import shlex
from typing import TYPE_CHECKING

import click

from knative_stack.cli.shared import progress, say
from knative_stack.errors import StackError

if TYPE_CHECKING:
    from knative_stack.sandbox.plane import Sandbox


def _open() -> "Sandbox":
    try:
        from knative_stack.sandbox.plane import Sandbox  # noqa: PLC0415
    except ModuleNotFoundError as error:
        raise StackError(
            f"The sandbox needs {error.name}. Install knative-stack again, with its [sandbox] extra."
        ) from None
    return Sandbox(progress=progress)


@click.group()
def sandbox() -> None:
    """Run a real Kubernetes control plane on this machine, without Docker or root. No container runs in it."""


@sandbox.command()
@click.option(
    "--nodes",
    type=click.IntRange(0, 1000),
    default=1,
    metavar="N",
    help="The number of nodes, each with 4 CPUs. Default: 1.",
)
@click.option("--knative", is_flag=True, help="Also run Knative's own webhook and controller.")
@click.option(
    "--eventing", is_flag=True, help="Like --knative, and also run the webhook and controller of Eventing 1.23."
)
def up(nodes: int, knative: bool, eventing: bool) -> None:
    """Start the sandbox, and install the programs that it needs."""
    box = _open()
    box.tools.install_provider()
    box.up(nodes=nodes, knative=knative or eventing, eventing=eventing)
    say(f'The sandbox is up: context sandbox, uid {box.uid()}\nNext: eval "$(knative-stack sandbox env)"')


@sandbox.command()
def down() -> None:
    """Stop the sandbox, and delete its data and its Pulumi state."""
    _open().down()


@sandbox.command()
def env() -> None:
    """Print the shell exports that point kubectl and Pulumi at the sandbox, and at nothing else."""
    for name, value in _open().env().items():
        click.echo(f"export {name}={shlex.quote(value)}")


@sandbox.command()
def tools() -> None:
    """Install every program that the sandbox can use, Pulumi and kubectl among them, and print their folders."""
    box = _open()
    box.tools.install_all()
    say(os.pathsep.join(map(str, box.tools.path())))
