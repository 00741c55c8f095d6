"""The `knative-stack` command. It does what Pulumi cannot, and never writes to a cluster other than the sandbox."""

import contextlib
import functools
import gc
import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from knative_stack.cli.shared import describe, project_folder, say
from knative_stack.errors import StackError, nearest

# The module of each command, in the order of docs/reference.md.
_MODULES = {
    **dict.fromkeys(("check", "render", "images"), "offline"),
    **{name: name.replace("-", "_") for name in ("set-image", "diff", "verify", "capture", "approve", "log")},
    **dict.fromkeys(("init", "schema"), "project"),
    **{name: name for name in ("releases", "sandbox")},
}

# A command keeps nearly all that it allocates, so at Python's default the garbage collector would only waste time.
_GARBAGE_THRESHOLD = 200_000

_USE_UP = "Pulumi makes every change to the cluster. Edit the stack file, and run: pulumi up"
_USE_PREVIEW = "To see what would change, run: pulumi preview\nOr, without Pulumi's state: knative-stack diff"
_HOW_TO_UNINSTALL = (
    "Pulumi removes Knative too, but not with `pulumi destroy`, which shows no report and so is refused.\n"
    "Read docs/uninstalling.md, and then run:\n"
    "  pulumi config set knative-stack:uninstall true\n"
    "  pulumi up"
)
# What to say for a command that people expect, and that this program does not have.
_ELSEWHERE = {
    **dict.fromkeys(("up", "apply", "deploy", "install", "upgrade"), _USE_UP),
    **dict.fromkeys(("preview", "plan"), _USE_PREVIEW),
    **dict.fromkeys(("destroy", "uninstall"), _HOW_TO_UNINSTALL),
    **{name: f"That is one of Pulumi's commands. Run: pulumi {name}" for name in ("config", "login", "stack")},
    **{name: f"Run: knative-stack --{name}" for name in ("help", "version")},
}


@functools.cache
def _load(name: str) -> click.Command:
    gc.set_threshold(_GARBAGE_THRESHOLD)
    module = importlib.import_module(f"{__name__}.{_MODULES[name]}")
    top: click.Command = getattr(module, name.replace("-", "_"))
    for command in (top, *_subcommands(top).values()):
        # The summary is the whole first sentence. Click's own would be cut off at the end of the line.
        command.short_help = re.split(r"(?<=\.)\s", " ".join((command.help or "").split()))[0]
        if command.callback and name != "init":
            command.callback = _in_project_folder(command.callback)
    return top


def _subcommands(command: click.Command) -> dict[str, click.Command]:
    return dict(command.commands) if isinstance(command, click.Group) else {}


def _in_project_folder(callback: Callable[..., Any]) -> Callable[..., Any]:
    """Return a callback that runs in the project's folder, as the Pulumi program does.

    Path options are made absolute first, so that they still refer to the same files.
    """

    @functools.wraps(callback)
    def run(**options: Any) -> Any:
        folder = project_folder()
        if folder != Path.cwd():
            options = {key: value.absolute() if isinstance(value, Path) else value for key, value in options.items()}
        with contextlib.chdir(folder):
            return callback(**options)

    return run


def _suggestion(unknown: str) -> str:
    """Return advice for the known command that is most similar to this word, or an empty string if none is similar."""
    advice = {word: f"Did you mean '{name} {word}'?" for name in _MODULES for word in _subcommands(_load(name))}
    advice |= {name: f"Did you mean '{name}'?" for name in _MODULES} | _ELSEWHERE
    return advice.get(nearest(unknown, advice) or "", "")


class _Commands(click.Group):
    """Imports only the module of the command that is run, since imports take most of an offline command's time."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return _load(name) if name in _MODULES else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name not in _MODULES and not name.startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"No such command {name!r}. {_suggestion(name)}".rstrip())
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (StackError, OSError) as error:
            say(describe(error), err=True)
            sys.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="knative-stack")
def main() -> None:
    """Check, compare and approve what `pulumi up` will do to Knative.

    Start with `knative-stack init NAME`. Run the other commands in the project's folder, or in any folder below it.

    \b
    Exit codes:
      0  There is nothing to report, or there are only warnings.
      1  There are differences, or a verification failed.
      2  There is an error, or the change is refused.
    """
