"""`knative-stack releases outdated`."""

import click


@click.command()
def outdated() -> None:
    """For each stack, list the newer releases and the steps to them."""
