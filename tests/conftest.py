import os
from datetime import date

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from harness.source import NEIGHBOUR, NOTICE, find_source
from knative_stack.cli import main
from knative_stack.releases import Store, load_release, support

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

SOURCE = pytest.StashKey()


@pytest.fixture(scope="session", autouse=True)
def source(request, tmp_path_factory):
    os.environ["KUBECONFIG"] = os.devnull  # No test can reach a cluster that it did not start.
    os.environ.setdefault("GOGC", "400")  # The control plane and Pulumi then use more memory, and much less time.
    found = request.config.stash[SOURCE] = find_source(tmp_path_factory.mktemp("source"))
    return found


@pytest.fixture(scope="session")
def real(source):
    """For a test that the sample cannot stand in for."""
    if not source.is_real:
        (pytest.fail if NEIGHBOUR.parent.exists() else pytest.skip)("needs the real release")


@pytest.fixture(scope="session", autouse=True)
def calendar():
    """For the tests in this process, no release's support ever ends, so that none depends on the day."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(support, "today", lambda: date.min)
        yield


@pytest.fixture(scope="session")
def release(source, calendar, tmp_path_factory):
    return load_release(source.version, Store(source.lock.parent if source.lock else tmp_path_factory.mktemp("store")))


@pytest.fixture
def cli():
    """Runs a command in this process."""

    def run(*arguments, expect=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == expect, result.output
        return result.stdout if expect == 0 else result.output

    return run


def pytest_terminal_summary(terminalreporter, config):
    if SOURCE in config.stash and not config.stash[SOURCE].is_real:
        terminalreporter.write_line(NOTICE, yellow=True, bold=True)
