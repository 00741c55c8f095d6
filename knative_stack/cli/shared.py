"""What the commands have in common."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from knative_stack.errors import StackError, printable

if TYPE_CHECKING:
    from knative_stack.config import Stack
    from knative_stack.releases import Store

FILE = click.Path(dir_okay=False, path_type=Path)

stack_option = click.option(
    "-s", "--stack", "name", metavar="STACK", help="The stack of Pulumi.STACK.yaml. Not needed if there is only one."
)


def say(text: object, *, err: bool = False) -> None:
    click.echo(printable(str(text)).encode(), err=err)


def progress(text: str) -> None:
    say(text, err=True)


def describe(error: StackError | OSError) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}."
    return str(error)


def stack_names() -> list[str]:
    from knative_stack.config import find_stacks

    if not (names := list(find_stacks(Path.cwd()))):
        raise StackError(
            f"{Path.cwd()} has no Pulumi.STACK.yaml. Go to the project's folder, or run knative-stack init."
        )
    return names


def open_stack(name: str | None) -> "Stack":
    from knative_stack.config import read_stack

    if not name and len(names := stack_names()) > 1:
        raise StackError(f"Name a stack with -s: {', '.join(names)}")
    return read_stack(Path.cwd(), name or names[0])


def open_store() -> "Store":
    from knative_stack.releases import Store

    return Store(Path.cwd(), progress)
