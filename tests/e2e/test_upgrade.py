from harness import story
from tests.e2e.observe import items, nothing_written, pods, requests
from tests.e2e.test_install import SIX

CONFIG = story.DECLARED | {"configMaps": {"config-domain": {"apps.example.com": ""}}}


def step_to(project, version):
    project.configure(CONFIG, version=version)
    report, running = project.cli("diff", expect=1), pods(project)
    project.up()
    assert report.count("restarts 1 pod") == len(running.keys() - pods(project).keys()) >= 5
    assert requests(project) == SIX
    assert {d["metadata"]["labels"]["app.kubernetes.io/version"] for d in items(project, "deploy", "-A")} == {
        version[1:]
    }
    project.cli("verify", "--wait", "60")
    project.pulumi("preview", "--expect-no-changes")
    return report


def test_skipping_a_minor_is_refused_before_any_write(project):
    story.install_by_hand(project, "v1.21.1")
    project.configure(CONFIG, version="v1.23.0")
    with nothing_written(project):
        assert "v1.21.1 → v1.22.x → v1.23.0" in project.up(fails=True)


def test_an_install_made_by_kubectl_is_adopted_and_upgraded_in_one_step(project):
    report = step_to(project, "v1.22.1")
    assert "Knative v1.21.1 → v1.22.1" in report
    assert "To keep it" not in report
    assert len(report.splitlines()) < 30


def test_the_next_minor(project):
    report = step_to(project, "v1.23.0")
    assert len(report.splitlines()) < 30


def test_a_rollback(project):
    assert "Knative v1.23.0 → v1.22.1" in step_to(project, "v1.22.1")


def test_back_to_the_start_and_up_again_with_no_kubectl_in_it(project):
    assert "this Kourier ships with" in step_to(project, "v1.21.1")
    assert "adopted" not in step_to(project, "v1.22.1")
