import json
import re
from dataclasses import replace

import pytest

from knative_stack.approval.history import Cluster
from knative_stack.approval.records import record_path
from knative_stack.cluster.ledger import Ledger
from tests.unit.team_model import Team, make_keys


@pytest.fixture
def team(tmp_path, stack_of, release, monkeypatch):
    monkeypatch.chdir(tmp_path)
    team = Team(tmp_path, make_keys(tmp_path, monkeypatch, "founder", "ci", "oncall"), stack_of, release)
    monkeypatch.setattr("knative_stack.cli.log.open_stack", lambda name: team.stack)
    return team


@pytest.fixture
def log(team, cli, monkeypatch):
    monkeypatch.setattr("knative_stack.cli.log._read_cluster", lambda stack: Cluster(team.live.uid, team.live.receipt))
    return lambda *options: json.loads(cli("log", "--format", "json", *options))


def change(team, scale, *, completed=True):
    team.web.update(minScale=scale)
    signed = team.sign("founder")
    if completed:
        team.up()
    return signed


def outcomes(history):
    return [(entry["id"], entry["outcome"]) for entry in history["changes"]]


def test_changes_come_in_the_order_of_the_chain_each_with_its_outcome(team, log):
    dropped, second, third = change(team, 1, completed=False), change(team, 2), change(team, 3)
    waiting = change(team, 4, completed=False)
    known = [(team.first, "completed"), (dropped, "overtaken"), (second, "completed"), (third, "completed")]
    assert outcomes(log()) == [*known, (waiting, "pending")]
    assert outcomes(log("--offline")) == [*known, (waiting, "unknown")]
    assert log()["gaps"] == []


def test_the_text_tells_who_why_and_what(team, cli, log):
    team.web.update(env={"MODE": "b"})
    emergency = team.sign("oncall", "down\n00000000 · forged \x1b[2J", emergency=True)
    team.up()
    later = change(team, 1)
    text = re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "TIME", cli("log"))
    assert text.split("\n\n")[1].splitlines() == [
        f"{emergency} · TIME · completed · signed by oncall (delegate)",
        "  Reason: down\\n00000000 · forged \\u001b[2J",
        f"  Emergency, not countersigned. An approver signed the later change {later}.",
        f"  1 object changes, {len(team.live.objects) - 1} do not. Users may notice this change.",
        "  - Starts a new version of the app default/web. Once ready, it gets 100% of the requests.",
    ]


def test_a_removed_record_is_a_gap_also_at_the_end_of_the_chain(team, log):
    second, third = change(team, 1), change(team, 2)
    record_path(team.records, second).unlink()
    assert [gap.partition(".")[0] for gap in log("--offline")["gaps"]] == [
        f"{third} follows {second}, which has no record here"
    ]
    record_path(team.records, third).unlink()
    assert f"last completed change is {third}, which has no record" in log()["gaps"][0]


def test_a_deleted_receipt_is_a_gap_before_and_after_the_next_change(team, log):
    second = change(team, 1)
    team.live.ledger = Ledger()
    assert "The cluster has no receipt" in log()["gaps"][0]
    anew = team.sign("founder")
    team.up()
    assert outcomes(log()) == [(team.first, "completed"), (second, "unknown"), (anew, "completed")]
    assert f"{anew} follows no change" in log("--offline")["gaps"][0]


def test_an_edited_record_is_not_believed_and_a_damaged_one_is_named(team, log):
    path = record_path(team.records, change(team, 1))
    path.write_text(path.read_text().replace("Starts a new", "Starts no new"))
    (team.records / "broken.yaml").write_text("<<<<<<< HEAD\n")
    history = log("--offline")
    assert [(entry["signer"], entry["outcome"]) for entry in history["changes"]] == [
        ("founder", "unknown"),
        (None, "unknown"),
    ]
    assert "broken.yaml is not a change record" in history["gaps"][0]
    assert "edited afterwards" in history["gaps"][1]


def test_a_cluster_that_is_out_of_reach_is_no_error(team, cli):
    text = cli("log")
    assert f"{team.first} · " in text
    assert "The cluster was not read" in text


def turn_approval_off_unsigned(team):
    """As an `up` does after the receipt is deleted and `approval` is taken out of the config."""
    team.live.ledger = Ledger(replace(team.live.receipt, change="0000aaaa", approvers=None, delegation=None))


def test_approval_that_was_turned_off_with_no_signature_is_a_gap_also_once_it_is_on_again(team, log):
    second = change(team, 1)
    turn_approval_off_unsigned(team)
    assert f"Approval was turned off after {second}, and no record" in log()["gaps"][0]
    change(team, 2)
    assert f"Approval was turned off after {second}, and no record" in log("--offline")["gaps"][0]


def test_approval_that_an_approver_turned_off_is_no_gap(team, log):
    team.values["approval"]["required"] = False
    change(team, 1)
    team.live.ledger = Ledger(replace(team.live.receipt, change="0000aaaa"))
    assert log()["gaps"] == []
    team.values["approval"]["required"] = True
    change(team, 2)
    assert log()["gaps"] == []


def test_approvers_that_were_edited_out_of_the_receipt_are_a_gap(team, log):
    team.live.ledger = Ledger(replace(team.live.receipt, approvers=None, delegation=None))
    ci = team.values["approval"].pop("delegates")["ci"]
    team.values["approval"]["approvers"] = {"founder": ci["key"]}
    usurped = team.sign("ci")
    assert log()["gaps"] == [f"{usurped} was signed under other approvers or delegates than {team.first} left."]
