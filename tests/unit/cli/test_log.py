import json
import re
import subprocess
from dataclasses import replace

import pytest

from knative_stack.approval.commits import commits_of
from knative_stack.approval.records import Record, record_path
from knative_stack.cluster.receipt import ReceiptAndInventory
from knative_stack.kube.paths import container
from tests.unit.cluster_model import edited
from tests.unit.team_model import WEB, Team, make_keys


@pytest.fixture
def team(tmp_path, stack_of, release, monkeypatch):
    monkeypatch.chdir(tmp_path)
    team = Team(tmp_path, make_keys(tmp_path, monkeypatch, "founder", "ci", "oncall"), stack_of, release)
    monkeypatch.setattr("knative_stack.cli.log.open_stack", lambda name: team.stack)
    return team


@pytest.fixture
def log(team, cli, monkeypatch):
    monkeypatch.setattr("knative_stack.cli.log._read_cluster", lambda stack: team.live)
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
        f"{third} follows {second}, which has no approval record in this clone"
    ]
    record_path(team.records, third).unlink()
    assert f"last completed change is {third}, which has no approval record" in log()["gaps"][0]


def test_a_deleted_receipt_is_a_gap_before_and_after_the_next_change(team, log):
    second = change(team, 1)
    team.live.stored = ReceiptAndInventory()
    assert "The cluster has no receipt" in log()["gaps"][0]
    anew = team.sign("founder")
    team.up()
    assert outcomes(log()) == [(team.first, "completed"), (second, "unknown"), (anew, "completed")]
    assert f"{anew} has no previous change" in log("--offline")["gaps"][0]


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
    team.live.stored = ReceiptAndInventory(
        replace(team.live.receipt, change="0000aaaa", approvers=None, delegation=None)
    )


def test_approval_that_was_turned_off_with_no_signature_is_a_gap_also_once_it_is_on_again(team, log):
    second = change(team, 1)
    turn_approval_off_unsigned(team)
    assert f"Approval was turned off after {second}, but there is no signed record" in log()["gaps"][0]
    change(team, 2)
    assert f"Approval was turned off after {second}, but there is no signed record" in log("--offline")["gaps"][0]


def test_approval_that_an_approver_turned_off_is_no_gap(team, log):
    team.values["approval"]["required"] = False
    change(team, 1)
    team.live.stored = ReceiptAndInventory(replace(team.live.receipt, change="0000aaaa"))
    assert log()["gaps"] == []
    team.values["approval"]["required"] = True
    change(team, 2)
    assert log()["gaps"] == []


def test_approvers_that_were_edited_out_of_the_receipt_are_a_gap(team, log):
    team.live.stored = ReceiptAndInventory(replace(team.live.receipt, approvers=None, delegation=None))
    ci = team.values["approval"].pop("delegates")["ci"]
    team.values["approval"]["approvers"] = {"founder": ci["key"]}
    usurped = team.sign("ci")
    assert log()["gaps"] == [
        f"{usurped} was signed under approvers or delegates that differ from those in force after {team.first}."
    ]


def ship(team, tag, *, fails=False, **more):
    team.web.update(image=f"registry.example:5000/shop/web:{tag}", revision=f"web-{tag}", **more)
    signed = team.sign("ci")
    team.up(fails=fails)
    return signed


def test_each_image_and_split_is_shown_from_old_to_new(team, cli, log):
    ship(team, "v2", traffic=[{"revision": "web-v1", "percent": 90}, {"percent": 10}])
    first, second = cli("log").split("\n\n")
    assert "containers[user-container].image   registry.example:5000/shop/web:v1" in first
    assert second.splitlines()[-3:] == [
        "  Service/default/web changed",
        "    containers[user-container].image   registry.example:5000/shop/web:v1 → registry.example:5000/shop/web:v2",
        "    spec.traffic   web-v1 100% → 90%, web-v2 0% → 10%",
    ]
    assert log()["changes"][1]["objects"][0]["fields"][0]["new"].endswith("web:v2")


def test_it_can_be_narrowed_to_one_object(team, cli, log):
    scaled = change(team, 1)
    team.values["services"]["default/web-admin"].update(minScale=2)
    team.sign("founder")
    for name in ("Service/default/web", "default/web", "web"):
        assert [entry["id"] for entry in log("--object", name)["changes"]] == [team.first, scaled]
    text = cli("log", "--object", "web")
    assert 'min-scale"]   (none) → 1' in text
    assert "web-admin" not in text
    assert 'Did you mean "Service/default/web"?' in cli("log", "--object", "Service/default/wbe")


def test_a_failed_change_is_called_failed_before_and_after_it_is_taken_back(team, log):
    never_run = change(team, 1, completed=False)
    team.web.pop("minScale")
    failed = ship(team, "v2", fails=True)
    assert dict(outcomes(log())) == {team.first: "completed", never_run: "pending", failed: "failed"}
    fixed = ship(team, "v3")
    expected = {team.first: "completed", never_run: "overtaken", failed: "failed", fixed: "completed"}
    assert dict(outcomes(log())) == expected
    assert [entry["supersededBy"] for entry in log()["changes"] if entry["id"] == never_run] == [fixed]


def test_a_value_that_was_set_by_hand_does_not_make_a_change_failed(team, log):
    team.web.update(image="registry.example:5000/shop/web:v2")
    signed = team.sign("ci")
    image = (*container("user-container"), "image")
    team.live.objects[WEB] = edited(team.live.objects[WEB], image, team.web["image"])
    assert outcomes(log())[-1] == (signed, "pending")


def test_a_delegates_record_is_held_to_its_scopes_whatever_it_says_that_it_needs(team, cli, log):
    ship(team, "v2")
    team.web.update(env={"MODE": "b"})
    sneaked = team.sign("ci")
    assert Record.read(record_path(team.records, sneaked)).statement.needs == []
    assert [bool(entry["objection"]) for entry in log()["changes"]] == [False, False, True]
    assert "Not acceptable: it is signed by the delegate ci (image, traffic), who may not sign" in cli("log")
    assert log()["gaps"] == []
    team.live.stored = ReceiptAndInventory(replace(team.live.receipt, change=sneaked))
    (gap,) = log()["gaps"]
    assert gap.startswith(f"{sneaked} was applied, although its record is signed by the delegate ci")
    assert "env[MODE].value is changed" in gap


def test_restore_does_not_pass_for_a_change_of_the_config(team, log):
    team.web.update(env={"MODE": "b"})
    team.sign("oncall")
    assert "the config differs from that of the last completed change" in log()["changes"][-1]["objection"]


def test_the_commit_that_brought_each_record_is_named_and_a_shallow_clone_guesses_none(team, cli, log, tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgSign=false"]
        return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout.strip()

    def commit():
        git("add", "changes")
        git("commit", "-m", "Sign")
        return git("rev-parse", "--short", "HEAD")

    assert log()["changes"][0]["commit"] is None
    git("init")
    first = commit()
    change(team, 1)
    second = commit()
    change(team, 2)
    assert [entry["commit"] for entry in log()["changes"]] == [first, second, None]
    assert f"signed by founder (approver) · commit {second}" in cli("log")
    git("clone", "--depth=1", tmp_path.as_uri(), "shallow")
    assert commits_of(tmp_path / "shallow" / "changes" / "test") == {}
