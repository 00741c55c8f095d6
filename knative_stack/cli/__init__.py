"""The `knative-stack` command. It does what Pulumi cannot, and never writes to a cluster other than the sandbox."""

import importlib
import sys
from typing import Any

import click

from knative_stack.cli.shared import describe, say
from knative_stack.errors import StackError

# Each command with its module, in the order of the reference.
_MODULES = {
    **dict.fromkeys(("check", "render", "images"), "offline"),
    **{name: name.replace("-", "_") for name in ("set-image", "diff", "verify", "capture", "approve", "log")},
    **dict.fromkeys(("init", "schema"), "project"),
    **{name: name for name in ("releases", "sandbox")},
}


class _Commands(click.Group):
    """Imports only the module of the command that is run, since imports take most of an offline command's time."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        module = importlib.import_module(f"{__name__}.{_MODULES[name]}") if name in _MODULES else None
        return getattr(module, name.replace("-", "_"), None)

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
    """Check, compare and approve what `pulumi up` will do to Knative. Run it in the project's folder.

    \b
    Exit codes: 0 nothing to report, or warnings alone; 1 differences, or a failed proof; 2 an error or a refusal.
    """
