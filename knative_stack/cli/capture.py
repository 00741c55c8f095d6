"""`knative-stack capture`."""

from pathlib import Path

import click

from knative_stack.cli.shared import open_store


@click.command()
@click.option("--context", required=True, metavar="NAME", help="The kubeconfig context of the cluster.")
def capture(context: str) -> None:
    """Print the stack config that describes a live install. What it cannot express is listed in comments."""
    from knative_stack.capture import capture
    from knative_stack.cluster.client import Client

    click.echo(capture(Client(context), open_store(), Path.cwd()).encode(), nl=False)
