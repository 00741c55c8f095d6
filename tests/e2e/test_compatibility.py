"""What the first release stored goes on under this code. One story, whose tests run in order.

It begins on conda-forge's Pulumi, which has no resource hooks.
"""

import io
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import ROOT, story
from harness.project import Project, fresh_project
from knative_stack.sandbox.plane import Sandbox
from tests.e2e.conftest import QUICK
from tests.e2e.observe import nothing_written, one, pods, requests

FIRST_RELEASE = "f0bd765"
CONFIG = story.DECLARED | {
    "manifests": ["extra.yaml"],
    "services": {"shop/web": {"image": "dev.local/web", "tolerations": "key=a,operator=exists", "timeoutSeconds": 60}},
    "configMaps": {"config-domain": {"apps.example.com": ""}},
}


@pytest.fixture(scope="module")
def project(real, source, tmp_path_factory):
    with fresh_project(tmp_path_factory.mktemp("compatibility"), source, current_pulumi=False) as fresh:
        fresh.env |= QUICK
        yield fresh


@pytest.fixture(scope="module")
def first(project, tmp_path_factory):
    """The same project, run by the first release's code."""
    code = tmp_path_factory.mktemp("first-release")
    archive = subprocess.run(["git", "-C", ROOT, "archive", FIRST_RELEASE], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(code, filter="data")
    old = Project(project.folder, project.sandbox, project.source)
    old.env |= QUICK | {"PYTHONPATH": str(code)}
    assert "No such command" in old.cli("log", expect=2)
    return old


@pytest.fixture(scope="module")
def config(project, first):
    shutil.copy(Path(__file__).with_name("extra.yaml"), project.folder)
    config = CONFIG | {"approval": {"required": True, "approvers": {"founder": project.new_key("founder")}}}
    first.configure(config)
    first.cli("approve", "--key", "founder", "--yes")
    first.up()
    return config


@pytest.fixture
def current(project):
    """The same project on the current Pulumi."""
    upgraded = Project(project.folder, Sandbox(project.sandbox.folder, current_pulumi=True), project.source)
    upgraded.env |= QUICK
    return upgraded


def with_request(config, cpu):
    return config | {"workloads": config["workloads"] | {"autoscaler": {"requests": {"cpu": cpu}}}}


def test_its_install_previews_empty_and_the_report_says_what_this_pulumi_lacks(project, config):
    output = project.pulumi("preview", "--expect-no-changes")
    assert "no changes" in output
    assert output.count("This Pulumi has no resource hooks") == 1


def test_a_pulumi_without_hooks_makes_a_signed_change(project, config):
    project.configure(with_request(config, "35m"))
    assert "Not approved" in project.up(fails=True)
    project.cli("approve", "--key", "founder", "--yes")
    project.up()
    assert requests(project)["autoscaler"] == "35m"


def test_a_change_that_it_signed_goes_through_on_the_current_pulumi_and_restarts_nothing_else(current, first, config):
    running, service = pods(current), one(current, "ksvc/web", "-n", "shop")
    current.pulumi("preview", "--expect-no-changes")
    first.configure(with_request(config, "40m"))
    first.cli("approve", "--key", "founder", "--yes")
    assert "Approved by founder" in current.up()
    assert [name.split("/")[2].split("-")[0] for name in running.keys() - pods(current).keys()] == ["autoscaler"]
    assert one(current, "ksvc/web", "-n", "shop")["spec"] == service["spec"]
    with nothing_written(current):
        current.pulumi("up", "--yes", "--expect-no-changes")
