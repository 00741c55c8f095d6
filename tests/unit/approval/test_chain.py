"""Records after a failed `up`, a lost receipt and a merge; and the `image` scope beyond Knative Services."""

import json
from dataclasses import replace

import pytest

from knative_stack.approval.records import record_path
from knative_stack.cluster.receipt import Receipt, ReceiptAndInventory
from knative_stack.kube.objects import to_yaml
from knative_stack.report import as_text
from tests.unit.team_model import Team, make_keys

IMAGE = "registry.example:5000/shop/web"


def declare_workload(folder, kind, image, **more):
    pod = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "main", "image": image, **more}]}}
    specs = {
        "CronJob": {"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": pod}}},
        "Deployment": {"selector": {"matchLabels": {"a": "b"}}, "template": pod},
        "Job": {"template": pod},
    }
    version, metadata = "batch/v1" if "Job" in kind else "apps/v1", {"name": "night", "namespace": "default"}
    workload = {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": specs[kind]}
    (folder / "night.yaml").write_text(to_yaml(workload))


@pytest.fixture
def kind():
    return "CronJob"


@pytest.fixture
def team(tmp_path, stack_of, release, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    declare_workload(tmp_path, kind, f"{IMAGE}:v1")
    keys = make_keys(tmp_path, monkeypatch, "founder", "ci", "oncall")
    team = Team(tmp_path, keys, stack_of, release, manifests=["night.yaml"])
    monkeypatch.setattr("knative_stack.cli.approve.review_stack", team.review)
    return team


@pytest.mark.parametrize("kind", ["CronJob", "Deployment", "Job"])
def test_the_image_scope_covers_any_declared_workload_also_after_a_failed_up(team, kind):
    for tag in ("v2", "v3"):
        team.web.update(image=f"{IMAGE}:{tag}", revision=f"web-{tag}")
        declare_workload(team.folder, kind, f"{IMAGE}:{tag}")
        team.sign("oncall")
        assert not team.review().decision.verdict.approved
        team.sign("ci")
        team.up(fails=tag == "v2")
    assert team.review().report.change.is_empty


@pytest.mark.parametrize(("image", "more"), [("evil.example/web:v2", {}), (f"{IMAGE}:v2", {"command": ["sh"]})])
def test_the_image_scope_covers_nothing_else_of_such_a_workload(team, image, more):
    declare_workload(team.folder, "CronJob", image, **more)
    team.sign("ci")
    assert "in more than images and traffic" in team.review().decision.verdict.nearest


def test_a_receipt_that_has_no_images_of_other_workloads_stays_as_it_is_and_lets_ci_ship(team):
    stored = json.loads(team.live.receipt.manifest()["data"]["receipt.json"])
    del stored["delegation"]["baseline"]["workloads"]
    data = {"receipt.json": json.dumps(stored, indent=1, sort_keys=True)}
    team.live.stored = ReceiptAndInventory(Receipt.of({"data": data}))
    team.up()
    assert team.live.receipt.manifest()["data"] == data
    declare_workload(team.folder, "CronJob", f"{IMAGE}:v2")
    team.sign("ci")
    team.up()


def fail(team, edit, signer, *, emergency=False):
    """Make a change whose `up` fails, and put the config back."""
    before = json.dumps(team.values)
    edit(team)
    failed = team.sign(signer, "down", emergency=emergency)
    team.up(fails=True)
    team.values = json.loads(before)
    return failed


def set_a_variable(team):
    team.web.update(env={"MODE": "b"})


def add_a_service(team):
    team.values["services"]["default/more"] = {"image": "more"}


@pytest.mark.parametrize("edit", [set_a_variable, add_a_service])
@pytest.mark.parametrize("is_reverted", [False, True], ids=["record kept", "record reverted"])
def test_a_failed_emergency_that_is_undone_under_restore_waits_for_an_approver(team, cli, edit, is_reverted):
    failed = fail(team, edit, "oncall", emergency=True)
    if is_reverted:
        record_path(team.records, failed).unlink()
    team.sign("oncall")
    team.up()
    (warning,) = team.emergencies()
    assert ("may have been an emergency" if is_reverted else f"Change {failed} was signed as an emergency") in warning
    cli("approve", "--key", "founder", "--yes")
    assert not team.emergencies()


def test_undoing_an_approvers_failed_change_or_a_reverted_image_is_no_emergency(team):
    fail(team, set_a_variable, "founder")
    team.sign("oncall")
    team.up()
    shipped = fail(team, lambda team: team.web.update(image=f"{IMAGE}:v2", revision="web-v2"), "ci")
    record_path(team.records, shipped).unlink()
    team.sign("ci")
    team.up()
    assert not team.emergencies()


def test_the_first_record_does_not_count_again_once_the_receipt_is_deleted(team):
    for scale in (1, None):
        team.web.update(minScale=scale)
        team.sign("founder")
        team.up()
    first = record_path(team.records, team.first).read_text()
    team.live = replace(team.live, stored=ReceiptAndInventory(), objects={}, services={}, pods=[])
    verdict = team.review().decision.verdict
    assert (verdict.approved, verdict.nearest) == (None, f"{team.first}.yaml has been used already")
    assert team.sign("founder") != team.first, "The same install, signed again, is another change."
    team.up()
    assert record_path(team.records, team.first).read_text() == first


@pytest.mark.parametrize("later_changes", [1, 2])
def test_a_record_that_a_parallel_branch_overtook_says_so(team, later_changes):
    team.web.update(minScale=1)
    superseded = team.sign("founder")
    team.web.pop("minScale")
    for scale in range(later_changes):
        team.values["services"]["default/web-admin"].update(maxScale=scale + 5)
        last = team.sign("founder")
        team.up()
    team.web.update(minScale=1)
    expected = f"{superseded}.yaml was made before the last completed change, {last}, which has superseded it."
    assert expected in as_text(team.review().report)
    team.web.update(minScale=2)
    assert "nearest record" not in as_text(team.review().report)
