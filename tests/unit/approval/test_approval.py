import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from knative_stack.approval.records import Record
from knative_stack.approval.verdict import find_approval
from knative_stack.changes import Action
from knative_stack.changes.summary import Approvers, Change, FieldChange, ObjectSummary
from knative_stack.errors import StackError
from knative_stack.report import as_text, report_of_record
from tests.unit.team_model import make_keys

CPU = FieldChange(path="cpu", old="300m", new="50m", set_by="kubectl-set")
ACTIVATOR = ObjectSummary(object="Deployment/n/activator", action="changed", restarts=1, fields=[CPU])
GONE = ObjectSummary(object="Service/n/old", action="deleted")


@pytest.fixture
def keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_keys(tmp_path, monkeypatch, "founder", "stranger")


@pytest.fixture
def change(keys):
    listed = {"founder": keys["founder"]}
    fixed = {"stack": "prod", "cluster": "uid", "follows": "00000001", "desired": "abc", "version": "v1.22.0"}
    return Change(
        **fixed,
        installed="v1.22.0",
        approvers=Approvers(before=listed, after=listed),
        objects=[ACTIVATOR, GONE],
        unchanged=70,
    )


@pytest.fixture
def record(change, tmp_path, cli):
    Record.of(change, ["A note."]).write(tmp_path / "saved.yaml")
    assert "300m → 50m" in cli("approve", "--record", "saved.yaml", "--key", "founder", "--yes")
    return tmp_path / "changes" / "prod" / f"{change.id}.yaml"


def test_a_saved_change_is_approved_with_no_cluster_and_no_project(change, record):
    assert (find_approval(change, record.parent).approved, find_approval(change, record.parent).approver) == (
        change.id,
        "founder",
    )


def test_the_signature_survives_gits_line_endings(change, record):
    record.write_bytes(b"\xef\xbb\xbf" + record.read_bytes().replace(b"\n", b"\r\n"))
    assert find_approval(change, record.parent).approved


def test_what_remains_of_an_approved_change_is_approved_and_keeps_its_id(change, record):
    assert find_approval(change.model_copy(update={"objects": [GONE]}), record.parent).approved == change.id


@pytest.mark.parametrize(("signed", "is_approved"), [("replaced", True), ("changed", False)])
def test_a_replacement_that_stopped_after_its_deletion_is_finished(change, tmp_path, signed, is_approved):
    def with_action(action):
        return change.model_copy(update={"objects": [ACTIVATOR.model_copy(update={"action": Action(action)})]})

    Record.of(with_action(signed), []).signed_with(tmp_path / "founder").write(tmp_path / "records" / "one.yaml")
    assert bool(find_approval(with_action("created"), tmp_path / "records").approved) == is_approved


def test_a_used_record_allows_nothing_more_not_even_a_deletion_that_it_lists(change, record):
    assert not find_approval(
        change.model_copy(update={"objects": [GONE], "follows": change.id}), record.parent
    ).approved
    assert (
        "has been used already"
        in find_approval(change.model_copy(update={"follows": change.id}), record.parent).nearest
    )


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"stack": "test"}, "is for the stack prod"),
        ({"cluster": "other"}, "is for the cluster uid"),
        ({"follows": "00000002"}, "was made before the last completed change"),
        ({"desired": "abd"}, "was made for another config"),
        ({"desired": "abd", "objects": [GONE.model_copy(update={"object": "Service/n/more"})]}, "Service/n/more"),
        (
            {"objects": [ACTIVATOR.model_copy(update={"fields": [CPU.model_copy(update={"old": "1"})]})]},
            "Deployment/n/activator cpu",
        ),
        ({"objects": [GONE.model_copy(update={"object": "Service/n/more"})]}, "Service/n/more deleted"),
    ],
)
def test_another_change_is_not_approved_and_is_told_how_it_differs(change, record, other, reason):
    verdict = find_approval(change.model_copy(update=other), record.parent)
    assert verdict.approved is None
    assert reason in verdict.nearest


@pytest.mark.parametrize(
    ("old", "new"), [("A note.", "Another."), ("restarts: null", "restarts: 0"), ("signature:", "unsigned:")]
)
def test_an_edited_record_is_no_approval(change, record, old, new):
    record.write_text(record.read_text().replace(old, new))
    assert "was edited afterwards" in find_approval(change, record.parent).nearest


def test_a_new_approver_cannot_sign_themselves_in(change, keys, tmp_path, cli):
    Record.of(change.model_copy(update={"approvers": Approvers(before=change.approvers.before, after=keys)}), []).write(
        tmp_path / "s"
    )
    assert "not the key of an approver (founder)" in cli(
        "approve", "--record", "s", "--key", "stranger", "--yes", expect=2
    )
    assert not (tmp_path / "changes").exists()


def test_a_key_in_an_agent_signs(change, tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", "agent")
    with subprocess.Popen(["ssh-agent", "-D", "-a", "agent"], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", "founder"], check=True)
            (tmp_path / "founder").unlink()
            assert Record.of(change, []).signed_with(tmp_path / "founder.pub").approver == "founder"
        finally:
            agent.terminate()


def test_a_passphrase_is_asked_for_at_the_terminal_also_with_a_display(change, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-p", "-f", "founder", "-P", "", "-N", "open sesame"], check=True)
    Record.of(change, []).write(tmp_path / "saved.yaml")
    keyboard, terminal = os.openpty()
    program = "import os; os.login_tty(0); from knative_stack.cli import main; main()"
    command = [sys.executable, "-c", program, "approve", "--record", "saved.yaml", "--key", "founder", "--yes"]
    env = os.environ | {"DISPLAY": ":0", "SSH_ASKPASS": "false"}
    env.pop("SSH_ASKPASS_REQUIRE", None)
    with subprocess.Popen(command, stdin=terminal, env=env) as approve:
        os.close(terminal)
        screen = b""
        while b"Enter passphrase" not in screen:
            screen += os.read(keyboard, 4096)  # It raises once the command has ended.
        os.write(keyboard, b"open sesame\n")
        assert approve.wait() == 0
    os.close(keyboard)
    assert find_approval(change, tmp_path / "changes" / "prod").approver == "founder"


def test_without_a_yes_nothing_is_signed(change, tmp_path, cli):
    Record.of(change, []).write(tmp_path / "saved.yaml")
    cli("approve", "--record", "saved.yaml", "--key", "founder", expect=1)
    assert not (tmp_path / "changes").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format: 2", "format: 3", "Upgrade it"),
        ("stack: prod", "stack: ../up", "is damaged"),
        ("format: 2", "", "not a change record"),
    ],
)
def test_a_file_that_is_no_record_is_named(change, record, old, new, message):
    record.write_text(record.read_text().replace(old, new))
    with pytest.raises(StackError, match=message):
        Record.read(record)
    assert message in find_approval(change, record.parent).nearest


REWRITTEN = ObjectSummary(object="ConfigMap/n/c", action="changed")


def test_a_write_that_changes_no_live_value_must_have_been_signed(change, record):
    unlisted = change.model_copy(update={"objects": [*change.objects, REWRITTEN]})
    assert unlisted.id != change.id
    assert "ConfigMap/n/c changed" in find_approval(unlisted, record.parent).nearest
    rest_of_a_listed_change = change.model_copy(update={"objects": [ACTIVATOR.model_copy(update={"fields": []})]})
    assert find_approval(rest_of_a_listed_change, record.parent).approved


def test_a_replacement_is_not_approved_by_a_signed_change_of_the_same_fields(change, record):
    replaced = change.model_copy(update={"objects": [ACTIVATOR.model_copy(update={"action": "replaced"})]})
    assert "Deployment/n/activator replaced" in find_approval(replaced, record.parent).nearest


def test_a_record_of_format_1_keeps_its_id_and_still_approves(keys, tmp_path):
    """The file was written and signed by the last version that had format 1."""
    old = Record.read(Path(shutil.copy(Path(__file__).with_name("record-format-1.yaml"), tmp_path)))
    assert old.change.id == "7f005992"
    created, changed = old.change.objects
    as_now = created.model_copy(
        update={"fields": [FieldChange(path="spec.type", shipped="LoadBalancer", new="ClusterIP")]}
    )
    now = old.change.model_copy(update={"objects": [as_now, changed]})
    assert now.id == "7f005992"
    more_fields = as_now.model_copy(update={"fields": [*as_now.fields, FieldChange(path="spec.port", new=80)]})
    assert (
        find_approval(now.model_copy(update={"objects": [more_fields, changed, REWRITTEN]}), tmp_path).approved
        == "7f005992"
    )
    another = more_fields.model_copy(update={"object": "Service/n/other"})
    assert "Service/n/other created" in find_approval(now.model_copy(update={"objects": [another]}), tmp_path).nearest
    text = as_text(report_of_record(old))
    assert "- Restarts Deployment/n/activator." in text
    assert "LoadBalancer" not in text
