"""The adoption of a hand-made install, with approval required. One story: each test needs the ones before it."""

import shutil
from dataclasses import replace

import pytest

from harness import story
from harness.project import Project
from knative_stack.approval.records import Record
from knative_stack.approval.signatures import sign
from knative_stack.kube.objects import canonical_json
from knative_stack.releases import release_paths
from tests.e2e.observe import everything, items, killed_afterwards, nothing_written, one, pods, requests, until


def identities(project):
    objects = everything(project)
    for name in ("receipt", "inventory"):
        objects.pop(f"ConfigMap/knative-serving/knative-stack-{name}", None)
    found = {name: (obj["metadata"]["uid"], obj.get("spec", {}).get("clusterIP")) for name, obj in objects.items()}
    return found, {name: pod["metadata"]["uid"] for name, pod in pods(project).items()}


def approve(project, key="founder"):
    before = set(project.folder.glob("changes/*/*"))
    project.cli("approve", "-s", project.stack, "--key", key, "--yes")
    (record,) = set(project.folder.glob("changes/*/*")) - before
    return record


def refused(project):
    with nothing_written(project):
        output = project.up(fails=True)
    assert "Traceback" not in output
    return output


def blocking(project):
    """Why `up` would wait for a signature. The tests with `refused` show that it then does."""
    (finding,) = (finding for finding in project.report()["findings"] if finding["level"] == "held")
    return finding["message"]


def drift(project, deployment="activator", cpu="300m"):
    story.set_request(project, deployment, cpu)
    story.wait_for_rollouts(project)


@pytest.fixture(scope="module")
def captured(project):
    story.install_by_hand(project)
    founder = project.new_key("founder")
    text = project.cli("capture", "--context", "sandbox")
    return f"{text}  knative-stack:approval: {{required: true, approvers: {{founder: {founder}}}}}\n"


def test_the_captured_config_differs_in_nothing_where_kubectl_diff_does(project, captured):
    project.write(captured)
    assert "72 adopted, no field changes" in project.cli("diff")
    theirs = project.kubectl("diff", "-f", release_paths("v1.22.0", project.folder)[1], expect=1)
    assert sum("WebhookConfiguration" in line for line in theirs.splitlines() if line.startswith("diff ")) == 2


def test_adoption_needs_approval(project):
    assert "Not approved. Next: knative-stack approve -s sandbox --key FILE" in refused(project)


def test_adoption_restarts_no_pod_and_resumes_after_each_kill_under_one_approval(project, with_checkpoints):
    before, record = identities(project), approve(project)
    for kind, number in (("crd", 3), ("clusterroles", 4), ("deployments", 2)):
        with killed_afterwards(project, "pulumi", "up", "--yes", "--skip-preview"):
            until(lambda: len(items(project, kind, "-A", "-l", "knative-stack/stack")) >= number)  # noqa: B023
        project.pulumi("cancel", "--yes")
    project.pulumi("refresh", "--yes", "--skip-preview", "--clear-pending-creates")
    output = project.pulumi("up", "--yes")
    assert "Approved by founder" in output
    assert "not as reported" not in output
    assert identities(project) == before
    assert "Verified: 72 objects" in project.cli("verify")
    assert project.report()["change"]["follows"] == record.stem


def test_drift_shows_as_one_field_in_a_plain_preview(project):
    drift(project)
    output = project.pulumi("preview")
    assert "1 object changes, 71 do not" in output
    assert "containers[activator].resources.requests.cpu   300m → 50m   (300m was set by kubectl-set)" in output
    assert "Deployment knative-knative-serving/activator update" in output


def test_a_used_approval_is_refused_after_ups_own_preview_too(project):
    with nothing_written(project):
        output = project.pulumi("up", "--yes", fails=True)
    assert "Not approved" in output
    assert "nearest record" not in output


def test_a_strangers_signature_is_refused(project):
    project.new_key("stranger")
    assert "not the key of an approver" in project.cli("approve", "--key", "stranger", "--yes", expect=2)
    path = approve(project)
    record = Record.read(path)
    replace(record, signature=sign(canonical_json(record.content), project.folder / "stranger")).write(path)
    assert "is not signed by a current approver" in blocking(project)
    path.unlink()


def test_an_edited_record_is_refused(project):
    record = approve(project)
    signed = record.read_text()
    record.write_text(signed.replace("restarts: 1", "restarts: 0"))
    assert "was edited afterwards" in blocking(project)
    record.write_text(signed)


def test_a_config_change_after_the_approval_is_refused(project, captured):
    project.write(captured.replace("cpu: 30m", "cpu: 35m", 1))
    output = blocking(project)
    assert "was made for another config" in output
    assert "Deployment/knative-serving/autoscaler containers[autoscaler].resources.requests.cpu" in output
    project.write(captured)


def test_new_drift_after_the_approval_is_refused(project):
    drift(project, "autoscaler", "90m")
    assert "does not list" in blocking(project)
    drift(project, "autoscaler", "30m")


@pytest.mark.parametrize("field", ["stack", "cluster"])
def test_the_approval_of_another_stack_or_cluster_is_refused(project, field, tmp_path):
    own = {"stack": "sandbox", "cluster": project.sandbox.uid()}[field]
    project.cli("diff", "--save", tmp_path / "change.yaml", expect=1)
    saved = (tmp_path / "change.yaml").read_text()
    (tmp_path / "change.yaml").write_text(saved.replace(f'"{own}"', own).replace(f"{field}: {own}", f"{field}: other"))
    (project.folder / "changes").rename(tmp_path / "kept")
    project.cli("approve", "--key", "founder", "--record", tmp_path / "change.yaml", "--yes")
    (record,) = project.folder.glob("changes/*/*")
    (project.folder / "changes" / "sandbox").mkdir(exist_ok=True)
    record.rename(project.folder / "changes" / "sandbox" / record.name)
    assert f"is for the {field} other" in blocking(project)
    shutil.rmtree(project.folder / "changes")
    (tmp_path / "kept").rename(project.folder / "changes")


def test_the_approved_change_goes_through(project):
    assert "Approved by founder" in project.up()
    assert requests(project)["activator"] == "50m"
    project.cli("verify", "--wait", "60")


def test_a_second_stack_is_refused(project, captured, tmp_path):
    second = Project(tmp_path, project.sandbox, project.source, "second")
    second.write(captured.partition("  knative-stack:approval")[0])
    assert "The stack sandbox owns 73 objects" in second.cli("diff", expect=2)


def assert_destroy_is_stopped(project):
    """Also with the flag that Pulumi's first error suggests."""
    destroy = ("destroy", "--yes", "--skip-preview")
    with nothing_written(project):
        assert "has delete hooks registered" in project.pulumi(*destroy, fails=True)
        assert "Nothing was written. Not approved" in project.pulumi(*destroy, "--run-program", fails=True)


def test_turning_approval_off_needs_approval(project, captured):
    project.write(captured.replace("required: true", "required: false"))
    assert "Not approved" in blocking(project)
    assert "Approvers: founder" in project.cli("diff", expect=1)
    project.write(captured)


def test_lost_state_is_recovered_with_no_approval_and_no_restart(project):
    before, receipt = identities(project), one(project, "cm/knative-stack-receipt", "-n", "knative-serving")["data"]
    shutil.rmtree(project.folder / ".pulumi")
    assert "no changes to 72 objects" in project.up()
    assert identities(project) == before
    assert one(project, "cm/knative-stack-receipt", "-n", "knative-serving")["data"] == receipt


def test_destroy_is_stopped_where_the_receipt_is_missing_as_on_another_cluster(project):
    project.kubectl("delete", "cm/knative-stack-receipt", "-n", "knative-serving")
    assert_destroy_is_stopped(project)
