"""Apps stay up through a change: what is in use stays, config reaches the pods, and every wait is ours.

One install is shared. Each test adds objects of its own, and leaves the stack quiet.
"""

import json
import time

import pytest

from knative_stack.cluster.waits import PATIENCE_VARIABLE
from knative_stack.kube.paths import put
from tests.e2e.apps import (
    ANY_FIELDS,
    PVC,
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
)
from tests.e2e.observe import items, one, pods, until

READY_COLUMN = {"name": "Ready", "type": "string", "jsonPath": '.status.conditions[?(@.type=="Ready")].status'}


def reading(*sources):
    return {"envFrom": [{"secretRef" if name == "db" else "configMapRef": {"name": name}} for name in sources]}


def canary(version, settings, **percents):
    service = knative_service("canary", reading(settings, "db"))
    service = put(service, ("spec", "template", "metadata", "name"), f"canary-{version}")
    traffic = [{"revisionName": f"canary-{name}", "percent": percent} for name, percent in percents.items()]
    return put(service, ("spec", "traffic"), traffic or None)


def core_service(name):
    return thing("v1", "Service", name, spec={"selector": {"app": name}, "ports": [{"port": 80}]})


def job(name, seconds, image="dev.local/migrate:1"):
    pod = {"restartPolicy": "Never", "containers": [{"name": "run", "image": image}]}
    return thing("batch/v1", "Job", name, spec={"ttlSecondsAfterFinished": seconds, "template": {"spec": pod}})


def pods_with(project, label):
    return set(pods(project, "-l", label))


def exists(project, name):
    return bool(project.kubectl("get", name, "--ignore-not-found", "-o", "name"))


def is_quiet(project):
    project.pulumi("preview", "--expect-no-changes")
    return listed(project) == {}


@pytest.fixture(scope="module")
def installed(project):
    project.kubectl("create", "-f", "-", stdin=json.dumps(storage_class("late")))
    apps = Apps(
        project,
        settings=config_map("settings-a", MODE="old"),
        db=secret("db", password="first-password", user="ann"),
        canary=canary("v1", "settings-a"),
        worker=deployment("worker", reading("db")),
        other=deployment(
            "other", {"env": [{"name": "U", "valueFrom": {"secretKeyRef": {"name": "db", "key": "user"}}}]}
        ),
        site=knative_service("site"),
        web=core_service("web"),
    )
    apps.apply()
    return apps


@pytest.fixture
def apps(installed):
    installed.write()
    return installed


def test_a_canary_keeps_the_old_config_takes_up_a_new_password_and_cleans_up(project, apps):
    output = apps.apply(settings=config_map("settings-b", MODE="new"), canary=canary("v2", "settings-b", v1=90, v2=10))
    assert "ConfigMap/default/settings-a has left the config, and stays while it is needed by Revision/" in output
    assert exists(project, "cm/settings-a")
    assert is_quiet(project)

    rotated = secret("db", password="second-password", user="ann")
    apps.write(db=rotated)
    assert "is still named canary-v2" in project.cli("diff", expect=2)
    labels = ("serving.knative.dev/revision=canary-v1", "app=worker", "app=other")
    before = [pods_with(project, label) for label in labels]
    output = apps.apply(db=rotated, canary=canary("v3", "settings-b", v1=90, v3=10))
    assert "to read the new value of Secret/default/db's password" in output
    assert [bool(old & pods_with(project, label)) for old, label in zip(before, labels, strict=True)] == [
        False,
        False,
        True,
    ]
    assert is_quiet(project)

    old = one(project, "cm/settings-a")
    project.kubectl("delete", "cm/settings-a")
    text = project.cli("verify", expect=1)
    assert "canary-v1 has traffic, and cannot start a pod: ConfigMap/default/settings-a does not exist" in text
    assert "It was last written at " in text
    apps.write(canary=canary("v3", "settings-b", v1=100, v3=0))
    assert "references canary-v1, which can no longer start a pod" in project.cli("diff", expect=2)
    project.kubectl("create", "configmap", "settings-a", f"--from-literal=MODE={old['data']['MODE']}")

    apps.apply(canary=canary("v3", "settings-b"))
    assert not exists(project, "cm/settings-a")
    assert "Verified" in project.cli("verify", "--wait", "30")


def test_what_a_declared_workload_needs_is_not_deleted_and_anothers_workload_holds_it(project, apps):
    apps.write(db=None)
    assert "Secret/default/db has left the config. It is needed by " in project.cli("diff", expect=2)
    apps.write(db=secret("db", password="second-password"))
    assert "db has no key user. It is needed by Deployment/default/other" in project.cli("diff", expect=2)

    account = thing("v1", "ServiceAccount", "robot", imagePullSecrets=[{"name": "pull"}])
    apps.apply(account=account, pull=secret("pull", a="1"))
    project.kubectl("create", "-f", "-", stdin=json.dumps(deployment("theirs", serviceAccountName="robot")))
    assert "needed by Deployment/default/theirs" in apps.apply(account=None, pull=None)
    assert (exists(project, "sa/robot"), exists(project, "secret/pull")) == (True, True)
    project.kubectl("delete", "deployment/theirs", "--cascade=foreground")
    apps.apply()
    assert (exists(project, "sa/robot"), exists(project, "secret/pull")) == (False, False)


def test_a_name_passes_between_kinds_in_the_two_steps_that_the_gate_gives(project, apps):
    swapped = {"site": core_service("site"), "web": knative_service("web")}
    apps.write(**swapped)
    said = stopped(project)
    assert "Service/default/site would be deleted with its owner" in said
    assert "Service.serving.knative.dev/default/web needs the name of Service/default/web" in said
    apps.apply(site=None, web=None)
    until(lambda: not exists(project, "service/site"))
    apps.apply(**swapped)
    assert "ownerReferences" not in one(project, "service/site")["metadata"]
    apps.write(taken=thing("serving.knative.dev/v1", "Route", "web", spec={}))
    assert "whose controller manages it, so it cannot be adopted" in project.cli("diff", expect=2)


def test_valid_changes_that_the_provider_would_wait_for_in_vain_pass_and_a_finished_job_stays_done(project, apps):
    backend = {"service": {"name": "site", "port": {"number": 80}}}
    apps.apply(
        claim=thing("v1", "PersistentVolumeClaim", "data", spec=PVC | {"storageClassName": "late"}),
        edge=thing("networking.k8s.io/v1", "Ingress", "edge", spec={"defaultBackend": backend}),
        at_once=job("at-once", 0),
        soon=job("soon", 3),
    )
    until(lambda: not items(project, "jobs"))
    assert "Verified" in project.cli("verify")
    apps.apply(unrelated=config_map("unrelated", a="1"))
    assert len(items(project, "events", "--field-selector=involvedObject.kind=Job,reason=SuccessfulCreate")) == 2
    assert is_quiet(project)
    apps.write(soon=job("soon", 3, "dev.local/migrate:2"))
    assert listed(project)["Job/default/soon"][0] == "created"


def test_a_declared_rollout_adds_to_the_wait(project, apps, monkeypatch):
    def slow(image):
        service = knative_service("slow", {"image": image})
        return put(service, ("metadata", "annotations"), {"serving.knative.dev/rollout-duration": "25s"})

    apps.apply(slow=slow("dev.local/slow:1"))
    monkeypatch.setitem(project.env, PATIENCE_VARIABLE, "15")
    began = time.monotonic()
    apps.apply(slow=slow("dev.local/slow:2"))
    assert time.monotonic() - began > 15
    assert one(project, "ksvc/slow")["status"]["traffic"][0]["revisionName"] == "slow-00002"


def test_what_is_not_ready_fails_within_the_limit_whatever_its_kind(project, apps, monkeypatch):
    crd = custom_kind("Lamp", schema=ANY_FIELDS, additionalPrinterColumns=[READY_COLUMN], subresources={"status": {}})
    project.kubectl("create", "-f", "-", stdin=json.dumps(crd))
    project.kubectl("wait", "--for=condition=Established", "crd/lamps.example.com")
    monkeypatch.setitem(project.env, PATIENCE_VARIABLE, "2")
    lamp = thing("example.com/v1", "Lamp", "desk", spec={})
    apps.write(lamp=lamp, lost=thing("v1", "PersistentVolumeClaim", "lost", spec=PVC | {"storageClassName": "fats"}))
    output = project.up(fails=True)
    assert "lost can never become ready, and `up` will fail at it: there is no StorageClass fats" in output
    assert "Gave up after 2 seconds" in output
    assert "Lamp/default/desk: no controller has reconciled it yet" in project.cli("verify", expect=1)

    def report(status):
        conditions = [{"type": "Ready", "status": status, "reason": "NoBulb"}]
        patch = json.dumps({"status": {"conditions": conditions}})
        project.kubectl("patch", "lamp/desk", "--subresource=status", "--type=merge", "-p", patch)

    report("False")
    assert "Lamp/default/desk: NoBulb" in project.cli("verify", expect=1)
    report("True")
    monkeypatch.delitem(project.env, PATIENCE_VARIABLE)
    apps.apply({"removals": {"PersistentVolumeClaim/default/lost": "delete"}}, lamp=lamp)


def test_a_hand_edit_fails_verify_until_it_is_discarded_or_ignored(project, apps):
    apps.apply(pinned=knative_service("pinned"), scaled=deployment("scaled", spec={"replicas": 1}))
    traffic = {"spec": {"traffic": [{"revisionName": "pinned-00001", "percent": 100}]}}
    project.kubectl("patch", "ksvc/pinned", "--type=merge", "-p", json.dumps(traffic))
    project.kubectl("label", "ksvc/pinned", "by=hand")
    project.kubectl("scale", "deployment/scaled", "--replicas=3")
    project.kubectl("set", "image", "deployment/scaled", "main=dev.local/scaled:2")
    text = project.cli("verify", expect=1)
    assert "Service/default/pinned: it has a hand edit" in text
    assert text.count("To keep it:    declare it in apps.yaml:") == 1

    before = uid(project, "deployment/scaled")
    ignore = [{"target": "Deployment/default/scaled", "path": p} for p in ("spec.replicas", "containers[main].image")]
    relabelled = put(apps.manifests["scaled"], ("metadata", "labels"), {"team": "a"})
    apps.apply({"discard": [{"target": "Service/default/pinned"}], "ignore": ignore}, scaled=relabelled)
    service, scaled = one(project, "ksvc/pinned"), one(project, "deployment/scaled")
    assert service["spec"]["traffic"] == [{"latestRevision": True, "percent": 100}]
    assert "by" not in service["metadata"]["labels"]
    image = scaled["spec"]["template"]["spec"]["containers"][0]["image"]
    assert (scaled["metadata"]["uid"], scaled["spec"]["replicas"], image) == (before, 3, "dev.local/scaled:2")
    project.kubectl("scale", "deployment/scaled", "--replicas=2")
    assert is_quiet(project)
    assert "Verified" in project.cli("verify", "--wait", "30")
