"""With no option set: no lost data, no wrong cluster, and a "yes" that means what was shown.

The tests share one install, with no approval, and run in order. The last ones uninstall it.
"""

import json
import os
import pty
import re
import select
import shutil
import subprocess

import pytest

from harness.project import Project
from knative_stack.cluster.waits import PATIENCE_VARIABLE
from knative_stack.sandbox.plane import Sandbox
from tests.e2e.apps import (
    ANY_FIELDS,
    BREAK_THE_DIFFER,
    PVC,
    UP,
    Apps,
    config_map,
    custom_kind,
    deployment,
    knative_service,
    listed,
    secret,
    stopped,
    storage_class,
    thing,
    uid,
    with_prelude,
)
from tests.e2e.observe import everything, items, nothing_written, one, pods, state

DATA, SPARE = (f"PersistentVolumeClaim/default/{name}" for name in ("data", "spare"))
RECEIPT = "ConfigMap/knative-serving/knative-stack-receipt"
MOUNT = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
VOLUME = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}
MANIFESTS = {
    "data": thing("v1", "PersistentVolumeClaim", "data", spec=PVC | {"volumeName": "disk"}),
    "spare": thing("v1", "PersistentVolumeClaim", "spare", spec=PVC | {"storageClassName": "none"}),
    "db": deployment("db", **MOUNT),
    "web": knative_service("web"),
    "token": secret("token", a="1"),
    "plain": config_map("plain", a="1"),
    "other": config_map("other", a="1"),
}
OLD_PULUMI = ("pulumi-core==3.125.0", "pulumi-sdk-python==3.125.0")
REPORT_NOTHING = BREAK_THE_DIFFER + "knative_stack.gate.compare = lambda *_: knative_stack.changes.ChangeSet()\n"
SKIP_THE_PREFLIGHT = "import knative_stack.components.entry as e\ne.preflight = lambda plan, _: plan\n"
ACTIVATOR = "**::knative-knative-serving/activator"
BREAK_THE_EXPORT = "import knative_stack.components.entry as e\ne.export_command = lambda: ['pulumi', 'stack', 'nix']\n"


@pytest.fixture(scope="module")
def installed(project):
    disk = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": VOLUME}
    project.kubectl("create", "-f", "-", stdin=json.dumps(disk))
    project.kubectl("create", "-f", "-", stdin=json.dumps(storage_class("none")))
    apps = Apps(project, **MANIFESTS)
    apps.apply()
    return apps


@pytest.fixture
def apps(installed):
    installed.write()
    return installed


@pytest.fixture(scope="module")
def elsewhere(project, installed, tmp_path_factory):
    """The project, with its context pointing at another cluster that has objects of the same names."""
    sandbox = Sandbox(tmp_path_factory.mktemp("elsewhere") / "sandbox")
    sandbox.up(kwok=False)
    lost = Project(project.folder, sandbox, project.source)
    lost.env = project.env | {"KUBECONFIG": str(sandbox.kubeconfig)}
    for name in ("token", "data", "plain"):
        lost.kubectl("create", "-f", "-", stdin=json.dumps(MANIFESTS[name]))
    yield lost
    sandbox.down()


def answer_yes_after(project, meanwhile):
    """Runs `pulumi up` on a terminal, calls `meanwhile` at its prompt, and says yes. Returns status and output."""
    terminal, its_end = pty.openpty()
    command = ["pulumi", "up", "--color=never", "--diff", "--suppress-outputs"]
    # Pulumi asks no question where it finds the variables of a CI system.
    env = {name: value for name, value in project.env.items() if name not in ("CI", "GITHUB_ACTIONS")}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    with subprocess.Popen(command, cwd=project.folder, env=env | {"TERM": "xterm"}, **streams) as up:
        output, answered = b"", False
        while up.poll() is None or select.select([terminal], [], [], 0)[0]:
            if select.select([terminal], [], [], 0.2)[0]:
                output += os.read(terminal, 65536)
            if not answered and b"Do you want to perform this update?" in output:
                meanwhile()
                os.write(terminal, b"yes\r")
                answered = True
    os.close(terminal)
    os.close(its_end)
    assert answered, output
    return up.returncode, output.decode(errors="replace")


def test_yes_makes_no_other_change_than_the_one_that_was_shown(project, apps):
    before = uid(project, "pvc/spare")
    apps.write(plain=config_map("plain", a="2"))
    with nothing_written(project):
        status, output = answer_yes_after(project, lambda: apps.write({"removals": {SPARE: "delete"}}, spare=None))
    assert (bool(status), uid(project, "pvc/spare")) == (True, before)
    assert "This is not the change that the preview showed" in output or "the data would be lost" in output

    apps.write(plain=config_map("plain", a="2"))
    status, output = answer_yes_after(project, lambda: project.kubectl("patch", "cm/other", "-p", '{"data":{"a":"x"}}'))
    assert "This is not the change that the preview showed" in output
    assert "data.a   x → 1" in output
    assert (bool(status), one(project, "cm/plain")["data"]) == (True, {"a": "1"})
    project.kubectl("patch", "cm/other", "-p", '{"data":{"a":"1"}}')


def test_yes_makes_no_change_if_what_the_preview_showed_cannot_be_found(project, apps, tmp_path, monkeypatch):
    def lose_the_note():
        (note,) = tmp_path.glob("knative-stack-preview-*")
        note.unlink()
        apps.write(plain=config_map("plain", a="3"))

    monkeypatch.setitem(project.env, "TMPDIR", str(tmp_path))
    apps.write(plain=config_map("plain", a="2"))
    with nothing_written(project):
        assert "This is not the change that the preview showed" in answer_yes_after(project, lose_the_note)[1]


def test_a_claim_is_not_deleted_by_omission_nor_while_it_is_mounted(project, apps):
    before = uid(project, "pvc/data")
    apps.write(data=None)
    assert f"{DATA} is deleted, but that is not possible while Pod/default/db-" in stopped(project)
    apps.write({"removals": {DATA: "delete"}}, data=None)
    assert "mounts it" in project.cli("diff", expect=2)
    apps.write(data=None, db=None)
    assert f"To allow the loss: knative-stack:removals: {{{DATA}: delete}}" in project.cli("diff", expect=2)
    assert "deletionTimestamp" not in one(project, "pvc/data")["metadata"]
    assert uid(project, "pvc/data") == before


def test_up_destroys_no_data_behind_a_custom_resource_but_undoes_what_a_failed_up_created(project, apps, monkeypatch):
    def create(obj, owner=None):
        if owner:
            reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"name": owner["metadata"]["name"]}
            obj["metadata"]["ownerReferences"] = [reference | {"uid": owner["metadata"]["uid"]}]
        return json.loads(project.kubectl("create", "-o", "json", "-f", "-", stdin=json.dumps(obj)))

    def set_finalizers(name, *finalizers):
        patch = json.dumps({"metadata": {"finalizers": finalizers}})
        project.kubectl("patch", name, "--type=merge", "--field-manager=operator", "-p", patch)

    def machine(name):
        return thing("example.com/v1", "Machine", name, spec={"size": 1})

    create(custom_kind("Machine", schema=ANY_FIELDS))
    project.kubectl("wait", "--for=condition=Established", "crd/machines.example.com")
    apps.apply(with_disk=machine("with-disk"), in_cloud=machine("in-cloud"))
    disk = create(machine("disk"), one(project, "machine/with-disk"))
    create(thing("v1", "PersistentVolumeClaim", "root", spec=PVC), disk)
    create(machine("adopted"))

    unbound = thing("v1", "PersistentVolumeClaim", "unbound", spec=PVC | {"storageClassName": "missing"})
    apps.write(adopted=machine("adopted"), new=machine("new"), unbound=unbound)
    with monkeypatch.context() as patch:
        patch.setitem(project.env, PATIENCE_VARIABLE, "2")
        project.up(fails=True)
    names = ["pvc/root", "machine/with-disk", "machine/in-cloud", "machine/adopted", "machine/new"]
    for name in names[2:]:
        set_finalizers(name, "example.com/destroy")
    before = [uid(project, name) for name in names]

    apps.write(with_disk=None, in_cloud=None)
    output = stopped(project)
    needed = set(re.findall(r"Machine/default/(\S+): delete", output))
    assert needed == {"with-disk", "in-cloud", "adopted"}
    assert [uid(project, name) for name in names] == before

    for name in names[2:]:
        set_finalizers(name)
    removals = {"Machine/*": "delete", "PersistentVolumeClaim/default/unbound": "delete"}
    apps.apply({"removals": removals}, with_disk=None, in_cloud=None)
    apps.config.clear()
    assert {each["metadata"]["name"] for each in items(project, "machines")} <= {"disk"}
    # The garbage collector notices a new kind only after half a minute.
    project.kubectl("delete", "pvc/root", "crd/machines.example.com", "--ignore-not-found")


def test_a_state_that_cannot_be_read_stops_up(project, apps):
    apps.write(token=None)
    with with_prelude(project, BREAK_THE_EXPORT):
        assert "`pulumi stack export` failed" in stopped(project)


def test_a_pulumi_without_hooks_is_refused_before_any_write(project, apps, tmp_path):
    old_pulumi = project.sandbox.tools.conda(OLD_PULUMI) / "pulumi"
    old = Project(project.folder, project.sandbox, project.source)
    old.env = project.env | {"PULUMI_BACKEND_URL": f"file://{tmp_path}"}
    before = uid(project, "pvc/spare")
    old.run(old_pulumi, "stack", "init", project.stack)
    with nothing_written(project):
        done = old.run(old_pulumi, *UP, "--replace", ACTIVATOR, expect=255)
    assert "This version of Pulumi has no resource hooks" in done.stdout + done.stderr
    assert uid(project, "pvc/spare") == before


def test_replace_on_the_command_line_is_stopped(project, apps):
    for command in (("preview",), UP):
        output = stopped(project, *command, "--replace", ACTIVATOR)
        assert re.search(r"Pulumi would delete or replace \w+/knative-serving/activator", output)


def test_with_a_differ_that_reports_nothing_up_changes_nothing(project, apps):
    changes = {"plain": config_map("plain", a="9"), "new": config_map("new"), "other": None}
    apps.write({"workloads": {"activator": {"env": {"A": "1"}}}}, **changes)
    before = everything(project, "cm,secret,deploy")
    with with_prelude(project, REPORT_NOTHING):
        assert "no changes" in project.pulumi("preview")
        project.run("pulumi", *UP, expect=None)
    after = everything(project, "cm,secret,deploy")
    assert {name for name in before | after if before.get(name) != after.get(name)} <= {RECEIPT}


@pytest.mark.parametrize("prelude", [BREAK_THE_DIFFER, BREAK_THE_DIFFER + SKIP_THE_PREFLIGHT], ids=["gate", "executor"])
@pytest.mark.parametrize("name", ["ConfigMap/default/plain", "Deployment/knative-serving/activator"])
def test_with_a_differ_that_lists_no_field_no_field_changes(project, apps, prelude, name):
    if name.startswith("ConfigMap"):
        apps.write(plain=config_map("plain", a="9"))
    else:
        as_root = {"name": "activator", "securityContext": {"runAsUser": 0}}
        apps.write(
            {"patches": [{"target": name, "patch": {"spec": {"template": {"spec": {"containers": [as_root]}}}}}]}
        )
    before = everything(project, "cm,deploy")
    with with_prelude(project, prelude):
        output = project.up(fails=True)
    assert f"Writing {name} would change it in ways that the report does not list" in output
    assert "Traceback" not in output
    assert everything(project, "cm,deploy")[name] == before[name]


def test_destroy_deletes_nothing_on_any_cluster_and_says_what_to_do(project, apps, elsewhere):
    destroy = ("destroy", "--yes", "--skip-preview")
    theirs = everything(elsewhere, "cm,secret,pvc")
    assert "set knative-stack:uninstall to true and run pulumi up" in elsewhere.pulumi(*destroy, fails=True)
    assert "run `pulumi up`: knative-stack:uninstall: true" in stopped(project, *destroy, "--run-program")
    assert "This is another cluster" in elsewhere.pulumi(*destroy, "--run-program", fails=True)
    assert everything(elsewhere, "cm,secret,pvc") == theirs


def test_an_up_on_the_wrong_cluster_does_not_harm_the_next_change_on_the_right_one(project, apps, elsewhere):
    assert "This is another cluster" in elsewhere.pulumi(*UP, "--refresh", fails=True)
    assert len(state(project)) < 30, "the refresh has emptied the state, which is what this test is about"
    project.kubectl("patch", "cm/plain", "-p", '{"data": {"mine": "1"}}')
    project.kubectl("create", "-f", "-", stdin=json.dumps(config_map("bystander")))
    running, token = pods(project).keys(), uid(project, "secret/token")
    discard = {"discard": [{"target": "ConfigMap/default/plain", "path": "data.mine"}]}
    apps.apply(discard, other=None, plain=config_map("plain", a="2"), token=MANIFESTS["token"] | {"type": "a/b"})
    apps.config.clear()
    assert {each["metadata"]["name"] for each in items(project, "cm")} == {"bystander", "kube-root-ca.crt", "plain"}
    assert one(project, "cm/plain")["data"] == {"a": "2"}
    assert (uid(project, "secret/token") != token, pods(project).keys()) == (True, running)
    assert listed(project) == {}


def test_what_is_kept_goes_on_running_without_the_marks_also_once_the_entry_is_gone(project, apps):
    names = ("pvc/spare", "secret/token", "ksvc/web")
    before, running = [uid(project, name) for name in names], pods(project).keys()
    removals = dict.fromkeys((SPARE, "Secret/default/token", "Service/default/web"), "keep")
    assert "3 kept" in apps.apply({"removals": removals}, spare=None, token=None, web=None)
    for name in names:
        assert "knative-stack" not in project.kubectl("get", name, "-o", "json", "--show-managed-fields")
    project.pulumi("preview", "--expect-no-changes")
    apps.config.clear()
    apps.apply(token=secret("token", a="1") | {"type": "a/b"})
    assert ([uid(project, name) for name in names], pods(project).keys()) == (before, running)
    assert not [each for each in state(project) if "/spare" in each["urn"]]


def test_an_older_state_does_not_delete_what_someone_else_made_under_an_old_name(project, apps):
    project.pulumi("stack", "export", "--file", "older.json")
    apps.apply(token=None)
    project.kubectl("create", "secret", "generic", "token", "--from-literal=theirs=1")
    project.pulumi("stack", "import", "--file", "older.json")
    before = everything(project, "secret,deploy")
    apps.apply()
    assert everything(project, "secret,deploy") == before


def test_uninstall_is_refused_while_anothers_service_or_undeclared_loss_of_data_remains(project, apps):
    apps.write({"uninstall": True})
    report = project.cli("diff", expect=2)
    assert "does not delete them: Service/default/web" in report
    assert f"{DATA} is deleted, and the data would be lost" in report


def test_uninstall_makes_each_listed_deletion_also_with_a_lost_state_and_no_finalizer_hangs(project, apps):
    apps.apply(web=MANIFESTS["web"])
    shutil.rmtree(project.folder / ".pulumi")
    apps.write({"uninstall": True, "removals": {DATA: "delete"}})
    kinds = "crd,cm,secret,sa,svc,deploy,hpa,pdb,pvc,clusterrole,mutatingwebhookconfiguration"
    before = everything(project, kinds)
    deleted = {name for name, (action, _) in listed(project).items() if action == "deleted"}
    assert "Removes Knative" in project.pulumi("up", "--yes")
    gone = {name for name in before.keys() - everything(project, kinds).keys() if "/default/web" not in name}
    assert gone - {"ConfigMap/knative-serving/knative-stack-inventory"} <= deleted
    assert {DATA, "Service/default/web", "CustomResourceDefinition/routes.serving.knative.dev"} <= deleted
    assert not items(project, "crd,deployments,pods,validatingwebhookconfigurations", "-A")
    assert one(project, "cm/bystander")
    assert listed(project) == {}
    project.pulumi("destroy", "--yes", "--skip-preview")
