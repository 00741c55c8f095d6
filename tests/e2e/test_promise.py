"""With approval required, Pulumi makes no write that the report did not list.

The tests share one install, and each puts back what it changed. The last one deletes Knative's namespace.
"""

import json

import pytest

from harness import story
from tests.e2e.apps import ANY_FIELDS, DEFAULT, PVC, Apps, custom_kind, listed, stopped, storage_class, thing, uid
from tests.e2e.observe import items, one, until

WIDGETS = custom_kind("Widget", schema=ANY_FIELDS)
MANIFESTS = {
    "crd": WIDGETS,
    "emoji": thing("v1", "ConfigMap", "emoji", data={"a": "\U0001f600 \\ud83d é"}),
    "claim": thing("v1", "PersistentVolumeClaim", "data", spec=PVC),
    "secret": thing("v1", "Secret", "token", stringData={"a": "b"}),
    "plain": thing("v1", "ConfigMap", "plain", data={"a": "1"}),
    "widget": thing("example.com/v1", "Widget", "w", spec={"on": 0}),
}
WEB = {"image": "dev.local/web", "timeoutSeconds": 300}


@pytest.fixture(scope="module")
def installed(project):
    project.kubectl("create", "-f", "-", stdin=json.dumps(storage_class("standard", **DEFAULT)))
    approval = {"required": True, "approvers": {"founder": project.new_key("founder")}}
    declared = Apps(project, story.DECLARED | {"approval": approval, "services": {"default/web": WEB}}, **MANIFESTS)
    declared.apply()
    return declared


@pytest.fixture
def declared(installed):
    installed.write()
    return installed


def blocking(project):
    return [finding["message"] for finding in project.report()["findings"] if finding["level"] == "held"]


def test_any_text_reaches_the_cluster_and_is_then_quiet(project, declared):
    assert one(project, "cm/emoji")["data"] == MANIFESTS["emoji"]["data"]
    assert listed(project) == {}


def test_declaring_a_value_that_an_object_has_is_signed_and_replaces_nothing(project, declared):
    before = uid(project, "pvc/data"), uid(project, "secret/token")
    manifests = {
        "claim": MANIFESTS["claim"] | {"spec": PVC | {"storageClassName": "standard"}},
        "secret": MANIFESTS["secret"] | {"type": "Opaque"},
        "widget": MANIFESTS["widget"] | {"spec": {"on": False}},
    }
    declared.write(**manifests)
    assert listed(project) == {
        "PersistentVolumeClaim/default/data": ("changed", []),
        "Secret/default/token": ("changed", []),
        "Widget/default/w": ("changed", ["spec.on"]),
    }
    assert "Not approved" in stopped(project)
    declared.apply(**manifests)
    assert (uid(project, "pvc/data"), uid(project, "secret/token")) == before
    assert one(project, "widget/w")["spec"]["on"] is False
    project.pulumi("preview", "--expect-no-changes")


def test_a_replacement_is_listed_as_one_and_says_that_data_is_lost(project, declared):
    before = uid(project, "secret/token"), uid(project, "cm/emoji")
    manifests = {
        "secret": MANIFESTS["secret"] | {"type": "example.com/token"},
        "emoji": MANIFESTS["emoji"] | {"immutable": True, "data": {"a": "2"}},
    }
    declared.write(**manifests)
    assert {action for action, _ in listed(project).values()} == {"replaced"}
    output = declared.apply(**manifests)
    assert "Secret/default/token is deleted and created again, because type cannot change. Its data" in output
    assert not {uid(project, "secret/token"), uid(project, "cm/emoji")} & set(before)


def test_an_object_that_was_made_anew_by_hand_keeps_its_key(project, declared):
    anew = MANIFESTS["plain"] | {"data": {"a": "1", "more": "mine"}}
    project.kubectl("replace", "--force", "-f", "-", stdin=json.dumps(anew))
    declared.write(plain=MANIFESTS["plain"] | {"data": {"a": "2"}})
    assert 'data.more was set to "mine" by kubectl-replace. It stays' in project.cli("diff", expect=1)
    declared.apply(plain=MANIFESTS["plain"] | {"data": {"a": "2"}})
    assert one(project, "cm/plain")["data"] == {"a": "2", "more": "mine"}
    declared.apply(plain=MANIFESTS["plain"] | {"data": {"a": "2", "more": "mine"}})


def test_a_default_that_moved_is_a_listed_change_and_one_that_did_not_makes_no_revision(project, declared):
    declared.apply({"configMaps": {"config-defaults": {"revision-timeout-seconds": 100}}})
    project.kubectl("annotate", "ksvc/web", "--field-manager=someone", "look=again")
    revisions = until(lambda: (found := items(project, "revisions"))[1:] and found)
    services = {"services": {"default/web": {"image": "dev.local/web"}}}
    declared.write(services)
    assert listed(project) == {"Service/default/web": ("changed", ["timeoutSeconds"])}
    assert "Not approved" in blocking(project)[0]
    declared.apply(services)
    assert one(project, "ksvc/web")["spec"]["template"]["spec"]["timeoutSeconds"] == 100
    assert len(items(project, "revisions")) == len(revisions) + 1


def test_an_object_that_flux_took_over_is_not_deleted_when_it_leaves_the_config(project, declared):
    before = uid(project, "cm/plain")
    project.kubectl(
        "label", "cm/plain", "--field-manager=kustomize-controller", "kustomize.toolkit.fluxcd.io/name=apps"
    )
    declared.write(plain=None)
    output = project.cli("diff", expect=2)
    assert "Flux's Kustomization apps owns ConfigMap/default/plain now" in output
    assert "To leave it to them: knative-stack:removals: {ConfigMap/default/plain: keep}" in output
    declared.apply({"removals": {"ConfigMap/default/plain": "keep"}}, plain=None)
    assert uid(project, "cm/plain") == before
    assert listed(project) == {}


def test_without_the_receipt_a_claim_that_left_the_manifests_is_not_deleted_unlisted(project, declared):
    before = uid(project, "pvc/data")
    # Knative's webhook would have to agree to the deletion of what is in its own namespace.
    project.kubectl("delete", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "--all")
    project.kubectl("delete", "namespace", "knative-serving", "--timeout=40s")
    declared.write(claim=None)
    assert "PersistentVolumeClaim/default/data" not in listed(project)
    project.cli("approve", "--key", "founder", "--yes")
    project.up()
    assert (uid(project, "pvc/data"), listed(project)) == (before, {})
