"""The commands that set up a project."""

import json
import os
import re
import sys
from importlib.metadata import distribution, version
from pathlib import Path

import click

from knative_stack.cli.shared import open_store, say
from knative_stack.config.load import NAMESPACE, stack_file_text
from knative_stack.config.pulumi_files import Project
from knative_stack.config.schema import stack_file_schema
from knative_stack.config.values import LABEL_VALUE
from knative_stack.errors import StackError
from knative_stack.files import write_atomically

_TEMPLATE = Path(__file__).with_name("template")
_SCHEMA = "stack.schema.json"
# The user adds our lines to these.
_MAY_EXIST = (".gitignore", "requirements.txt")


@click.command()
@click.option("-s", "--stack", "name", metavar="STACK", help="Write Pulumi.STACK.yaml.")
@click.option("--version", metavar="VERSION", help="The stack's exact release of Knative. Default: the newest locked.")
@click.option("--context", metavar="NAME", help="The stack's kubeconfig context. Default: the stack's name.")
def init(name: str | None, version: str | None, context: str | None) -> None:
    """Write a Pulumi project in this folder or, with -s, add a stack to the one that is here. It overwrites nothing."""
    if (version or context) and not name:
        raise click.UsageError("--version and --context are for a stack. Name it with -s.")
    project = Project.read(Path.cwd())
    if project.file and not name:
        raise StackError(
            f"This folder has {project.file.name} already. Nothing was written.\n"
            "  To add a stack to the project: knative-stack init -s STACK"
        )
    files = {} if project.file else _project_files()
    if name:
        files |= _stack_file(project, project.stack_name(name), version, context)
    _write_new(files)
    if name:
        say(f"Next: pulumi stack init {name}, then pulumi preview")
    else:
        say(
            "Next: knative-stack capture --context NAME > Pulumi.NAME.yaml, then pulumi stack init NAME, "
            "then pulumi preview"
        )


@click.command()
def schema() -> None:
    """Print the JSON Schema of a stack file, for completion in editors."""
    click.echo(_schema(), nl=False)


def _project_files() -> dict[str, str]:
    """Return the text of each file of a new project, by name."""
    files = {}
    for path in sorted(_TEMPLATE.glob("*.in")):
        files[path.name.removesuffix(".in").replace("dot-", ".")] = path.read_text()
    files["Pulumi.yaml"] = files["Pulumi.yaml"].replace("VIRTUALENV", json.dumps(_virtualenv()))
    return files | {"requirements.txt": _own_requirement() + _provider_requirement(), _SCHEMA: _schema()}


def _write_new(files: dict[str, str]) -> None:
    """Write all of the files, or none if one is in the way."""
    if clashes := [file for file in files if Path(file).exists() and file not in _MAY_EXIST]:
        advice = "Choose another name for the stack." if len(files) == 1 else "Use an empty folder."
        raise StackError(f"This folder has {', '.join(clashes)} already. Nothing was written. {advice}")
    for file, text in files.items():
        if Path(file).exists():
            say(f"Kept your {file}. Add to it: {', '.join(text.splitlines())}")
        else:
            write_atomically(Path(file), text.encode())
            say(f"Wrote {file}")


def _schema() -> str:
    return json.dumps(stack_file_schema(), indent=2) + "\n"


def _virtualenv() -> str:
    """Return the virtual environment that this command runs in, as Pulumi.yaml names it."""
    prefix = Path(sys.prefix)
    if sys.prefix == sys.base_prefix:
        return ".venv"  # Pulumi makes it, from requirements.txt.
    return str(prefix.relative_to(Path.cwd()) if prefix.is_relative_to(Path.cwd()) else prefix)


def _own_requirement() -> str:
    """Return the line for requirements.txt. The package is not on PyPI, where its name could be a stranger's."""
    origin = json.loads(distribution("knative-stack").read_text("direct_url.json") or "{}")
    if not origin:
        return "# Add knative-stack here, by the URL or the wheel that you installed it from.\n"
    git = origin.get("vcs_info")
    return f"knative-stack @ git+{origin['url']}@{git['commit_id']}\n" if git else f"knative-stack @ {origin['url']}\n"


def _provider_requirement() -> str:
    """Return the line that pins the provider. Pulumi runs the plugin of the SDK's version, which must not float."""
    return f"pulumi-kubernetes=={version('pulumi-kubernetes')}\n"


def _stack_file(project: Project, name: str, version: str | None, context: str | None) -> dict[str, str]:
    """Return the new stack's file, as its text by its path."""
    if not re.fullmatch(LABEL_VALUE, name, re.ASCII):
        raise StackError(f"A stack's name has at most 63 letters, digits, -, _ and ., and {json.dumps(name)} does not.")
    path, lock = project.stack_path(name), open_store().lock
    values = {"cluster": {"context": context or name}, "version": lock.files(version or lock.versions[-1])[0].version}
    if path.suffix == ".json":
        text = json.dumps({"config": {f"{NAMESPACE}:{key}": value for key, value in values.items()}}, indent=2) + "\n"
    else:
        comment = "`pulumi preview` prints the cluster.uid that `pulumi up` needs."
        text = stack_file_text(values, [comment], os.path.relpath(_SCHEMA, path.parent))
    return {project.shown(path): text}
