"""Each module is one story on a sandbox of its own, and its tests run in order."""

import pytest

from harness.project import Project
from knative_stack.sandbox.plane import Sandbox


@pytest.fixture(scope="module")
def project(real, source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("e2e")
    sandbox = Sandbox(folder / "sandbox")
    sandbox.tools.install_provider()
    sandbox.up(knative=True)
    yield Project(folder / "project", sandbox, source)
    sandbox.down()
