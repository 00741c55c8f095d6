"""Refusals whose printed config or command is followed as it stands, after which `up` succeeds.

The tests share one install, and run in order. Other modules follow the refusals that need a cluster like theirs.
"""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from knative_stack.kube.paths import put
from tests.e2e.advice import follow_advice, refusal
from tests.e2e.apps import (
    ANY_FIELDS,
    BREAK_THE_DIFFER,
    PVC,
    Apps,
    as_user,
    config_map,
    custom_kind,
    deployment,
    knative_service,
    secret,
    storage_class,
    thing,
    uid,
    with_prelude,
)
from tests.e2e.observe import items, one

# No such release exists. The tests' mirror has v1.22.1's files under this version.
VERSION = "v1.22.99"
SERVING = ("-n", "knative-serving")
ROLES = ("knative-serving-core", "knative-serving-podspecable-binding")
RULE = {"apiGroups": ["example.com"], "resources": ["things"], "verbs": ["get"]}
ON_AN_OLD_KUBERNETES = """import dataclasses, knative_stack.cluster.snapshot as snapshot
read = snapshot.read_identity
snapshot.read_identity = lambda client: dataclasses.replace(read(client), kubernetes="v1.30.2")
"""


@pytest.fixture(scope="module")
def publish(project, tmp_path_factory):
    """Gives the project a mirror and a store of its own, and returns a function that adds a file of the release."""
    upstream, mirror = Path(os.environ["KNATIVE_STACK_MIRROR"]), tmp_path_factory.mktemp("mirror")
    project.env |= {"KNATIVE_STACK_MIRROR": str(mirror), "KNATIVE_STACK_CACHE": str(tmp_path_factory.mktemp("store"))}

    def add(repository, name):
        text = (upstream / repository / "releases/download/knative-v1.22.1" / name).read_text()
        file = mirror / repository / f"releases/download/knative-{VERSION}" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text.replace("1.22.1", VERSION.removeprefix("v")))

    return add


@pytest.fixture(scope="module")
def apps(project, publish):
    publish("knative/serving", "serving-crds.yaml")
    publish("knative/serving", "serving-core.yaml")
    publish("knative-extensions/net-kourier", "kourier.yaml")
    return Apps(project, {"version": VERSION}, plain=config_map("plain", a="1"))


def create(project, *objects):
    project.kubectl("create", "-f", "-", stdin="\n".join(map(json.dumps, objects)))


def test_a_release_that_is_not_locked_lacks_an_addon_or_is_damaged(project, apps, publish):
    apps.write()
    follow_advice(project, refusal(project), "To add one:", fill={"VERSION": VERSION})
    publish("knative/serving", "serving-hpa.yaml")
    apps.config["addons"] = ["hpa"]
    apps.write()
    follow_advice(project, refusal(project), "To add it:")
    project.kubectl("get", "deployment/autoscaler-hpa", *SERVING)
    project.cli("releases", "pull", VERSION, "--vendor")
    next(project.folder.glob("vendor/*/*serving-core.yaml")).write_text("damaged")
    assert "no changes" in follow_advice(project, refusal(project), "To replace it:")


def test_a_url_without_a_checksum_and_a_second_copy_of_an_object(project, apps):
    path = "example/app/releases/download/v1/app.yaml"
    (file := Path(project.env["KNATIVE_STACK_MIRROR"], path)).parent.mkdir(parents=True)
    file.write_text(json.dumps(config_map("downloaded")))
    entry = ("knative-stack:manifests", 1)
    apps.write({"manifests": ["apps.yaml", {"url": f"https://github.com/{path}"}]})
    follow_advice(project, refusal(project), "add the line below the entry's url:", under=entry)
    project.kubectl("get", "cm/downloaded")
    (project.folder / "copy.yaml").write_text(yaml.safe_dump_all([config_map("plain", a="2"), config_map("more")]))
    apps.write({"manifests": ["apps.yaml", {"path": "copy.yaml"}]})
    follow_advice(project, refusal(project), "add to its entry:", under=entry)
    assert one(project, "cm/plain")["data"] == {"a": "1"}


def test_a_stack_without_its_clusters_uid(project, apps):
    apps.write({"cluster": {"context": "sandbox"}})
    follow_advice(project, project.up(fails=True), "add under knative-stack:cluster:", under=["knative-stack:cluster"])


def test_secret_values_that_are_not_encrypted_or_not_text_or_differ_unseen(project, apps):
    def value():
        return one(project, "secret/db")["data"]["password"]

    typed = "dHlwZWQgYXQgdGhlIHByb21wdA=="
    apps.write({"secrets": {"default/db": {"password": "in clear"}}})
    output = refusal(project)
    apps.write()
    follow_advice(project, output, "is not encrypted. Remove it, and run:", fill={"KEY": "password"})
    assert value() == typed

    apps.write({"secrets": "in clear"})
    output = refusal(project)
    apps.write()
    follow_advice(project, output, "for each key run:", fill={"NAMESPACE/NAME": "default/db", "KEY": "password"})

    command = ("config", "set", "--secret", "--path", 'knative-stack:secrets["default/db"].password')
    shutil.copy(project.stack_file, project.folder / "other.yaml")
    project.pulumi(*command, "another", "--config-file", "other.yaml")
    output = project.pulumi("preview", "--config-file", "other.yaml", fails=True)
    follow_advice(project, output, "so that the change is listed:")

    project.pulumi(*command, "not \ufffd text")
    follow_advice(project, project.up(fails=True), "and set it again:")
    assert value() == typed


def test_hand_edits_that_a_change_would_delete(project, apps):
    def edit_and_change(label, *roles):
        for role in roles:
            addition = json.dumps([{"op": "add", "path": "/rules/-", "value": RULE | {"resources": [label]}}])
            project.kubectl("patch", f"clusterrole/{role}", "--type=json", "-p", addition)
        patch = {"metadata": {"labels": {"round": label}}}
        apps.write({"patches": [{"target": f"ClusterRole/{role}", "patch": patch} for role in roles]})
        return refusal(project)

    def resources(role):
        return [name for rule in one(project, f"clusterrole/{role}")["rules"] for name in rule["resources"]]

    follow_advice(project, edit_and_change("lost", ROLES[0]), "To discard it:")
    assert "lost" not in resources(ROLES[0])
    follow_advice(project, edit_and_change("both", *ROLES), "hand edits, merge this into the stack file:")
    assert all("both" in resources(role) for role in ROLES)
    follow_advice(project, edit_and_change("kept", ROLES[0]), "To keep it:")
    assert "kept" in resources(ROLES[0])


def test_a_hand_edit_that_only_a_manifest_can_keep(project, apps):
    def capture(command):
        apps.write(captured=yaml.safe_load(project.run("bash", "-c", command).stdout))

    apps.write({"services": {"default/web": {"image": "dev.local/web:1", "args": ["a"]}}})
    project.up()
    edit = [{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "mine"}]
    project.kubectl("patch", "ksvc/web", "--type=json", "-p", json.dumps(edit))
    apps.write({"services": {"default/web": {"image": "dev.local/web:2", "args": ["a"]}}})
    follow_advice(project, refusal(project), "This command prints it:", act=capture)
    assert one(project, "ksvc/web")["spec"]["template"]["spec"]["containers"][0]["args"] == ["a", "mine"]


def test_removals_that_would_lose_data_or_break_an_app_and_flags_that_are_in_use(project, apps):
    def pvc(name):
        return thing("v1", "PersistentVolumeClaim", name, spec=PVC | {"storageClassName": "late"})

    certificates = custom_kind("Certificate", "cert-manager.io/v1", schema=ANY_FIELDS)
    create(project, storage_class("late"), certificates)
    label = ("spec", "template", "metadata", "labels", "app.kubernetes.io/name")
    leaving = {
        "lost": pvc("lost"),
        "owner": config_map("owner"),
        "token": secret("token", a="1"),
        "manager": put(deployment("manager"), label, "cert-manager"),
    }
    apps.manifests |= {
        "owned": pvc("owned"),
        "reader": deployment("reader", {"envFrom": [{"secretRef": {"name": "token"}}]}),
    }
    flag = {"configMaps": {"config-features": {"kubernetes.podspec-dnspolicy": "enabled"}}}
    apps.write(flag, web=knative_service("web", tolerations=[{"operator": "Exists"}]), **leaving)
    project.up()
    create(project, knative_service("theirs", dnsPolicy="Default"), thing("cert-manager.io/v1", "Certificate", "a"))
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid(project, "cm/owner")}
    patch = json.dumps({"metadata": {"ownerReferences": [owner]}})
    project.kubectl("patch", "pvc/owned", "--field-manager=a-controller", "-p", patch)

    apps.write(web=knative_service("web", nodeSelector={"kubernetes.io/os": "linux"}))
    follow_advice(
        project,
        refusal(project),
        "To allow the loss:",
        "remove the PVC's owner first:",
        "Declare it again, or orphan it:",
        "delete the Certificates first, or add:",
        "To keep it on:",
        "Keep it on for this one `up`:",
    )
    left = project.kubectl("get", "pvc,secret,deployment", "-o", "name", "-l", "!serving.knative.dev/service").split()
    assert set(left) == {"persistentvolumeclaim/owned", "secret/token", "deployment.apps/reader"}
    project.kubectl("delete", "ksvc/theirs")


def test_a_webhook_that_is_scaled_to_zero(project, apps):
    apps.manifests |= {"flux": config_map("flux"), "unused": config_map("unused")}
    apps.write()
    project.kubectl("scale", "deployment/webhook", *SERVING, "--replicas=0")
    follow_advice(project, refusal(project), "To start it:")
    project.kubectl("get", "cm/flux")


def test_an_object_that_another_tool_has_taken_over(project, apps):
    project.kubectl("label", "cm/flux", "--field-manager=kustomize-controller", "kustomize.toolkit.fluxcd.io/name=a")
    del apps.manifests["flux"]
    apps.write()
    follow_advice(project, refusal(project), "To leave it to them:")
    project.kubectl("get", "cm/flux")


def test_a_deletion_by_a_user_who_may_not_list_what_could_need_the_object(project, apps):
    groups = sorted({version.rpartition("/")[0] for version in project.kubectl("api-versions").split()} - {"batch"})
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "no-jobs"}}
    create(project, role | {"rules": rules})
    project.kubectl("create", "clusterrolebinding", "no-jobs", "--clusterrole=no-jobs", "--user=limited")
    del apps.manifests["unused"]
    apps.write()
    limited = as_user(project, "limited")
    follow_advice(limited, refusal(limited), "as docs/read-only-role.yaml does, or add:")
    assert not project.kubectl("get", "cm/unused", "--ignore-not-found")


def test_a_write_that_the_dry_run_check_stops(project, apps):
    apps.manifests["plain"] = config_map("plain", a="9")
    apps.write()
    with with_prelude(project, BREAK_THE_DIFFER):
        follow_advice(project, project.up(fails=True), "To accept the new:")
    assert one(project, "cm/plain")["data"] == {"a": "9"}


def test_a_stack_that_was_renamed(project, apps, monkeypatch):
    monkeypatch.delitem(project.env, "PULUMI_STACK")
    project.run("sh", "-c", f"pulumi stack select {project.stack} && pulumi stack rename renamed")
    follow_advice(project, refusal(project), "first rename it back with:")


def test_a_change_that_needs_an_approver_or_a_signature(project, apps):
    fill = {"ssh-ed25519 AAAA…": project.new_key("founder"), "FILE": "founder --yes"}
    apps.write({"approval": {"required": True}})
    output = project.cli("diff", expect=None)
    under = ["knative-stack:approval"]
    follow_advice(
        project, output, "line under knative-stack:approval:", "Then sign the change:", fill=fill, under=under
    )
    apps.write()
    assert "Approved by founder" in follow_advice(project, project.up(fails=True), "Not approved. Next:", fill=fill)


def test_a_kubernetes_that_is_too_old(project, apps):
    with with_prelude(project, ON_AN_OLD_KUBERNETES):
        follow_advice(project, project.up(fails=True), "at your own risk, set:")
    assert "v1.30.0" in project.kubectl("get", "deployment/controller", *SERVING, "-o", "json")


def test_a_destroy_and_an_uninstall_whose_namespace_is_gone(project, apps):
    apps.write({"removals": {"PersistentVolumeClaim/*": "delete"}, "kubernetesMinVersion": "v1.30.0"})
    output = project.pulumi("destroy", "--yes", "--skip-preview", "--run-program", fails=True)
    follow_advice(project, output, "set this and run `pulumi up`:")
    assert not items(project, "deployments", "-A")

    budget = thing("policy/v1", "PodDisruptionBudget", "left", spec={"minAvailable": 1})
    labelled = put(budget, ("metadata", "labels"), {"knative-stack/stack": project.stack})
    project.kubectl("apply", "--server-side", "--field-manager=knative-stack", "-f", "-", stdin=json.dumps(labelled))
    project.kubectl("delete", "namespace", "knative-serving")
    follow_advice(project, project.up(fails=True), "Create it first:")
    assert not items(project, "pdb", "-A")
