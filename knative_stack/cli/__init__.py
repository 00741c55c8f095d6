"""The `knative-stack` command. It does what Pulumi cannot, and never writes to a cluster other than the sandbox."""

import sys
from typing import Any

import click

from knative_stack.cli import (
    approve,
    capture,
    diff,
    log,
    offline,
    outdated,
    project,
    releases,
    sandbox,
    set_image,
    verify,
)
from knative_stack.cli.shared import describe, say
from knative_stack.errors import StackError


class _Commands(click.Group):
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


for _command in (
    *(offline.check, offline.render, offline.images, set_image.set_image),
    *(diff.diff, verify.verify, capture.capture, approve.approve, log.log),
    *(project.init, project.schema, releases.releases, sandbox.sandbox),
):
    main.add_command(_command)
releases.releases.add_command(outdated.outdated)
