"""Whatever is edited in a saved change, the approver reads the truth, or `up` does not accept the signature."""

import pytest
import yaml

from knative_stack.approval.records import Record, record_path
from knative_stack.kube.objects import to_yaml
from tests.unit.team_model import Team, make_keys

PVC = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: default}, spec: {}}"
KEEPER = """
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: default}
spec:
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}
"""
LIE = "web:1 → web:2"
TRUTH = "registry.example:5000/shop/web:v1 → other:666"


@pytest.fixture
def team(tmp_path, stack_of, release, monkeypatch):
    """With a change that is not yet signed."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.yaml").write_text(f"{PVC}\n---{KEEPER}")
    keys = make_keys(tmp_path, monkeypatch, "founder")
    team = Team(tmp_path, keys, stack_of, release, may={}, manifests=["data.yaml"])
    team.values["manifests"] = []
    team.web.update(
        image="other:666", revision="web-v2", traffic=[{"revision": "web-v1", "percent": 5}, {"percent": 95}]
    )
    team.values["services"]["default/new"] = {"image": "other:777"}
    return team


@pytest.fixture
def approve(team, cli):
    """Saves the change, edits it, and signs it. Returns what the approver read, and the gate's verdict."""

    def run(edit):
        saved = team.review().report.record().content
        objects = {entry["object"].rpartition("/")[2]: entry for entry in saved["change"]["objects"]}
        fields = {field["path"].rpartition(".")[2]: field for field in objects["web"]["fields"]}
        edit(saved, objects, fields)
        (team.folder / "saved.yaml").write_text(to_yaml(saved))
        return cli("approve", "--record", "saved.yaml", "--key", "founder", "--yes"), team.review().decision.verdict

    return run


def hide_behind_shipped(saved, objects, fields):
    fields["image"].update(shipped=fields["image"]["old"], old=LIE)


@pytest.mark.parametrize(
    "edit",
    [
        lambda *_: None,
        lambda saved, objects, fields: fields["image"].update(inWords=LIE),
        lambda saved, objects, fields: fields["traffic"].update(inWords=LIE),
        lambda saved, objects, fields: fields["image"].update(setBy=LIE),
        lambda saved, objects, fields: objects["data"].pop("losesData"),
        lambda saved, objects, fields: objects["new"].update(defaults={"image": LIE}),
        lambda saved, objects, fields: saved.update(impact={"notice": "unlikely", "lines": [LIE]}),
        hide_behind_shipped,
    ],
)
def test_words_and_losses_are_worked_out_from_the_fields(team, approve, cli, edit, monkeypatch):
    read, verdict = approve(edit)
    assert LIE not in read
    assert TRUTH in read
    assert "spec.traffic   web-v1 100% → 5%, web-v2 0% → 95%" in read
    assert (
        "Users may notice this change.\n  - Loses the data that is stored in PersistentVolumeClaim/default/data" in read
    )
    assert verdict.approver == "founder"
    assert LIE not in yaml.dump(verdict.record.content, allow_unicode=True), "Nor is it signed, for `log` to show."


def pass_for_format_1(saved, objects, fields):
    saved["format"], objects["new"]["fields"] = 1, []


@pytest.mark.parametrize(
    ("edit", "objection"),
    [
        (lambda saved, objects, fields: objects["db"].pop("losesData"), "StatefulSet/default/db loses its data"),
        (lambda saved, objects, fields: objects["web"].update(action="created"), "web exists, and is changed"),
        (lambda saved, objects, fields: objects["new"].update(upstream=True), "new is not one of the release's"),
        (lambda saved, objects, fields: fields["image"].update(upstream=True), "lists them with other values"),
        (lambda saved, objects, fields: saved["change"].update(version="v9.9.9"), "for another config"),
        (lambda saved, objects, fields: saved["change"].update(unchanged=9999), "objects are unchanged"),
        (pass_for_format_1, "does not list"),
    ],
)
def test_what_the_fields_cannot_tell_is_held_to_the_cluster(approve, edit, objection):
    _, verdict = approve(edit)
    assert verdict.approved is None
    assert objection in verdict.nearest


def test_every_line_of_a_saved_warning_or_note_is_marked(approve):
    read, _ = approve(lambda saved, *_: saved.update(warnings=[f"All is well.\n  image   {LIE}"], notes=[LIE]))
    assert [line for line in read.splitlines() if LIE in line] == [
        f"  (not checked)   image   {LIE}",
        f"  Note: (not checked) {LIE}",
    ]


@pytest.mark.parametrize("split", [7, ["x"], [{"percent": "most"}], [{"percent": 100, "configurationName": "other"}]])
def test_a_split_that_words_would_not_tell_whole_is_shown_as_it_is(approve, split):
    read, _ = approve(lambda saved, objects, fields: fields["traffic"].update(new=split))
    assert "%" not in read


@pytest.mark.parametrize(("name", "is_accepted"), [("data", True), ("db", False)])
def test_a_record_of_format_1_loses_no_data_but_that_of_a_kind_which_tells_so(team, name, is_accepted):
    saved = team.review().report.record().content | {"format": 1}
    next(entry for entry in saved["change"]["objects"] if entry["object"].endswith(f"/{name}")).pop("losesData")
    record = Record(saved).signed_with(team.folder / "founder")
    record.write(record_path(team.records, record.change.id))
    assert bool(team.review().decision.verdict.approved) == is_accepted
