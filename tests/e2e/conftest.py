"""Each module has a sandbox of its own. Its docstring says which of its tests depend on earlier ones."""

import os
import subprocess
import sys

import pytest

from harness.project import fresh_project

# Pulumi then writes its state once, at the end, and is more than twice as quick. `with_checkpoints` undoes this.
QUICK = {"PULUMI_SKIP_CHECKPOINTS": "true"}


@pytest.fixture(scope="session")
def quick_pip(tmp_path_factory):
    """A folder with a `pip` module that repeats the real one's list of packages.

    Pulumi asks pip for that list before every run. It takes a second, and the virtualenv never changes here.
    """
    arguments = ["list", "-v", "--format", "json"]
    packages = subprocess.check_output([sys.executable, "-m", "pip", *arguments], text=True)
    folder = tmp_path_factory.mktemp("pip")
    (folder / "pip.py").write_text(f"import sys\nassert sys.argv[1:] == {arguments}, sys.argv\nprint({packages!r})\n")
    return folder


@pytest.fixture(scope="module")
def project(real, source, quick_pip, tmp_path_factory):
    with fresh_project(tmp_path_factory.mktemp("e2e"), source) as fresh:
        folders = filter(None, [str(quick_pip), fresh.env.get("PYTHONPATH")])
        fresh.env |= QUICK | {"PYTHONPATH": os.pathsep.join(folders)}
        yield fresh


@pytest.fixture
def with_checkpoints(project, monkeypatch):
    """For a test that kills `up`, and needs the state as Pulumi writes it by default."""
    monkeypatch.delitem(project.env, "PULUMI_SKIP_CHECKPOINTS")
