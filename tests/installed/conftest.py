"""The package as users get it: in a fresh environment, in another folder."""

import os
import shutil
import subprocess
import sys

import pytest

from harness import ROOT
from harness.project import Project
from knative_stack.sandbox.plane import Sandbox


def install(folder, requirement):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip = [folder / "bin" / "pip", "install", "--quiet", "--constraint", ROOT / "requirements.txt"]
    subprocess.run([*pip, requirement], check=True)
    return folder


@pytest.fixture(scope="session")
def from_wheel(tmp_path_factory):
    """Built from a copy without the two links, as git on Windows would leave it."""
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT, folder / "copy", symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    for link in ("components", "transforms"):
        (folder / "copy" / "knative_stack" / link).unlink()
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", folder, folder / "copy"], check=True)
    return install(folder / "venv", f"{next(folder.glob('*.whl'))}[sandbox]")


@pytest.fixture(scope="session")
def from_git(tmp_path_factory):
    return install(tmp_path_factory.mktemp("git") / "venv", f"git+file://{ROOT}")


@pytest.fixture
def user(real, source, tmp_path):
    """An empty folder, where only that environment's knative-stack can be found. The sandbox is not started."""
    sandbox = Sandbox(tmp_path / "sandbox")

    def with_environment(venv):
        project = Project(tmp_path / "work", sandbox, source)
        shutil.rmtree(project.folder)
        project.folder.mkdir()
        path = os.pathsep.join([str(venv / "bin"), *map(str, sandbox.tools.path()), os.defpath])
        project.env |= {"PATH": path, "KNATIVE_STACK_SANDBOX": str(sandbox.folder)}
        project.env.pop("PYTHONPATH", None)
        return project

    yield with_environment
    sandbox.down()
