"""Two people share one state in a bucket. The server is rclone's, on loopback. One story, whose tests run in order."""

import shutil
import socket
import subprocess

import pytest

from harness import story
from harness.project import Project
from tests.e2e.observe import killed_after_steps, nothing_written, requests, until

UP = ("pulumi", "up", "--yes", "--skip-preview")


@pytest.fixture(scope="module")
def bucket(project, tmp_path_factory):
    """The environment that logs Pulumi in to it."""
    folder = tmp_path_factory.mktemp("s3")
    (folder / "state").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    rclone = project.sandbox.tools.conda(["rclone"]) / "rclone"
    command = [rclone, "serve", "s3", folder, "--addr", address, "--auth-key", "team,not-a-secret"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            until(lambda: address in (folder / "log").read_text())
            yield {
                "PULUMI_BACKEND_URL": f"s3://state?endpoint=http://{address}&use_path_style=true&region=us-east-1",
                "AWS_ACCESS_KEY_ID": "team",
                "AWS_SECRET_ACCESS_KEY": "not-a-secret",
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def team(project, bucket, tmp_path_factory):
    """Two checkouts of one project. The second writes its checkpoints, as Pulumi does by default."""
    second = Project(tmp_path_factory.mktemp("second"), project.sandbox, project.source)
    for person in (project, second):
        person.env |= bucket
    project.configure(story.DECLARED)
    project.run("pulumi", "stack", "init", project.stack)
    project.run(*UP)
    shutil.copy(project.stack_file, second.stack_file)
    return project, second


def test_what_one_installed_previews_empty_for_the_other(team):
    first, second = team
    output = second.run("pulumi", "preview", "--expect-no-changes").stdout
    assert "no changes to 72 objects" in output
    assert not (first.folder / ".pulumi").exists()


def test_a_killed_up_keeps_the_lock_until_it_is_cancelled_and_then_the_other_finishes(team):
    first, second = team
    workloads = {name: {"requests": {"cpu": "45m"}} for name in story.DECLARED["workloads"]}
    for person in team:
        person.configure(story.DECLARED, workloads=workloads)
    killed_after_steps(second, "updated", 2, cancel=False)
    with nothing_written(first):
        assert "the stack is currently locked" in first.run(*UP, expect=None).stdout
    first.run("pulumi", "cancel", "--yes")
    first.run(*UP)
    assert set(requests(first).values()) == {"45m"}
    second.run("pulumi", "preview", "--expect-no-changes")
