"""What the gate says before a change destroys data, with real owner references, finalizers and field managers."""

import json
import re
import time

import pytest

from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import put
from tests.cluster.stacks import as_list, eventually
from tests.e2e.apps import ANY_FIELDS, PVC, custom_kind, storage_class, template

DESTROYS = "example.com/destroy"


@pytest.fixture(autouse=True)
def kinds(project):
    crds = [custom_kind(kind, schema=ANY_FIELDS) for kind in ("Machine", "Disk")]
    crds.append(put(custom_kind("Rack", schema=ANY_FIELDS), ("spec", "scope"), "Cluster"))
    if "unchanged" not in project.kubectl("apply", "-f", "-", stdin=as_list(crds)):
        project.kubectl("wait", "--for=condition=Established", "-f", "-", stdin=as_list(crds))


def custom(stack, kind, name="a"):
    return stack.thing("example.com/v1", kind, name, spec={"size": 1})


def pvc(stack, name="data", **spec):
    return stack.thing("v1", "PersistentVolumeClaim", name, spec=PVC | spec)


def finalized(stack, *objects, by=DESTROYS):
    for obj in objects:
        stack.patch(obj, {"metadata": {"finalizers": [by]}})


def stateful_set(stack, size="1Gi", storage_class="none", **spec):
    data = {"metadata": {"name": "data"}, "spec": PVC | {"storageClassName": storage_class}}
    data = put(data, ("spec", "resources", "requests", "storage"), size)
    body = {"selector": {"matchLabels": {"app": "db"}}, "template": template("db"), "volumeClaimTemplates": [data]}
    return stack.thing("apps/v1", "StatefulSet", "db", spec=body | {"podManagementPolicy": "Parallel"} | spec)


def refused_until_allowed(stack, *survivors):
    """Returns the refusal and the entries that it prints, having checked that those entries lift it."""
    before = [stack.live(obj)["metadata"]["uid"] for obj in survivors]
    refusal = stack.said("refused")
    entries = stack.follow(refusal, "removals")
    assert stack.said("refused") == ""
    after = [stack.live(obj)["metadata"] for obj in survivors]
    assert [each["uid"] for each in after] == before
    assert not any("deletionTimestamp" in each for each in after)
    return refusal, set(entries)


def names(*objects):
    return {str(ObjectRef.of(obj)) for obj in objects}


def test_a_pvc_is_found_through_any_chain_of_owners(stack):
    machine, settings = custom(stack, "Machine"), stack.thing("v1", "ConfigMap", "settings")
    rack = {"apiVersion": "example.com/v1", "kind": "Rack", "metadata": {"name": stack.namespace}}
    stack.up(machine, settings, rack, custom(stack, "Machine", "owns-nothing"))
    pvcs = []
    for name, owner in (("a", machine), ("b", settings), ("c", rack)):
        link = stack.create(stack.thing("v1", "Secret", name), stack.create(custom(stack, "Disk", name), owner))
        pvcs.append(stack.create(pvc(stack, name), link))
    stack.declare()
    assert {each.object for each in stack.review().report.change.objects if each.loses_data} == names(
        machine, settings, rack
    )
    refusal, entries = refused_until_allowed(stack, *pvcs)
    assert entries == names(machine, settings, rack)
    assert all(name in refusal for name in names(*pvcs))


def test_a_pvc_with_two_owners_is_lost_only_with_both(stack):
    first, second = custom(stack, "Machine", "first"), custom(stack, "Machine", "second")
    stack.up(first, second)
    data = stack.create(pvc(stack), first, second)
    stack.declare(second)
    assert stack.said("refused") == ""
    stack.declare()
    assert refused_until_allowed(stack, data)[1] == names(first, second)


def test_replacing_an_owner_loses_its_pvc(stack):
    settings = stack.thing("v1", "ConfigMap", "settings", immutable=True, data={"a": "1"})
    stack.up(settings)
    data = stack.create(pvc(stack), settings)
    stack.declare(settings | {"data": {"a": "2"}})
    assert "must be replaced, and the data would be lost" in refused_until_allowed(stack, data)[0]


def test_a_pods_ephemeral_volume_needs_no_entry(stack):
    volume = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": PVC}}}
    pod = stack.thing("v1", "Pod", "worker", spec=template("worker", volumes=[volume])["spec"])
    eventually(lambda: stack.live(stack.thing("v1", "ServiceAccount", "default")))
    stack.up(pod)
    eventually(lambda: stack.live(pvc(stack, "worker-scratch")))
    stack.declare()
    assert stack.said("refused") == ""
    assert refused_until_allowed(stack, stack.create(pvc(stack), pod))[1] == names(pod)


def test_a_pvc_that_the_config_keeps_is_not_deleted_with_its_owner(stack):
    machine, data = custom(stack, "Machine"), pvc(stack)
    stack.up(machine, data)
    owner = {
        "apiVersion": "example.com/v1",
        "kind": "Machine",
        "name": "a",
        "uid": stack.live(machine)["metadata"]["uid"],
    }
    stack.patch(data, {"metadata": {"ownerReferences": [owner]}})
    stack.declare(removals={"Machine/*": "delete", "PersistentVolumeClaim/*": "keep"})
    refusal = stack.said("refused")
    assert "which the config keeps" in refusal
    stack.run_commands(refusal)
    assert stack.said("refused") == ""


def test_an_owner_that_cannot_be_read_is_not_taken_to_be_harmless(stack, monkeypatch):
    machine = custom(stack, "Machine")
    stack.up(machine)
    data = stack.create(pvc(stack), stack.create(custom(stack, "Disk"), machine))
    stack.declare()
    stack.project.kubectl("create", "clusterrole", stack.namespace, "--verb=get,list", "--resource=machines")
    account = "--serviceaccount=default:knative-stack-reader"
    stack.project.kubectl("create", "clusterrolebinding", stack.namespace, f"--clusterrole={stack.namespace}", account)
    stack.use_read_only_role(monkeypatch)
    assert "because you may not read Disk" in refused_until_allowed(stack, data)[0]


@pytest.mark.parametrize("how", ["replicas", "ordinals", "autoscaler", "policy set by a controller"])
def test_any_use_of_the_retention_policy_needs_an_entry(stack, how):
    policy = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    declared = {} if how == "policy set by a controller" else policy
    stack.up(database := stateful_set(stack, replicas=2, **declared))
    stack.patch(database, {"spec": policy})
    lost = pvc(stack, "data-db-0" if how == "ordinals" else "data-db-1")
    eventually(lambda: stack.live(lost))
    stack.declare(stateful_set(stack, replicas=3, **declared))
    assert stack.said("refused") == ""

    if how == "autoscaler":
        target = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"}
        stack.declare(
            stateful_set(stack, **declared),
            stack.thing(
                "autoscaling/v2", "HorizontalPodAutoscaler", "db", spec={"scaleTargetRef": target, "maxReplicas": 1}
            ),
        )
    elif how == "ordinals":
        stack.declare(stateful_set(stack, replicas=2, ordinals={"start": 1}, **declared))
    else:
        stack.declare(stateful_set(stack, replicas=1, **declared))
    assert f"then deletes {ObjectRef.of(lost)}." in refused_until_allowed(stack, lost)[0]


def test_a_released_volume_is_not_erased_by_a_new_reclaim_policy(stack):
    gone = {"namespace": stack.namespace, "name": "gone", "uid": "00000000-0000-4000-8000-000000000000"}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/nowhere"}}
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": stack.namespace}, "spec": spec}
    stack.up(volume)
    stack.patch(volume, {"spec": {"claimRef": gone}})
    eventually(lambda: stack.live(volume)["status"]["phase"] == "Released")
    stack.declare(put(volume, ("spec", "persistentVolumeReclaimPolicy"), "Delete"))
    assert "erases its data" in refused_until_allowed(stack, volume)[0]


def test_all_entries_for_finalizers_come_as_one_block_that_keeps_the_existing_ones(stack):
    machines = [custom(stack, "Machine", name) for name in ("a", "b", "c")]
    harmless, built_in = custom(stack, "Disk"), stack.thing("v1", "ConfigMap", "settings")
    stack.up(*machines, harmless, built_in)
    finalized(stack, *machines, built_in)
    finalized(stack, harmless, by="foregroundDeletion")
    stack.declare(removals=dict.fromkeys(names(machines[0]), "keep"))
    change = stack.review().report.change.id
    refusal, entries = refused_until_allowed(stack, *machines)
    assert entries == names(*machines)
    assert refusal.count("knative-stack:removals") == 1
    assert f"has the finalizer {DESTROYS}" in refusal
    assert stack.review().report.change.id == change

    for key in ("Machine/*", "Machine.example.com/*", f"Machine/{stack.namespace}/*"):
        stack.declare(removals={key: "delete"})
        assert (stack.said("refused"), stack.said("note", "removals")) == ("", "")
    stack.declare(removals={"Machine/elsewhere/*": "delete"})
    assert "has the finalizer" in stack.said("refused")


def test_a_finalizer_counts_on_an_object_that_is_deleted_with_its_owner(stack):
    machine = custom(stack, "Machine")
    stack.up(machine)
    finalized(stack, disk := stack.create(custom(stack, "Disk"), machine))
    stack.declare()
    assert f"owns {ObjectRef.of(disk)}, which has the finalizer" in refused_until_allowed(stack, disk)[0]


def test_only_what_a_failed_up_created_is_exempt_and_not_what_it_adopted(stack):
    created, adopted, taken_over = (custom(stack, "Machine", name) for name in ("created", "adopted", "taken-over"))
    stack.up()
    stack.create(taken_over)
    time.sleep(1.1)  # The API server records times in whole seconds.
    stack.create(adopted)
    stack.up(created, adopted, taken_over, completes=False)
    ours = [each for each in stack.live(taken_over)["metadata"]["managedFields"] if each["manager"] == "knative-stack"]
    stack.patch(taken_over, {"metadata": {"managedFields": ours}})
    finalized(stack, created, adopted, taken_over)
    stack.declare()
    assert refused_until_allowed(stack, adopted, taken_over)[1] == names(adopted, taken_over)

    stack.project.kubectl("delete", "configmap", "knative-stack-receipt", "-n", "knative-serving")
    stack.declare()
    assert refused_until_allowed(stack, created)[1] == names(created, adopted, taken_over)


def test_a_deleted_namespace_lists_its_other_objects_and_the_kinds_that_cannot_be_read(stack, monkeypatch):
    stack.up({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": stack.namespace}})
    password = stack.thing("v1", "Secret", "password", stringData={"a": "do-not-print"})
    stack.project.kubectl("apply", "-f", "-", stdin=json.dumps(password))
    app = stack.create(stack.thing("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]}))
    theirs = [password, app, stack.create(custom(stack, "Disk"))]
    stack.create(stack.thing("v1", "ConfigMap", "owned"), app)
    stack.create(stack.thing("coordination.k8s.io/v1", "Lease", "leader"))
    stack.create(stack.thing("v1", "Event", "seen", involvedObject={"namespace": stack.namespace}))
    stack.declare(removals={f"Namespace/{stack.namespace}": "delete"})
    warning = stack.said("warning", "removals")
    assert {line.strip() for line in warning.splitlines() if line.startswith("    ")} == names(*theirs)
    assert "may not read" not in warning
    assert "annotations" not in str(stack.review().facts.live.survey.objects)

    stack.use_read_only_role(monkeypatch)
    listed, unread = stack.said("warning", "removals").split("that you may not read")
    assert str(ObjectRef.of(app)) in listed
    assert {"Disk", "Secret"} <= set(re.findall(r"\w+", unread))


def test_a_grown_template_says_that_existing_pvcs_are_not_resized_and_its_command_resizes_them(stack):
    stack.create(storage_class(stack.namespace) | {"allowVolumeExpansion": True, "volumeBindingMode": "Immediate"})
    spec = {"capacity": {"storage": "5Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/nowhere"}}
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": stack.namespace}}
    stack.create(volume | {"spec": spec | {"storageClassName": stack.namespace}})
    stack.up(stateful_set(stack, "1Gi", stack.namespace))
    data = pvc(stack, "data-db-0")
    eventually(lambda: (stack.live(data) or {}).get("status", {}).get("phase") == "Bound")
    before = stack.live(data)["metadata"]["uid"]
    assert stack.said("warning", "storage") == ""

    stack.declare(stateful_set(stack, "2Gi", stack.namespace))
    warning = stack.said("warning", "storage")
    assert f"existing PVCs are not resized: {ObjectRef.of(data)} keeps 1Gi" in warning
    stack.run_commands(warning)
    assert stack.live(data)["spec"]["resources"]["requests"] == {"storage": "2Gi"}
    assert (stack.said("warning", "storage"), stack.live(data)["metadata"]["uid"]) == ("", before)
