"""What Pulumi takes without this program, which no tuning of ours can save."""

import shutil
from collections.abc import Iterator

from benchmarks.apps import APPS
from benchmarks.measure import Runs, repeated
from harness.project import Project

_EMPTY = "empty"


def measure(project: Project, rounds: int) -> Iterator[tuple[str, Runs]]:
    """On a project that has the many apps."""
    (folder := project.folder / _EMPTY).mkdir()
    shutil.copy(project.folder / "Pulumi.yaml", folder)
    (folder / ".venv").symlink_to(project.folder / ".venv")
    (folder / "__main__.py").touch()
    project.pulumi("-C", _EMPTY, "stack", "init", _EMPTY, "--no-select")
    yield "The preview of an empty program", repeated(project, f"pulumi -C {_EMPTY} preview -s {_EMPTY}", rounds)
    yield f"The refresh of {APPS} apps", repeated(project, "pulumi refresh --preview-only", rounds)
