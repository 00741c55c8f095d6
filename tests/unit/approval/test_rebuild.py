"""A delegate rebuilds a lost cluster, nobody else gains by that, and `log` goes on across clusters and reverts."""

import json
import subprocess
from dataclasses import replace

import pytest

from knative_stack.approval.records import Record, record_path
from knative_stack.cluster.receipt import ReceiptAndInventory
from knative_stack.errors import StackError
from knative_stack.knative.serving.names import CONTROLLER
from knative_stack.kube.objects import to_yaml
from tests.unit.cluster_model import cluster
from tests.unit.team_model import WEB, Team, make_keys

NEW = "5f0c0000-0000-4000-8000-00000000000b"
EMERGENCY = ("approve", "--key", "oncall", "--yes", "--emergency", "--reason", "lost")


@pytest.fixture
def keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_keys(tmp_path, monkeypatch, "founder", "ci", "oncall", "successor")


@pytest.fixture
def team(tmp_path, keys, stack_of, release, monkeypatch):
    team = Team(tmp_path, keys, stack_of, release)
    team.in_state = None
    monkeypatch.setattr("knative_stack.cli.approve.review_stack", team.review)
    monkeypatch.setattr("knative_stack.cli.approve.last_change_in_state", lambda stack: team.in_state)
    monkeypatch.setattr("knative_stack.cli.log.open_stack", lambda name: team.stack)
    monkeypatch.setattr("knative_stack.cli.log._read_cluster", lambda stack: team.live)
    # The made-up objects have no status. Times tell the order of two clusters' records, so none may be the same.
    monkeypatch.setattr("knative_stack.approval.rebuild.not_ready", lambda obj: None)
    times = (f"2999-01-01T00:00:{second:02}Z" for second in range(60))
    monkeypatch.setattr("knative_stack.approval.records._now", lambda: next(times))
    return team


def git(*arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgSign=false"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def commit():
    git("init")
    git("add", "changes")
    git("commit", "-m", "Sign")


def change(team, signer="founder", *, emergency=False, **values):
    team.web.update(values)
    signed = team.sign(signer, "why", emergency=emergency)
    team.up()
    return signed


def lose_the_cluster(team, by=None):
    team.values["cluster"] = {"context": "test", "uid": NEW}
    team.live = cluster(team.stack, team.release, by=by)


def log(cli):
    history = json.loads(cli("log", "--format", "json"))
    return [(entry["id"], entry["outcome"]) for entry in history["changes"]], history["gaps"]


@pytest.mark.parametrize("has_state", [True, False])
def test_on_call_rebuilds_in_an_emergency_and_the_log_stays_complete(team, cli, has_state):
    shipped = change(team, "ci", image="registry.example:5000/shop/web:v2", revision="web-v2")
    lose_the_cluster(team)
    if has_state:
        team.in_state = shipped
        team.web.update(minScale=1)
    refusal = cli("approve", "--key", "oncall", "--yes", expect=2)
    assert "the delegate oncall with --emergency --reason TEXT" in refusal
    assert "may not declare an emergency" in cli(*[word.replace("oncall", "ci") for word in EMERGENCY], expect=2)
    cli(*EMERGENCY)
    team.up()
    rebuilt = team.live.receipt.change
    assert f"Change {rebuilt} was signed as an emergency" in team.emergencies()[0]
    assert "Countersigned by founder" in cli("approve", "--key", "founder", "--yes")
    assert not team.emergencies()
    assert log(cli) == ([(each, "completed") for each in (team.first, shipped, rebuilt)], [])
    assert f"New cluster: {NEW}, in place of " in cli("log")


def test_an_emergency_on_the_lost_cluster_still_waits_for_an_approver(team, cli):
    change(team, "oncall", emergency=True, minScale=1)
    lose_the_cluster(team)
    cli(*EMERGENCY)
    team.up()
    assert len(team.emergencies()) == 2


@pytest.mark.parametrize("missing", [[WEB], []], ids=["half-way", "before the receipt"])
def test_the_record_resumes_a_rebuild_that_failed(team, cli, missing):
    lose_the_cluster(team)
    signed = team.sign("oncall", "lost", emergency=True)
    team.up(fails=True)
    for ref in missing:
        del team.live.objects[ref]
    assert team.review().decision.verdict.approved == signed
    team.up()
    assert team.live.receipt.delegation.emergencies == [signed]


def test_a_rebuild_that_failed_half_way_can_be_signed_again_with_a_corrected_config(team, cli):
    lose_the_cluster(team)
    failed = team.sign("oncall", "lost", emergency=True)
    team.up(fails=True)
    del team.live.objects[WEB]
    corrected = change(team, "oncall", emergency=True, minScale=1)
    outcomes, gaps = log(cli)
    assert (outcomes[1:], gaps) == ([(failed, "failed"), (corrected, "completed")], [])
    assert len(team.emergencies()) == 2


def is_refused(team, cli, reason):
    """Whether `approve` refuses for that reason, and the gate refuses a record that was made without `approve`."""
    said = cli(*EMERGENCY, expect=2)
    plain = team.review().decision.change
    claimed = plain.approvers.model_copy(update={"delegates_before": plain.approvers.delegates_after})
    forged = Record.of(plain.model_copy(update={"approvers": claimed}), [])
    forged.signed_with(team.folder / "oncall", "lost", emergency=True).write(team.records / "forged.yaml")
    return reason in said and not team.review().decision.verdict.approved


@pytest.mark.parametrize(
    ("rebuilder", "later_changes", "reason"),
    [
        (None, 0, "has run on another cluster"),
        (None, 1, "its receipt has been deleted"),
        ("oncall", 0, "a new receipt is written on a cluster that already runs the stack, which needs an approver"),
        ("oncall", 1, "its receipt has been deleted"),
        ("founder", 0, "which needs an approver"),
    ],
)
def test_deleting_the_receipt_is_no_rebuild(team, cli, rebuilder, later_changes, reason):
    if rebuilder:
        lose_the_cluster(team)
        change(team, rebuilder, emergency=True)
    for scale in range(later_changes):
        change(team, minScale=scale + 1)
    team.live = replace(team.live, stored=ReceiptAndInventory())
    team.web.update(env={"MODE": "b"})
    assert is_refused(team, cli, reason)


def test_a_cluster_that_has_knative_already_is_no_new_one(team, cli):
    lose_the_cluster(team, by="kubectl")
    team.live.objects = {CONTROLLER: team.live.objects[CONTROLLER]}
    assert is_refused(team, cli, "Knative is installed on this cluster already")


def test_a_rebuild_cannot_change_the_approval_settings(team, cli):
    lose_the_cluster(team)
    team.values["approval"]["delegates"]["oncall"]["may"].append("image")
    assert is_refused(team, cli, f"differ from those that an approver last signed, in {team.first}")


def test_reverting_a_delegates_dismissal_does_not_bring_it_back(team, cli):
    commit()
    oncall = team.values["approval"]["delegates"].pop("oncall")
    dismissed = change(team)
    commit()
    git("revert", "--no-edit", "HEAD")
    team.values["approval"]["delegates"]["oncall"] = oncall
    lose_the_cluster(team)
    assert is_refused(team, cli, f"last signed, in {dismissed}")


def test_a_record_that_names_its_own_signer_as_the_approver_appoints_nobody(team, cli, keys):
    team.values["approval"]["delegates"]["oncall"]["may"].append("image")
    honest = team.review().decision.change
    approvers = honest.approvers.model_copy(update={"before": {"founder": keys["oncall"]}})
    forged = Record.of(honest.model_copy(update={"approvers": approvers}), []).signed_with(team.folder / "oncall")
    forged.write(record_path(team.records, forged.change.id))
    lose_the_cluster(team)
    assert is_refused(team, cli, "its signer was never appointed")


def test_an_approver_who_has_handed_over_still_vouches_for_the_delegates(team, cli, keys):
    team.values["approval"]["approvers"] = {"successor": keys["successor"]}
    change(team)
    lose_the_cluster(team)
    assert "Signed by oncall" in cli(*EMERGENCY)


def test_a_limited_delegate_cannot_rebuild(team, cli):
    team.values["approval"]["delegates"]["oncall"]["namespaces"] = ["default"]
    change(team)
    lose_the_cluster(team)
    assert is_refused(team, cli, "needs the scope emergency for the whole cluster")


def test_the_log_points_out_an_approver_who_appointed_themselves_on_the_new_cluster(team, cli, keys):
    lose_the_cluster(team)
    team.values["approval"]["approvers"] = {"founder": keys["successor"]}
    with pytest.raises(StackError, match="is not the key of an approver"):
        team.sign("oncall", "lost", emergency=True)
    usurped = change(team, "successor")
    assert log(cli)[1] == [
        f"{usurped} was signed under approvers or delegates that differ from those in force after {team.first}."
    ]


def test_a_revert_that_removes_a_record_leaves_the_log_complete_and_a_withdrawn_record_stays_out(team, cli):
    commit()
    reverted = change(team, minScale=1)
    commit()
    git("revert", "--no-edit", "HEAD")
    assert not record_path(team.records, reverted).exists()
    team.web.update(minScale=7)
    team.sign("founder")
    commit()
    git("revert", "--no-edit", "HEAD")
    back = change(team, minScale=None)
    assert log(cli) == ([(each, "completed") for each in (team.first, reverted, back)], [])
    assert "It was read from git's history." in cli("log")


def test_the_log_says_when_a_secret_changed_and_shows_no_value(team, cli):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db", "namespace": "default"}}
    team.values["manifests"] = ["db.yaml"]
    for value in ("Zmlyc3Q=", "c2Vjb25k"):
        (team.folder / "db.yaml").write_text(to_yaml(secret | {"data": {"password": value}}))
        change(team)
    assert cli("log").splitlines()[-2:] == ["  Secret/default/db changed", "    data.password   (secret) → (secret)"]
