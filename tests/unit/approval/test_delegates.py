import copy
import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knative_stack.approval.records import Record, record_path
from knative_stack.approval.scopes import GATE_SETTINGS, repository_of
from knative_stack.cluster.receipt import Receipt, ReceiptAndInventory
from knative_stack.config import StackConfig
from knative_stack.errors import StackError
from knative_stack.knative.ingress.kourier import GATEWAY_SERVICE
from knative_stack.knative.serving.names import config_map
from knative_stack.kube.objects import DEPLOYMENT, ObjectRef
from knative_stack.kube.paths import container
from knative_stack.report import as_text
from tests.unit.cluster_model import edited
from tests.unit.team_model import WEB, Team, make_keys

ACTIVATOR = ObjectRef(*DEPLOYMENT, "knative-serving", "activator")
ADMIN = WEB._replace(name="web-admin")
DIGEST = "@sha256:" + "a" * 64
SCOPES = ["image", "traffic", "restore", "emergency"]


@pytest.fixture
def keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_keys(tmp_path, monkeypatch, "founder", "ci", "oncall", "stranger")


@pytest.fixture
def team(tmp_path, keys, stack_of, release, monkeypatch):
    team = Team(tmp_path, keys, stack_of, release)
    monkeypatch.setattr("knative_stack.cli.approve.review_stack", team.review)
    return team


def drift(team, ref, path, value):
    team.live.objects[ref] = edited(team.live.objects[ref], path, value)


def leave_a_service_behind(team):
    """As an `up` does that fails after it has created the Service."""
    left = copy.deepcopy(team.live.objects[ADMIN])
    left["metadata"]["name"] = "left"
    team.live.objects[ObjectRef.of(left)] = left


def discard_a_hand_edit(team):
    drift(team, config_map("config-gc"), ("data", "min-non-active-revisions"), "5")
    team.values.update(discard=[{"target": str(config_map("config-gc"))}])


def admin(team):
    return team.values["services"]["default/web-admin"]


def approval(team):
    return team.values["approval"]


# Each edit, by the one scope that it needs. They touch different fields, so any can be mixed.
EDITS = {
    "image": [
        lambda team: team.web.update(image="registry.example:5000/shop/web:v2", revision="web-v2"),
        lambda team: admin(team).update(image=admin(team)["image"] + DIGEST),
    ],
    "traffic": [
        lambda team: team.web.update(traffic=[{"revision": "web-v0", "percent": 90}, {"percent": 10, "tag": "new"}]),
    ],
    "restore": [
        lambda team: team.live.objects.pop(GATEWAY_SERVICE),
        lambda team: drift(team, ACTIVATOR, (*container("activator"), "resources", "requests", "cpu"), "7"),
        lambda team: drift(team, ACTIVATOR, (*container("activator"), "image"), "dev.local/other"),
        lambda team: drift(team, WEB, (*container("user-container"), "image"), "evil.example/web:v1"),
        leave_a_service_behind,
        discard_a_hand_edit,
    ],
    "approver": [
        lambda team: team.web.update(env={"MODE": "b"}),
        lambda team: team.web.update(minScale=1),
        lambda team: team.web.update(visibility="cluster-local"),
        lambda team: team.web.update(image=team.web["image"].replace(":5000", ":5001")),
        lambda team: team.web.update(image=team.web["image"].replace("/web", "/web/x")),
        lambda team: admin(team).update(traffic=[{"revision": "web-v1", "percent": 100}]),
        lambda team: team.values["services"].update({"default/more": {"image": "dev.local/more"}}),
        lambda team: team.values.update(configMaps={"config-autoscaler": {"enable-scale-to-zero": "false"}}),
        lambda team: team.values.update(registry={"mirror": "mirror.example"}),
        lambda team: team.values.update(gateway={"image": "docker.io/envoyproxy/envoy:v2" + DIGEST}),
        lambda team: team.values.update(ignore=[{"target": str(config_map("config-gc")), "path": "data"}]),
        lambda team: team.values.update(capacity={"reserve": {"cpu": "1m"}}),
        lambda team: team.values.update(restartOnChange=False),
    ],
    "approval": [
        lambda team: approval(team).update(required=False),
        lambda team: approval(team)["approvers"].update(second=approval(team)["approvers"]["founder"]),
        lambda team: approval(team)["delegates"].pop("oncall"),
    ],
}
NUMBERED = [(needed, number) for needed, edits in EDITS.items() for number in range(len(edits))]


def accepts(team, may, edits, *, emergency):
    """Return whether the gate takes the edits on the signature of a delegate with these scopes."""
    trial = copy.copy(team)
    trial.values, trial.live = copy.deepcopy(team.values), copy.copy(team.live)
    trial.live.objects = dict(team.live.objects)
    approval(trial)["delegates"]["ci"]["may"] = sorted(may)
    stored = team.live.receipt.manifest()
    receipt = json.loads(stored["data"]["receipt.json"])
    receipt["delegation"]["delegates"]["ci"]["may"] = sorted(may)
    trial.live.stored = ReceiptAndInventory(Receipt.of({"data": {"receipt.json": json.dumps(receipt)}}))
    for needed, number in sorted(edits, key=NUMBERED.index):
        EDITS[needed][number](trial)
    shutil.rmtree(team.records)
    signed = trial.sign("ci", "why", emergency=emergency)
    return trial.review().decision.verdict.approved == signed


@pytest.mark.parametrize(("needed", "number"), NUMBERED)
def test_each_edit_is_allowed_by_its_scope_and_by_no_other(team, needed, number):
    others = set(SCOPES) - {needed}
    assert not accepts(team, others, [(needed, number)], emergency=False)
    if needed in SCOPES:
        assert accepts(team, {needed}, [(needed, number)], emergency=False)
    assert accepts(team, {"emergency"}, [(needed, number)], emergency=True) == (needed != "approval")


def test_a_delegate_is_accepted_only_if_every_edit_is_within_its_scopes_whatever_is_mixed_in(team):
    delegable = [edit for edit in NUMBERED if edit[0] in SCOPES]
    outcomes = set()

    @settings(max_examples=60)
    @given(
        st.sets(st.sampled_from(SCOPES), min_size=1),
        st.sets(st.sampled_from(delegable), min_size=1, max_size=4),
        st.sets(st.sampled_from(NUMBERED), max_size=2),
        st.sampled_from([False, False, False, True]),
    )
    def holds(may, usual, more, emergency):
        needed = {scope for scope, _ in usual | more}
        allowed = "emergency" in may and "approval" not in needed if emergency else needed <= may
        assert accepts(team, may, usual | more, emergency=emergency) == allowed
        outcomes.add((allowed, emergency))

    holds()
    assert len(outcomes) == 4


@pytest.mark.parametrize(
    ("image", "repository"),
    [
        ("web", "web"),
        ("r.example:5000/a/web", "r.example:5000/a/web"),
        ("r.example:5000/a/web:v1" + DIGEST, "r.example:5000/a/web"),
        ("web:5000/other", "web:5000/other"),
        ("web:v1:v2", "web:v1:v2"),
        (f"web{DIGEST}/other", f"web{DIGEST}/other"),
        ("web:v1\n", "web:v1\n"),
    ],
)
def test_only_a_tag_and_a_digest_are_taken_off_an_image(image, repository):
    assert repository_of(image) == repository


@pytest.mark.parametrize(
    ("edit", "step"),
    [
        ({"revision": "web-again"}, "a new revision name without a new image"),
        ({"traffic": [{"revision": "web-admin-00001", "percent": 100}]}, "may be another Service's revision"),
        (
            {"image": "registry.example:5000/shop/web:v2", "revision": "web-admin-00002"},
            "uses the revision name web-admin-00002, which may belong to another Service",
        ),
        ({"env": {"MODE": "b"}}, "Service/default/web containers[user-container].env[MODE].value is changed"),
    ],
)
def test_approve_names_the_step_that_needs_an_approver_and_writes_nothing(team, cli, edit, step):
    team.web.update(edit)
    team.review().report.record().write(team.folder / "saved.yaml")
    for how in ((), ("--record", "saved.yaml")):
        output = cli("approve", "--key", "ci", "--yes", *how, expect=2)
        assert "was not signed. The delegate ci (image, traffic) may not sign these steps:" in output
        assert step in output
    assert [path.stem for path in team.records.iterdir()] == [team.first]


def test_the_report_says_who_can_sign_and_who_did(team, cli):
    EDITS["image"][0](team)
    assert "It can be signed by an approver (founder), or by the delegate ci, " in as_text(team.review().report)
    assert "Signed by ci into" in cli("approve", "--key", "ci", "--yes")
    assert as_text(team.review().report).endswith("Approved by ci, a delegate.")


def test_an_ordinary_new_change_is_not_told_of_old_records(team):
    team.web.update(minScale=1)
    assert "nearest record" not in as_text(team.review().report)


def test_drift_back_to_upstreams_value_is_not_told_of_the_install(tmp_path, keys, stack_of, release):
    team = Team(tmp_path, keys, stack_of, release, gateway={"serviceType": "ClusterIP"})
    drift(team, GATEWAY_SERVICE, ("spec", "type"), "LoadBalancer")
    text = as_text(team.review().report)
    assert "Blocked: Not approved" in text
    assert "nearest record" not in text


def test_a_delegate_counts_only_once_the_receipt_has_it(team, keys):
    approval(team)["delegates"]["stranger"] = {"key": keys["stranger"], "may": SCOPES}
    with pytest.raises(StackError, match=r"not the key of an approver \(founder\) or a delegate \(ci, oncall\)"):
        team.sign("stranger")
    assert "Delegate stranger: (none) → may sign image, traffic, restore, emergency" in as_text(team.review().report)


def test_with_the_receipt_deleted_no_delegate_counts(team):
    EDITS["restore"][0](team)
    team.live.stored = ReceiptAndInventory()
    with pytest.raises(StackError, match=r"not the key of an approver \(founder\)\."):
        team.sign("oncall", "why", emergency=True)


def test_a_check_cannot_be_loosened_by_an_up_that_changes_no_object(team):
    team.values["capacity"] = {"reserve": {"cpu": "1m"}}
    report = team.review().report
    assert (report.change.objects, report.exit_code) == ([], 1)
    assert 'The setting capacity.reserve: (none) → {"cpu": "1m"}' in as_text(report)
    assert "Blocked: Not approved" in as_text(report)
    team.sign("founder")
    team.up()
    assert team.review().report.change.is_empty


def test_every_section_of_the_config_shows_in_the_objects_or_is_remembered():
    """A new section belongs in GATE_SETTINGS, unless all that it does shows in the steps."""
    shaping = (
        "addons configMaps domains eventing ingress manifests patches placement registry secrets services tls version "
        "workloads"
    )
    remembered = {name.partition(".")[0] for name in GATE_SETTINGS}
    assert set(StackConfig.key_names()) == {"approval", "cluster", "discard", "removals", *shaping.split(), *remembered}


def test_what_a_failed_up_wrote_does_not_pass_for_approved(team):
    team.web.update(env={"MODE": "b"})
    record_path(team.records, team.first).unlink()
    failed = team.sign("founder")
    team.up(fails=True)
    assert team.review().decision.verdict.approved == failed
    record_path(team.records, failed).unlink()
    assert "Blocked: Not approved" in as_text(team.review().report)
    EDITS["image"][1](team)
    team.sign("ci")
    assert (
        "differs from that of the last completed change in more than images" in team.review().decision.verdict.nearest
    )


def test_only_restore_takes_back_a_failed_up(team):
    team.web.update(env={"MODE": "b"})
    team.sign("founder")
    team.up(fails=True)
    team.web.update(env={"MODE": "a"})
    team.sign("ci")
    assert not team.review().decision.verdict.approved
    team.sign("oncall")
    team.up()


def test_ci_can_follow_its_own_failed_image_with_another(team):
    for tag in ("v2", "v3"):
        admin(team).update(image=f"registry.example:5000/shop/admin:{tag}")
        team.sign("ci")
        team.up(fails=tag == "v2")
    assert team.live.receipt.delegation.baseline.services["default/web-admin"].images[0].endswith(":v3")


def test_restore_deletes_no_data(team):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "default"}}
    team.live.objects[ObjectRef.of(secret)] = secret | {"data": {"k": "eA=="}}
    team.sign("oncall")
    assert "Secret/default/s is deleted, and its data is lost" in team.review().decision.verdict.nearest


@pytest.fixture
def emergency(team, cli):
    """The id of a completed emergency."""
    team.web.update(env={"MODE": "b"})
    assert "needs a reason" in cli("approve", "--key", "oncall", "--emergency", "--reason", " ", expect=2)
    assert "may not declare" in cli("approve", "--key", "ci", "--emergency", "--reason", "x", "--yes", expect=2)
    assert "verify` fails until" in cli("approve", "--key", "oncall", "--emergency", "--reason", "down", "--yes")
    assert team.emergencies(), "An `up` that fails half-way is an emergency too."
    team.up()
    return team.live.receipt.change


def test_an_emergency_with_no_reason_does_not_count(team):
    team.web.update(env={"MODE": "b"})
    team.sign("oncall", emergency=True)
    assert "as an emergency, with no reason" in team.review().decision.verdict.nearest


@pytest.mark.parametrize("offline", [False, True])
def test_an_emergency_warns_until_an_approver_countersigns(team, emergency, cli, offline):
    how = ("--record", record_path(team.records, emergency)) if offline else ()
    receipt = team.live.receipt
    assert f'Change {emergency} was signed as an emergency, for the reason "down"' in team.emergencies()[0]
    assert "Only an approver (founder) can countersign" in cli("approve", "--key", "oncall", "--yes", *how, expect=2)
    assert "Countersigned by founder" in cli("approve", "--key", "founder", "--reason", "seen", "--yes", *how)
    assert not team.emergencies()
    team.up()
    assert team.live.receipt == receipt

    path = record_path(team.records, emergency)
    path.write_text(path.read_text().replace("reason: seen", "reason: other"))
    assert team.emergencies()


def test_an_approver_who_signs_the_saved_change_after_its_emergency_countersigns_it(team, cli):
    team.web.update(env={"MODE": "b"})
    team.review().report.record().write(team.folder / "saved.yaml")
    path = record_path(team.records, team.sign("oncall", "down", emergency=True))
    team.up()
    assert "Countersigned by founder" in cli("approve", "--key", "founder", "--record", "saved.yaml", "--yes")
    assert Record.read(path).statement.reason == "down"
    assert not team.emergencies()


@pytest.mark.parametrize("how", [(), ("--record", "saved.yaml")])
def test_a_delegate_does_not_sign_over_an_approver(team, cli, how):
    EDITS["image"][0](team)
    team.review().report.record().write(team.folder / "saved.yaml")
    path = record_path(team.records, team.sign("founder", "release 2"))
    signed = path.read_text()
    assert "founder has signed this change already" in cli("approve", "--key", "ci", "--yes", *how)
    assert path.read_text() == signed


def test_a_later_change_ends_the_warning_only_if_an_approver_signed_it(team, emergency):
    EDITS["image"][1](team)
    team.sign("ci")
    team.up()
    assert team.emergencies()
    team.web.update(minScale=1)
    team.sign("founder")
    assert team.emergencies()
    team.up()
    assert not team.emergencies()


def test_removing_an_emergencys_record_hides_nothing_and_is_no_dead_end(team, emergency, cli):
    record_path(team.records, emergency).unlink()
    assert "its record is missing" in team.emergencies()[0]
    assert "needs an approver" in cli("approve", "--key", "oncall", "--yes", expect=2)
    cli("approve", "--key", "founder", "--yes")
    assert not team.emergencies()


def test_the_time_and_the_reason_are_signed(team):
    EDITS["image"][1](team)
    path = record_path(team.records, team.sign("ci", "ship it"))
    text, signed_at = path.read_text(), Record.read(path).statement.signed_at
    for old, new in (("ship it", "other"), (signed_at, "2001-01-01T00:00:00Z")):
        path.write_text(text.replace(old, new))
        assert "edited afterwards" in team.review().decision.verdict.nearest


@pytest.mark.parametrize(
    ("delegates", "message"),
    [
        (lambda keys: {"ci": {"key": keys["founder"], "may": "image"}}, "has the key of the approver founder"),
        (lambda keys: {"founder": {"key": keys["ci"], "may": "image"}}, "both an approver and a delegate"),
        (lambda keys: {"ci": {"key": keys["ci"], "may": ["images"]}}, 'Did you mean "image"'),
        (lambda keys: {"ci": {"key": keys["ci"], "may": []}}, "is empty"),
        (lambda keys: {"ci": {"key": "x", "may": "image"}}, "is not an SSH public key"),
    ],
)
def test_a_mistaken_delegate_is_named(keys, error_of, delegates, message):
    given = {"required": True, "approvers": {"founder": keys["founder"]}, "delegates": delegates(keys)}
    assert message in error_of(approval=given)


def test_a_receipt_without_delegates_has_the_keys_of_format_1():
    stored = {"adopted_from": None, "approvers": None, "change": "c", "config": {}, "format": 1, "objects": []}
    text = json.dumps(stored | {"stack": "s", "version": "v1.22.0"}, indent=1)
    assert Receipt("s", "c", "v1.22.0", None, {}, format=1).manifest()["data"] == {"receipt.json": text}
    assert Receipt.of({"data": {"receipt.json": text}}).delegation is None


def test_a_receipt_with_delegates_is_read_back_and_its_damage_is_named(team):
    stored = team.live.receipt.manifest()
    assert Receipt.of(stored).manifest() == stored
    text = stored["data"]["receipt.json"]
    assert json.loads(text)["format"] == 4
    assert "MODE" not in text
    for old, new in (('"rest"', '"other"'), ('"restore"', '"anything"'), ('"emergencies": []', '"emergencies": 1')):
        with pytest.raises(StackError, match="is damaged"):
            Receipt.of({"data": {"receipt.json": text.replace(old, new)}})
