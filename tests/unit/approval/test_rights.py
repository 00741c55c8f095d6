"""Delegates limited to namespaces, what a refused signer is told, and spent `discard` and `removals` entries."""

import copy
import json
from dataclasses import replace

import pytest

from knative_stack.cluster.receipt import Receipt, ReceiptAndInventory
from knative_stack.knative.serving.names import config_map
from knative_stack.kube.objects import JOB, ObjectRef, to_yaml
from tests.unit.cluster_model import edited
from tests.unit.team_model import WEB, Team, make_keys

GC = config_map("config-gc")
ADDED = ("data", "min-non-active-revisions")
IMAGE = "registry.example:5000/shop/web"
MIGRATE = ObjectRef(*JOB, "default", "migrate")


@pytest.fixture
def keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_keys(tmp_path, monkeypatch, "founder", "ci", "oncall")


@pytest.fixture
def team(tmp_path, keys, stack_of, release, monkeypatch):
    team = Team(tmp_path, keys, stack_of, release)
    monkeypatch.setattr("knative_stack.cli.approve.review_stack", team.review)
    return team


def approve(team):
    team.sign("founder")
    team.up()


def is_accepted(team, signer, **how):
    return team.sign(signer, "why", **how) == team.review().decision.verdict.approved


def declare(team, kind, name, namespace, image, **more):
    pod = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "main", "image": image, **more}]}}
    version, selector = ("batch/v1", {}) if kind == "Job" else ("apps/v1", {"selector": {"matchLabels": {"a": "b"}}})
    metadata = {"name": name, "namespace": namespace}
    workload = {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": {"template": pod, **selector}}
    (team.folder / "workload.yaml").write_text(to_yaml(workload))
    team.values["manifests"] = ["workload.yaml"]


@pytest.fixture
def limited(team):
    """Both delegates are limited to `default`, and cert-manager is outside it."""
    declare(team, "Deployment", "cert-manager", "cert-manager", "quay.io/cert-manager:v2")
    for delegate in team.values["approval"]["delegates"].values():
        delegate["namespaces"] = ["default"]
    approve(team)
    return team


def test_a_limited_delegate_ships_in_its_namespace_and_nowhere_else(limited, cli):
    limited.web.update(image=f"{IMAGE}:v2", revision="web-v2")
    assert is_accepted(limited, "ci")
    declare(limited, "Deployment", "cert-manager", "cert-manager", "quay.io/cert-manager:v1")
    refusal = cli("approve", "--key", "ci", "--yes", expect=2)
    assert "gets a new image, which needs the scope image in the namespace cert-manager" in refusal
    assert "It can be signed by an approver (founder)." in refusal
    assert not is_accepted(limited, "ci")


@pytest.mark.parametrize(
    ("edit", "is_inside"),
    [
        (lambda team: team.web.update(minScale=1), True),
        (lambda team: team.values.update(configMaps={"config-gc": {ADDED[1]: "5"}}), False),
        (lambda team: team.values.update(restartOnChange=False), False),
        (
            lambda team: team.live.objects.pop(next(ref for ref in team.live.objects if ref.kind == "ClusterRole")),
            False,
        ),
        (lambda team: team.values["approval"]["delegates"]["oncall"].pop("namespaces"), False),
    ],
)
def test_namespaces_limit_an_emergency_too(real, limited, edit, is_inside):
    edit(limited)
    assert is_accepted(limited, "oncall", emergency=True) == is_inside


@pytest.mark.parametrize(("namespaces", "message"), [([], "is empty"), (["Shop!"], "Shop!")])
def test_mistaken_namespaces_are_named(keys, error_of, namespaces, message):
    delegates = {"ci": {"key": keys["ci"], "may": "image", "namespaces": namespaces}}
    approval = {"required": True, "approvers": {"founder": keys["founder"]}, "delegates": delegates}
    assert message in error_of(approval=approval)


def test_the_approver_is_shown_that_a_delegate_gets_another_namespace(limited, cli):
    limited.values["approval"]["delegates"]["ci"]["namespaces"].append("cert-manager")
    assert "→ may sign image, traffic in cert-manager, default" in cli("approve", "--key", "founder", "--yes")


def test_a_delegate_without_namespaces_is_stored_as_it_always_was(team):
    assert "namespaces" not in team.live.receipt.manifest()["data"]["receipt.json"]
    assert "namespaces" not in json.dumps(team.review().decision.change.approvers.plain())


def test_a_refusal_names_the_missing_scope_and_who_has_it_and_its_advice_works(team, cli):
    team.web.update(traffic=[{"revision": "web-v0", "percent": 100}])
    refusal = cli("approve", "--key", "oncall", "--yes", expect=2)
    assert "is signed" not in refusal
    assert "Service/default/web gets a new traffic split, which needs the scope traffic" in refusal
    assert "(founder), or by the delegate ci, or by the delegate oncall with --emergency --reason TEXT." in refusal
    for how in (("ci",), ("oncall", "--emergency", "--reason", "TEXT")):
        assert f"Signed by {how[0]}" in cli("approve", "--yes", "--key", *how)


@pytest.mark.parametrize("is_gone", [False, True], ids=["replaced", "removed by its time to live"])
def test_the_image_scope_ships_a_migration_with_its_app_and_nothing_else_of_the_job(team, is_gone):
    declare(team, "Job", "migrate", "default", f"{IMAGE}:v1")
    approve(team)
    if is_gone:
        del team.live.objects[MIGRATE]
        assert not is_accepted(team, "ci"), "Running the same Job again is no new image."
    team.web.update(image=f"{IMAGE}:v2", revision="web-v2")
    declare(team, "Job", "migrate", "default", f"{IMAGE}:v2")
    assert team.review().facts.changes.action(MIGRATE) == ("created" if is_gone else "replaced")
    assert is_accepted(team, "ci")
    declare(team, "Job", "migrate", "default", f"{IMAGE}:v2", command=["sh"])
    assert not is_accepted(team, "ci")


def edit_by_hand(team):
    team.live.objects[GC] = edited(team.live.objects[GC], ADDED, "5")


def test_a_hand_edit_costs_one_change_and_each_later_one_a_new_signature(team):
    edit_by_hand(team)
    team.values["discard"] = [{"target": str(GC)}]
    assert is_accepted(team, "oncall")
    team.up()
    receipt, entries = team.live.receipt, team.values.pop("discard")
    assert team.review().report.exit_code == 0
    team.up()
    assert team.live.receipt == receipt

    team.values["discard"] = entries
    edit_by_hand(team)
    assert not team.review().decision.verdict.approved
    team.web.update(image=f"{IMAGE}:v2", revision="web-v2")
    assert not is_accepted(team, "ci")


def test_removing_the_entries_that_an_older_receipt_remembers_is_no_change(team):
    stored = json.loads(team.live.receipt.manifest()["data"]["receipt.json"])
    stored["delegation"]["baseline"]["settings"] = {"discard": [{"target": str(GC)}], "removals": {str(GC): "keep"}}
    team.live = replace(
        team.live, stored=ReceiptAndInventory(Receipt.of({"data": {"receipt.json": json.dumps(stored)}}))
    )
    assert team.review().report.change.is_empty


@pytest.mark.parametrize("wish", ["keep", "delete"])
def test_each_use_of_a_removals_entry_needs_an_approver_and_removing_it_needs_nobody(team, wish):
    left = copy.deepcopy(team.live.objects[WEB])
    left["metadata"]["name"] = "left"
    team.values["removals"] = {"Service/default/left": wish}
    for _ in range(2):
        team.live.objects[ObjectRef.of(left)] = left
        assert not team.review().decision.verdict.approved
        assert not is_accepted(team, "oncall")
        approve(team)
    del team.values["removals"]
    assert team.review().report.change.is_empty
