"""`knative-stack capture`."""

import re
from pathlib import Path

import click

from knative_stack.capture import capture as capture_install
from knative_stack.capture.service_manifest import capture_namespace, capture_service
from knative_stack.cli.shared import open_store
from knative_stack.cluster.client import Client


def _namespace_and_name(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    if value is not None and not re.fullmatch(r"[-a-z0-9]+/[-a-z0-9]+", value):
        raise click.BadParameter(
            "expected NAMESPACE/NAME, such as default/hello. For a whole namespace, use --services."
        )
    return value


@click.command()
@click.option("--context", required=True, metavar="NAME", help="The kubeconfig context of the cluster.")
@click.option(
    "--service",
    metavar="NAMESPACE/NAME",
    callback=_namespace_and_name,
    help="Print this Knative Service instead, as a file for manifests, without defaults or status.",
)
@click.option(
    "--services",
    "namespace",
    metavar="NAMESPACE",
    help="Like --service, but for every Knative Service in this namespace.",
)
def capture(context: str, service: str | None, namespace: str | None) -> None:
    """Print the stack config that describes a live install. What it cannot express is listed in comments."""
    if service and namespace is not None:
        raise click.UsageError("Give --service or --services, not both.")
    client = Client(context)
    if service:
        text = capture_service(client, *service.split("/"))
    elif namespace is not None:
        text = capture_namespace(client, namespace)
    else:
        text = capture_install(client, open_store(), Path.cwd())
    click.echo(text.encode(), nl=False)
