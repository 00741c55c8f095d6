"""The commands that set up a project."""

import json
import re
import sys
from importlib.metadata import distribution, version
from pathlib import Path

import click
from click.core import ParameterSource

from knative_stack.cli import new_stack
from knative_stack.cli.new_stack import SCHEMA_FILE, NewStack
from knative_stack.cli.shared import HOW_TO_ADD_A_STACK, project_folder, say, warn
from knative_stack.config.pulumi_files import Project
from knative_stack.config.schema import stack_file_schema
from knative_stack.config.values import LABEL_VALUE
from knative_stack.errors import StackError
from knative_stack.files import shown_from, write_atomically
from knative_stack.releases.lock import Lock

# Pulumi runs the provider plugin that has the version of this package.
TESTED_PROVIDER = "pulumi-kubernetes==4.25.0"
SAMPLE_IMAGE = "ghcr.io/knative/helloworld-go:latest"

_TEMPLATE = Path(__file__).with_name("template")
# If one of these exists, `init` keeps it and prints the lines that the user should add.
_MAY_EXIST = (".gitignore", "requirements.txt")


@click.command()
@click.argument("name", required=False)
@click.option("-s", "--stack", metavar="NAME", help="Another way to give NAME.")
@click.option("--context", metavar="CONTEXT", help="The kubeconfig context of the cluster. Default: the stack's name.")
@click.option(
    "--version",
    metavar="VERSION",
    help="The release of Knative, such as v1.22.0, or 1.22 for its newest locked patch. "
    "Default: the one that the cluster runs, or else the newest locked.",
)
@click.option("--sample", is_flag=True, help="Add a sample Knative Service, default/hello.")
@click.option(
    "--image",
    metavar="IMAGE",
    default=SAMPLE_IMAGE,
    envvar="KNATIVE_STACK_SAMPLE_IMAGE",
    help=f"Add the sample with this image. Default for --sample: $KNATIVE_STACK_SAMPLE_IMAGE, or {SAMPLE_IMAGE}.",
)
def init(
    name: str | None, stack: str | None, context: str | None, version: str | None, sample: bool, image: str
) -> None:
    """Create a Pulumi project in this folder, with the stack NAME. In an existing project, it only adds the stack.

    It reads the cluster's UID if it can reach the context. It overwrites no file, and changes nothing on the cluster.
    """
    if name and stack:
        raise click.UsageError("Give the stack's name once: as NAME or with -s.")
    name = name or stack
    sample = sample or click.get_current_context().get_parameter_source("image") is ParameterSource.COMMANDLINE
    if (version or context or sample) and not name:
        raise click.UsageError("These options are for a stack. Name it too, as in: knative-stack init dev")
    project = Project.read(Path.cwd())
    if project.file and not name:
        raise StackError(f"This folder has {project.file.name} already. Nothing was written.\n{HOW_TO_ADD_A_STACK}")
    files = {} if project.file else _project_files()
    if clashes := [file for file in files if Path(file).exists() and file not in _MAY_EXIST]:
        raise StackError(f"This folder has {', '.join(clashes)} already. Nothing was written. Use an empty folder.")

    created = None
    if name:
        file = _free_stack_file(project, name)
        created = _describe_stack(name, context or name, version, image if sample else None)
        files[file] = new_stack.file_text(created, project)
    if not project.file:
        _warn_about_new_project()
    _write(files)
    say("\n".join(new_stack.next_steps(created, project)) if created else f"\nNext:\n{HOW_TO_ADD_A_STACK}")


@click.command()
def schema() -> None:
    """Print the JSON Schema of a stack file, for completion in editors."""
    click.echo(_schema(), nl=False)


def _free_stack_file(project: Project, given: str) -> str:
    """Return the path of the new stack's file. Raise if the name is not valid, or if the file exists."""
    name = project.stack_name(given)
    if not re.fullmatch(LABEL_VALUE, name, re.ASCII):
        raise StackError(
            f"A stack's name has at most 63 letters, digits, -, _ and ., and {json.dumps(name)} does not.\n"
            "  The name can differ from the context's name: knative-stack init dev --context CONTEXT"
        )
    file = project.shown(project.stack_path(name))
    if Path(file).exists():
        raise StackError(f"This folder has {file} already. Nothing was written. Choose another name for the stack.")
    return file


def _describe_stack(name: str, context: str, version: str | None, sample_image: str | None) -> NewStack:
    """Return the stack that the options describe, with the UID and Knative version read from its cluster."""
    lock = Lock(Path.cwd())
    stack = NewStack(name, context, new_stack.exact_version(version, lock), sample_image)
    stack.values()  # Report a mistake in the options before the cluster is contacted.
    installed = new_stack.read_cluster(stack)
    if not version and installed in lock.versions:
        stack.version = installed
    if stack.has_knative and sample_image:
        warn("The sample Service is left out, so that the first `up` only adopts what is on the cluster.")
        stack.sample_image = None
    return stack


def _project_files() -> dict[str, str]:
    """Return the text of each file of a new project, by name."""
    files = {}
    for path in sorted(_TEMPLATE.glob("*.in")):
        files[path.name.removesuffix(".in").replace("dot-", ".")] = path.read_text()
    files["Pulumi.yaml"] = files["Pulumi.yaml"].replace("VIRTUALENV", json.dumps(_virtualenv()))
    return files | {"requirements.txt": f"{_own_requirement()}\n{TESTED_PROVIDER}\n", SCHEMA_FILE: _schema()}


def _warn_about_new_project() -> None:
    """Warn about machine-specific paths, an untested provider version, and a project inside another project."""
    if Path(virtualenv := _virtualenv()).is_absolute():
        warn(
            f"Pulumi.yaml will contain a path of this machine: {virtualenv}\n"
            "  Before you share the project, change its virtualenv to .venv. Pulumi creates that from requirements.txt."
        )
    if local := re.search(r"file://\S+", _own_requirement()):
        warn(
            f"requirements.txt will contain a path of this machine: {local[0]}\n"
            "  Before you share the project, replace it with git+URL@COMMIT of your copy of knative-stack."
        )
    if (installed := f"pulumi-kubernetes=={version('pulumi-kubernetes')}") != TESTED_PROVIDER:
        warn(f"{installed} is installed, and is not tested. To get the tested version: pip install {TESTED_PROVIDER}")
    if (outer := project_folder()) != Path.cwd():
        warn(f"This will be a new project inside the one in {outer}. To add a stack to that one, run init there.")


def _write(files: dict[str, str]) -> None:
    written = []
    for file, text in files.items():
        if Path(file).exists():
            say(f"Kept your {file}. Add to it: {', '.join(text.splitlines())}")
        else:
            write_atomically(Path(file), text.encode())
            written.append(file)
    say(f"Wrote {', '.join(written)}")


def _schema() -> str:
    return json.dumps(stack_file_schema(), indent=2) + "\n"


def _virtualenv() -> str:
    """Return the path of this command's virtual environment, for the `virtualenv` option in Pulumi.yaml."""
    if sys.prefix == sys.base_prefix:
        return ".venv"  # Pulumi creates it from requirements.txt.
    return shown_from(Path.cwd(), Path(sys.prefix))


def _own_requirement() -> str:
    """Return this package's line for requirements.txt.

    It uses a URL, because the package is not on PyPI and someone else could register the name there.
    """
    origin = json.loads(distribution("knative-stack").read_text("direct_url.json") or "{}")
    if not origin:
        return "# Add knative-stack here, by the URL or the wheel that you installed it from."
    git = origin.get("vcs_info")
    return f"knative-stack @ git+{origin['url']}@{git['commit_id']}" if git else f"knative-stack @ {origin['url']}"
