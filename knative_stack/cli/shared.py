"""What the commands have in common."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

from knative_stack.config import Stack, read_stack
from knative_stack.config.pulumi_files import Project
from knative_stack.errors import StackError, printable
from knative_stack.releases import Store

FILE = click.Path(dir_okay=False, path_type=Path)
HOW_TO_ADD_A_STACK = (
    "  To install Knative on a cluster: knative-stack init NAME --context CONTEXT\n"
    "  To adopt one that has Knative:   knative-stack capture --context CONTEXT > Pulumi.NAME.yaml"
)

_Command = TypeVar("_Command", bound=Callable[..., Any])
_Result = TypeVar("_Result")
_SIDE_BY_SIDE = 4

all_option = click.option("--all", "every", is_flag=True, help="Run for every stack of the project.")


@dataclass(frozen=True)
class Failure:
    """The error of one stack. With `--all`, it is reported beside the other stacks' results."""

    stack: str | None
    error: str
    exit_code = 2

    def shown(self, what: str) -> str:
        """Return the error below a heading of the stack's name and `what`, such as "not compared"."""
        return printable(f"{self.stack} · {what}\n  {self.error}")

    def as_json(self) -> dict[str, Any]:
        return {"stack": self.stack, "exitCode": self.exit_code, "error": self.error}


class _Chosen:
    """The value of --config-file for the running command. Click's context is not available in worker threads."""

    config_file: Path | None = None


def _choose_config_file(context: click.Context, _option: click.Parameter, path: Path | None) -> None:
    # The path is made absolute because the command may change to the project's folder.
    _Chosen.config_file = path and path.absolute()
    context.call_on_close(lambda: setattr(_Chosen, "config_file", None))


def stack_option(command: _Command) -> _Command:
    """Add -s, which is passed as the argument `name`, and --config-file, which `open_stack` uses, to the command."""
    name = click.option(
        "-s",
        "--stack",
        "name",
        metavar="STACK",
        help="The stack, also as ORG/PROJECT/STACK. Not needed if there is only one.",
    )
    config_file = click.option(
        "--config-file",
        type=FILE,
        envvar="PULUMI_OPTION_CONFIG_FILE",
        expose_value=False,
        callback=_choose_config_file,
        help="Read this in place of Pulumi.STACK.yaml, as Pulumi does. Default: $PULUMI_OPTION_CONFIG_FILE.",
    )
    return name(config_file(command))


def say(text: object, *, err: bool = False) -> None:
    """Print the text in UTF-8, with control characters escaped."""
    click.echo(printable(str(text)).encode(), err=err)


def progress(text: str) -> None:
    say(text, err=True)


def warn(text: str) -> None:
    say(f"Warning: {text}", err=True)


def describe(error: StackError | OSError) -> str:
    """Return the error as a sentence for the user."""
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}."
    return str(error)


def project_folder() -> Path:
    """Return the nearest folder with a Pulumi.yaml, from the current one upwards, or else the current folder.

    The current folder is also used if it has stack files that the project above it does not read.
    """
    here = Path.cwd()
    for folder in (here, *here.parents):
        if any((folder / f"Pulumi.{extension}").is_file() for extension in ("yaml", "yml", "json")):
            has_own_stacks = folder != here and Project(here).stacks()
            return here if has_own_stacks and Project.read(folder).stack_folder.resolve() != here else folder
    return here


def stack_names() -> list[str]:
    """Return the name of every stack of the project. Raise if it has none."""
    if _Chosen.config_file:
        raise StackError("--config-file and PULUMI_OPTION_CONFIG_FILE are for one stack. Name it with -s.")
    project = Project.read(Path.cwd())
    if names := list(project.stacks()):
        return names
    if project.file:
        raise StackError(f"The project in {project.folder} has no stack yet.\n{HOW_TO_ADD_A_STACK}")
    raise StackError(
        f"{project.folder} has no Pulumi.STACK.yaml, and no folder above it has a Pulumi.yaml.\n"
        "  Go to the project's folder, or create a project here: knative-stack init NAME --context CONTEXT"
    )


def for_every_stack(name: str | None, run: Callable[[str], _Result]) -> list[_Result | Failure]:
    """Call `run` for every stack in parallel, and return each result or Failure.

    `name` is the value of -s. Raise a UsageError if it is set, since --all excludes it.
    """
    if name:
        raise click.UsageError("--all does not take -s.")

    def one(stack: str) -> _Result | Failure:
        try:
            return run(stack)
        except (StackError, OSError) as error:
            return Failure(stack, describe(error))

    with ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
        return list(pool.map(one, stack_names()))


def open_stack(name: str | None) -> Stack:
    """Return the stack of that name, or the project's only one."""
    if not name:
        name, *others = stack_names()
        if others:
            raise StackError(f"Name a stack with -s: {', '.join([name, *others])}")
    return read_stack(Path.cwd(), name, config_file=_Chosen.config_file)


def open_store() -> Store:
    return Store(Path.cwd(), progress)


def say_json(results: list[Any], *, every: bool) -> None:
    """Print the results as JSON: the whole list for --all, and otherwise its only item."""
    click.echo(json.dumps(results if every else results[0], indent=2))
