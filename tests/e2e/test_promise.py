"""With approval required, Pulumi makes no write that the report did not list.

The tests share one install, and each puts back what it changed. The last one deletes Knative's namespace.
"""

import copy
import json
import re
import shutil

import pytest
import yaml

from harness import story
from tests.e2e.observe import everything, items, nothing_written, one, until


def thing(api_version, kind, name, **body):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}, **body}


CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": "example.com/none",
    "volumeBindingMode": "WaitForFirstConsumer",
}
WIDGETS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "widgets.example.com"},
    "spec": {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
MANIFESTS = {
    "crd": WIDGETS,
    "emoji": thing("v1", "ConfigMap", "emoji", data={"a": "\U0001f600 \\ud83d é"}),
    "claim": thing("v1", "PersistentVolumeClaim", "data", spec=CLAIM),
    "secret": thing("v1", "Secret", "token", stringData={"a": "b"}),
    "plain": thing("v1", "ConfigMap", "plain", data={"a": "1"}),
    "widget": thing("example.com/v1", "Widget", "w", spec={"on": 0}),
}
WEB = {"image": "dev.local/web", "timeoutSeconds": 300}
# It still pins the fixed fields. Otherwise the veto of the claim's replacement could come before the one under test.
BREAK_THE_DIFFER = """
import knative_stack.changes, knative_stack.components.entry, knative_stack.gate
compare = knative_stack.gate.compare
knative_stack.gate.compare = lambda *args: knative_stack.changes.ChangeSet(pinned=compare(*args).pinned)
"""
HIDE_THE_STATE = "knative_stack.components.entry.export_resources = lambda _: 'hidden by a test'\n"


class Declared:
    """The config and the manifests as last applied, and a way to write them with changes."""

    def __init__(self, project):
        self.project, self.manifests = project, copy.deepcopy(MANIFESTS)
        approval = {"required": True, "approvers": {"founder": project.new_key("founder")}}
        self.config = story.DECLARED | {
            "approval": approval,
            "manifests": "more.yaml",
            "services": {"default/web": WEB},
        }

    def write(self, config=None, **manifests):
        """A manifest that is None is left out."""
        objects = [obj for obj in (self.manifests | manifests).values() if obj]
        (self.project.folder / "more.yaml").write_text(yaml.safe_dump_all(objects, allow_unicode=True))
        self.project.configure(self.config | (config or {}))

    def apply(self, config=None, **manifests):
        self.manifests, self.config = self.manifests | manifests, self.config | (config or {})
        self.write()
        self.project.cli("approve", "--key", "founder", "--yes")
        return self.project.up()


@pytest.fixture(scope="module")
def installed(project):
    project.kubectl("create", "-f", "-", stdin=json.dumps(CLASS))
    declared = Declared(project)
    assert "Not as reported" not in declared.apply()
    return declared


@pytest.fixture
def declared(installed):
    installed.write()
    return installed


def uid(project, name, *where):
    return one(project, name, *where)["metadata"]["uid"]


def listed(project):
    objects = project.report()["change"]["objects"]
    return {entry["object"]: (entry["action"], [field["path"] for field in entry["fields"]]) for entry in objects}


def stopped(project, *command):
    """The output of an `up` that fails cleanly and writes nothing."""
    with nothing_written(project):
        output = project.pulumi(*(command or ("up", "--yes", "--skip-preview")), fails=True)
    assert "Traceback" not in output
    assert "KeyboardInterrupt" not in output
    return output


def run_advice(project, output, start):
    project.run("sh", "-c", re.search(f"{start}.*", output)[0])


def test_any_text_reaches_the_cluster_and_the_next_preview_is_empty(project, declared):
    assert one(project, "cm/emoji")["data"] == MANIFESTS["emoji"]["data"]
    assert "no resource hooks" not in project.pulumi("preview", "--expect-no-changes")


def test_declaring_a_value_that_an_object_has_is_signed_and_replaces_nothing(project, declared):
    before = uid(project, "pvc/data"), uid(project, "secret/token")
    manifests = {
        "claim": MANIFESTS["claim"] | {"spec": CLAIM | {"storageClassName": "standard"}},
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
    preview = project.pulumi("preview")
    assert "Secret/default/token is deleted and created again, because type cannot change. The data" in preview
    assert "Not as reported" not in declared.apply(**manifests)
    assert not {uid(project, "secret/token"), uid(project, "cm/emoji")} & set(before)


@pytest.mark.parametrize("command", [("preview",), ("up", "--yes", "--skip-preview")], ids=["preview", "up"])
def test_replace_on_the_command_line_is_stopped(project, declared, command):
    urn = "**:Deployment::knative-knative-serving/activator"
    output = stopped(project, *command, "--replace", urn)
    assert "Pulumi would delete or replace Deployment/knative-serving/activator" in output


def test_an_object_that_was_made_anew_by_hand_does_not_lose_its_key_unseen(project, declared):
    anew = MANIFESTS["plain"] | {"data": {"a": "1", "more": "mine"}}
    project.kubectl("replace", "--force", "-f", "-", stdin=json.dumps(anew))
    declared.write(plain=MANIFESTS["plain"] | {"data": {"a": "2"}})
    assert 'data.more was set to "mine" by kubectl-replace, and this change would delete it' in stopped(project)
    declared.apply(plain=MANIFESTS["plain"] | {"data": {"a": "2", "more": "mine"}})


def test_a_default_that_moved_is_a_listed_change_and_one_that_did_not_makes_no_revision(project, declared):
    declared.apply({"configMaps": {"config-defaults": {"revision-timeout-seconds": 100}}})
    project.kubectl("annotate", "ksvc/web", "--field-manager=someone", "look=again")
    revisions = until(lambda: (found := items(project, "revisions"))[1:] and found)
    services = {"services": {"default/web": {"image": "dev.local/web"}}}
    declared.write(services)
    assert listed(project) == {"Service/default/web": ("changed", ["timeoutSeconds"])}
    assert "Not approved" in stopped(project)
    declared.apply(services)
    assert one(project, "ksvc/web")["spec"]["template"]["spec"]["timeoutSeconds"] == 100
    assert len(items(project, "revisions")) == len(revisions) + 1


@pytest.mark.parametrize(
    ("change", "patch", "wanted"),
    [
        ({"plain": MANIFESTS["plain"] | {"data": {"a": "9"}}}, "", "update ConfigMap/default/plain"),
        ({"new": thing("v1", "ConfigMap", "new")}, "", "create ConfigMap/default/new"),
        ({"plain": None}, "", "delete ConfigMap/default/plain"),
        ({"plain": None}, HIDE_THE_STATE, "delete ConfigMap/default/plain"),
        ({"secret": MANIFESTS["secret"] | {"type": "example.com/other"}}, "", "delete or replace Secret/default/token"),
    ],
    ids=["update", "create", "delete", "delete by the hook alone", "replace"],
)
def test_with_a_differ_that_reports_nothing_up_changes_nothing(project, declared, change, patch, wanted):
    program = project.folder / "__main__.py"
    sound = program.read_text()
    declared.write(**change)
    program.write_text(BREAK_THE_DIFFER + patch + sound)
    try:
        before = everything(project, "cm,secret")
        output = project.up(fails=True)
    finally:
        program.write_text(sound)
    assert "no changes" in output
    assert f"Pulumi would {wanted}" in output
    assert "Traceback" not in output
    after = everything(project, "cm,secret")
    # Pulumi deletes after it has written the receipt, so that is stopped only by the comparison with the state.
    if patch:
        before.pop(receipt := "ConfigMap/knative-serving/knative-stack-receipt")
        after.pop(receipt)
        declared.write()
        project.up()
    assert after == before


def test_what_admission_changes_is_warned_of_in_the_preview_and_said_after_up(project, declared):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]}
    patch = {"expression": '[JSONPatch{op: "add", path: "/data/a", value: "theirs"}]'}
    spec = {
        "reinvocationPolicy": "Never",
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "plain", "expression": "object.metadata.name == 'plain'"}],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": patch}],
    }
    named = {"apiVersion": "admissionregistration.k8s.io/v1beta1", "metadata": {"name": "theirs"}}
    policy = [
        named | {"kind": "MutatingAdmissionPolicy", "spec": spec},
        named | {"kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": "theirs"}},
    ]
    project.kubectl("create", "-f", "-", stdin=yaml.safe_dump_all(policy))
    dry_run = ("patch", "cm/plain", "-p", '{"data": {"a": "0"}}', "--dry-run=server", "-o", "jsonpath={.data}")
    until(lambda: "theirs" in project.kubectl(*dry_run), 15)
    plain = MANIFESTS["plain"] | {"data": {"a": "3"}}
    declared.write(plain=plain)
    said = "ConfigMap/default/plain: data.a is theirs, not 3. An admission webhook or policy changes it."
    assert f"The dry run is not as reported. {said}" in project.pulumi("preview")
    assert f"Not as reported: {said}" in declared.apply(plain=plain)
    project.kubectl("delete", "-f", "-", stdin=yaml.safe_dump_all(policy))
    declared.manifests["plain"] = MANIFESTS["plain"] | {"data": {"a": "theirs"}}
    declared.apply()


def test_an_object_that_flux_took_over_is_not_deleted_when_it_leaves_the_config(project, declared):
    before = uid(project, "cm/plain")
    project.kubectl(
        "label", "cm/plain", "--field-manager=kustomize-controller", "kustomize.toolkit.fluxcd.io/name=apps"
    )
    declared.write(plain=None)
    output = project.cli("diff", expect=2)
    assert "Flux's Kustomization apps owns ConfigMap/default/plain now" in output
    run_advice(project, output, "kubectl --context")
    run_advice(project, stopped(project), "pulumi state delete")
    declared.manifests["plain"] = None
    project.up()
    assert uid(project, "cm/plain") == before
    assert listed(project) == {}


def test_an_older_state_does_not_delete_what_someone_else_made_under_an_old_name(project, declared):
    project.pulumi("stack", "export", "--file", "older.json")
    declared.apply(secret=None)
    project.kubectl("create", "secret", "generic", "token", "--from-literal=theirs=1")
    project.pulumi("stack", "import", "--file", "older.json")
    output = stopped(project)
    assert "Pulumi would delete Secret/default/token" in output
    run_advice(project, output, "pulumi state delete")
    before = everything(project, "secret,deploy")
    project.up()
    assert everything(project, "secret,deploy") == before


def test_a_deletion_that_a_lost_state_cannot_make_is_said_with_the_way_out(project, declared):
    shutil.rmtree(project.folder / ".pulumi")
    output = declared.apply(emoji=None)
    assert "Not as reported: Pulumi cannot delete ConfigMap/default/emoji" in output
    run_advice(project, output, "kubectl --context")
    assert listed(project) == {}


def test_without_the_receipt_a_claim_that_left_the_manifests_is_not_deleted_unlisted(project, declared):
    before = uid(project, "pvc/data")
    # Knative's webhook would have to agree to the deletion of what is in its own namespace.
    project.kubectl("delete", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "--all")
    project.kubectl("delete", "namespace", "knative-serving", "--timeout=40s")
    declared.write(claim=None)
    assert "PersistentVolumeClaim/default/data" not in listed(project)
    project.cli("approve", "--key", "founder", "--yes")
    assert "Pulumi would delete PersistentVolumeClaim/default/data" in project.up(fails=True)
    assert uid(project, "pvc/data") == before
