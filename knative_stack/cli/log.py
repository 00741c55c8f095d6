"""`knative-stack log`."""

import sys

import click

from knative_stack.approval.commits import commits_of
from knative_stack.approval.folder import records_after
from knative_stack.approval.history import read_history
from knative_stack.approval.records import records_folder
from knative_stack.cli.shared import Failure, all_option, for_every_stack, open_stack, say, say_json, stack_option
from knative_stack.cluster.client import Client
from knative_stack.cluster.snapshot import Snapshot, read_identity, read_snapshot
from knative_stack.config import Stack
from knative_stack.errors import StackError
from knative_stack.knative.serving.names import CONTROLLER
from knative_stack.report.history import Log


@click.command()
@stack_option
@click.option(
    "--object",
    "about",
    metavar="OBJECT",
    help="Show only the changes to this object, with all fields. Give Kind/namespace/name, or a suffix of it.",
)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="Default: text.")
@click.option("--offline", is_flag=True, help="Use only the approval records, and do not read the cluster.")
@all_option
def log(name: str | None, about: str | None, form: str, offline: bool, every: bool) -> None:
    """List the stack's signed changes: when, what, who signed and why, and whether each was completed."""

    def read(stack_name: str | None) -> Log:
        stack = open_stack(stack_name)
        cluster, unread = None, "--offline was given." if offline else None
        try:
            cluster = None if offline else _read_cluster(stack)
        except StackError as error:
            unread = str(error)
        folder = records_folder(stack.folder, stack.label)
        return Log(read_history(folder, stack.label, cluster), unread, commits_of(folder), about)

    def headed(result: Log | Failure) -> str:
        if isinstance(result, Failure):
            return result.shown("not read")
        return f"{result.history.stack}\n\n{result.as_text()}" if every else result.as_text()

    results = for_every_stack(name, read) if every else [read(name)]
    if form == "json":
        say_json([result.as_json() for result in results], every=every)
    else:
        say("\n\n".join(map(headed, results)))
    sys.exit(Failure.exit_code if any(isinstance(result, Failure) for result in results) else 0)


def _read_cluster(stack: Stack) -> Snapshot:
    """Return the cluster's receipt and, if needed, its objects.

    Raise a StackError if the cluster is unreachable, or belongs to another stack.
    """
    expected = stack.config.cluster
    client = Client(expected.context)
    live = read_identity(client)
    if expected.uid not in (None, live.uid):
        raise StackError(f'Context "{expected.context}" reaches {live.uid}, and cluster.uid is {expected.uid}.')
    if live.receipt and live.receipt.stack != stack.label:
        raise StackError(f"Its receipt belongs to the stack {live.receipt.stack}.")
    last = live.receipt.change if live.receipt else None
    if any(records_after(records_folder(stack.folder, stack.label), stack.label, live.uid, last)):
        # Only the live objects distinguish a failed change from a pending one. The controller is requested explicitly,
        # because nothing lists Knative's objects before the first receipt.
        live = read_snapshot(client, stack.label, {CONTROLLER: "apps/v1"}, can_do_without=lambda _: True)
    return live
