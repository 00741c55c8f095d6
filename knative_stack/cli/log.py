"""`knative-stack log`."""

import json
from typing import TYPE_CHECKING

import click

from knative_stack.cli.shared import open_stack, say, stack_option
from knative_stack.errors import StackError

if TYPE_CHECKING:
    from knative_stack.approval.history import Cluster
    from knative_stack.config import Stack


@click.command()
@stack_option
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="Default: text.")
@click.option("--offline", is_flag=True, help="Go by the records alone, and do not try to read the cluster.")
def log(name: str | None, form: str, offline: bool) -> None:
    """List the stack's signed changes: when, what, who signed and why, and whether each was completed."""
    from knative_stack.approval.history import read_history
    from knative_stack.approval.records import records_folder
    from knative_stack.report.history import history_as_json, history_as_text

    stack = open_stack(name)
    cluster, unread = None, None
    if offline:
        unread = "--offline was given."
    else:
        try:
            cluster = _read_cluster(stack)
        except StackError as error:
            unread = str(error)
    history = read_history(records_folder(stack.folder, stack.label), stack.label, cluster)
    if form == "json":
        click.echo(json.dumps(history_as_json(history, unread), indent=2))
    else:
        say(history_as_text(history, unread))


def _read_cluster(stack: "Stack") -> "Cluster":
    """Return the cluster's receipt. Raise a StackError if it is out of reach, or is not this stack's."""
    from knative_stack.approval.history import Cluster
    from knative_stack.cluster.client import Client
    from knative_stack.cluster.snapshot import read_identity

    expected = stack.config.cluster
    live = read_identity(Client(expected.context))
    if expected.uid not in (None, live.uid):
        raise StackError(f'Context "{expected.context}" reaches {live.uid}, and cluster.uid is {expected.uid}.')
    if live.receipt and live.receipt.stack != stack.label:
        raise StackError(f"Its receipt is that of the stack {live.receipt.stack}.")
    return Cluster(live.uid, live.receipt)
