"""One install, made by kubectl, goes up and down through the releases. Each test starts where the last one ended."""

from harness import story
from knative_stack.releases import release_paths
from tests.e2e.observe import items, pods, requests
from tests.e2e.test_install import SIX

CONFIG = story.DECLARED | {"configMaps": {"config-domain": {"apps.example.com": ""}}}
ADDONS = ["hpa", "storageMigration"]
RUNNING = ("--field-selector", "status.phase=Running")


def step_to(project, version):
    """Go to the version, see that every Deployment and the one Job are of it, and return the report."""
    project.configure(CONFIG, version=version, addons=ADDONS)
    report, running = project.cli("diff", expect=1), pods(project, *RUNNING)
    project.up()
    assert report.count("restarts 1 pod") == len(running.keys() - pods(project).keys()) >= 6
    assert requests(project) == SIX | {"autoscaler-hpa": "30m"}
    workloads = items(project, "deployments,jobs", "-A")
    assert {each["metadata"]["labels"]["app.kubernetes.io/version"] for each in workloads} == {version[1:]}
    assert [each["status"]["succeeded"] for each in workloads if each["kind"] == "Job"] == [1]
    project.cli("verify", "--wait", "60")
    project.pulumi("preview", "--expect-no-changes")
    return report


def test_skipping_a_minor_is_refused_before_any_write(project):
    story.install_by_hand(project, "v1.21.1")
    project.kubectl("apply", "-f", release_paths("v1.21.1", addons=["hpa"])[-1])
    story.wait_for_rollouts(project)
    project.configure(CONFIG, version="v1.23.0")
    assert "v1.21.1 → v1.22.x → v1.23.0" in project.cli("diff", expect=2)


def test_an_upgrade_warns_of_an_addon_that_it_would_leave_behind(project):
    project.configure(CONFIG, version="v1.22.1")
    assert "add hpa to knative-stack:addons" in project.cli("diff", expect=1)


def test_an_install_made_by_kubectl_is_adopted_and_upgraded_in_one_step(project):
    report = step_to(project, "v1.22.1")
    assert "Knative v1.21.1 → v1.22.1" in report
    assert "To keep it" not in report
    assert len(report.splitlines()) < 40, report


def test_the_next_minor(project):
    report = step_to(project, "v1.23.0")
    assert len(report.splitlines()) < 40, report


def test_a_rollback(project):
    assert "Knative v1.23.0 → v1.22.1" in step_to(project, "v1.22.1")


def test_back_to_the_start_and_up_again_with_no_kubectl_in_it(project):
    assert "this Kourier ships with" in step_to(project, "v1.21.1")
    assert "adopted" not in step_to(project, "v1.22.1")
