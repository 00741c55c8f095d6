"""Each module has a sandbox of its own. Its docstring says which of its tests depend on earlier ones."""

import pytest

from harness.project import fresh_project

# Pulumi then writes its state once, at the end, and is more than twice as quick. `with_checkpoints` undoes this.
QUICK = {
    "PULUMI_SKIP_CHECKPOINTS": "true",
    "GOGC": "400",
}


@pytest.fixture(scope="module")
def project(real, source, tmp_path_factory):
    with fresh_project(tmp_path_factory.mktemp("e2e"), source) as fresh:
        fresh.env |= QUICK
        yield fresh


@pytest.fixture
def with_checkpoints(project, monkeypatch):
    """For a test that kills `up`, and needs the state as Pulumi writes it by default."""
    monkeypatch.delitem(project.env, "PULUMI_SKIP_CHECKPOINTS")
