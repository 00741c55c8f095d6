"""The commands that set up a project."""

import json
import sys
from pathlib import Path

import click

from knative_stack.cli.shared import say
from knative_stack.errors import StackError

_TEMPLATE = Path(__file__).with_name("template")
_SCHEMA = "stack.schema.json"


@click.command()
@click.option("-s", "--stack", "name", metavar="STACK", help="Also write Pulumi.STACK.yaml. This needs --version.")
@click.option("--version", metavar="VERSION", help="The stack's exact release of Knative.")
@click.option("--context", metavar="NAME", help="The stack's kubeconfig context. Default: the stack's name.")
def init(name: str | None, version: str | None, context: str | None) -> None:
    """Write a Pulumi project, in this folder, that uses the installed package. It overwrites nothing."""
    from knative_stack.files import write_atomically

    if bool(name) != bool(version) or (context and not name):
        raise click.UsageError("A stack needs both -s and --version. `knative-stack releases list` has the versions.")
    files = {
        path.name.removesuffix(".in").replace("dot-", "."): path.read_text() for path in sorted(_TEMPLATE.glob("*.in"))
    }
    files["Pulumi.yaml"] = files["Pulumi.yaml"].replace("VIRTUALENV", json.dumps(_virtualenv()))
    files |= {"requirements.txt": _requirement(), _SCHEMA: _schema()}
    if name and version:
        files[f"Pulumi.{name}.yaml"] = _stack_file(name, version, context or name)
    if clashes := [file for file in files if Path(file).exists() and file not in (".gitignore", "requirements.txt")]:
        raise StackError(f"This folder has {', '.join(clashes)} already. Nothing was written. Use an empty folder.")
    for file, text in files.items():
        if Path(file).exists():
            say(f"Kept your {file}. Add to it: {' '.join(text.split())}")
        else:
            write_atomically(Path(file), text.encode())
            say(f"Wrote {file}")
    first = "" if name else "knative-stack capture --context NAME > Pulumi.NAME.yaml, then "
    say(f"Next: {first}pulumi stack init {name or 'NAME'}, then pulumi preview")


@click.command()
def schema() -> None:
    """Print the JSON Schema of a stack file, for completion in editors."""
    click.echo(_schema(), nl=False)


def _schema() -> str:
    from knative_stack.config.schema import stack_file_schema

    return json.dumps(stack_file_schema(), indent=2) + "\n"


def _virtualenv() -> str:
    prefix = Path(sys.prefix)
    if sys.prefix == sys.base_prefix:
        return ".venv"  # Pulumi makes it, from requirements.txt.
    return str(prefix.relative_to(Path.cwd()) if prefix.is_relative_to(Path.cwd()) else prefix)


def _requirement() -> str:
    """The package is not on PyPI, so its bare name would find nothing, or a stranger's."""
    from importlib.metadata import distribution

    origin = json.loads(distribution("knative-stack").read_text("direct_url.json") or "{}")
    if not origin:
        return "# Add knative-stack here, by the URL or the wheel that you installed it from.\n"
    git = origin.get("vcs_info")
    return f"knative-stack @ git+{origin['url']}@{git['commit_id']}\n" if git else f"knative-stack @ {origin['url']}\n"


def _stack_file(name: str, version: str, context: str) -> str:
    import re

    from knative_stack.cli.shared import open_store
    from knative_stack.config.load import stack_file_text
    from knative_stack.config.values import LABEL_VALUE

    if not re.fullmatch(LABEL_VALUE, name, re.ASCII):
        raise StackError(f"A stack's name has at most 63 letters, digits, -, _ and ., and {json.dumps(name)} does not.")
    version = open_store().lock.files(version)[0].version
    values = {"cluster": {"context": context}, "version": version}
    return stack_file_text(values, ["`pulumi preview` prints the cluster.uid that `pulumi up` needs."])
