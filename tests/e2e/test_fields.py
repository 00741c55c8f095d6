"""Changes that a table of defaults gets wrong, and the dry-run check that stops what the report lacks.

The tests share one install, with no approval, and run in order. Many cases share each `up`.
"""

import json
import re

import pytest

from tests.e2e.apps import (
    Apps,
    config_map,
    deployment,
    knative_service,
    listed,
    secret,
    stopped,
    template,
    thing,
    uid,
    with_prelude,
)
from tests.e2e.observe import everything, one, until, watching

SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
PROBE = {"httpGet": {"path": "/"}}
OWN_MEMORY = {"env": [{"name": "M", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": 1}}}]}
SCALER = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "scaled"}, "maxReplicas": 6}
VOLUME = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}


def mounting(name, **mount):
    return knative_service(name, {"volumeMounts": [{"name": "scratch", "mountPath": "/scratch", **mount}]}, **SCRATCH)


def policy(**more):
    return thing("networking.k8s.io/v1", "NetworkPolicy", "walls", spec={"podSelector": {}, "ingress": [{}], **more})


ZEROS = {
    "zero_mount": mounting("zero-mount", readOnly=False, subPath=""),
    "zero_port": thing("v1", "Service", "zero", spec={"type": "NodePort", "ports": [{"port": 80, "nodePort": 0}]}),
    "zero_pod": deployment(
        "zero", OWN_MEMORY | {"imagePullPolicy": ""}, hostname="", automountServiceAccountToken=False
    ),
    "zero_job": thing("batch/v1", "Job", "zero", spec={"template": template("job", OWN_MEMORY, restartPolicy="Never")}),
    "zero_volume": {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "zero"}}
    | {"spec": VOLUME | {"csi": {"driver": "example.com", "volumeHandle": "a", "readOnly": False}}},
}
BEFORE = ZEROS | {
    "gains": mounting("gains"),
    "loses": mounting("loses", readOnly=True),
    "probes": knative_service("probes", {"readinessProbe": PROBE}),
    "unprobes": knative_service("unprobes", {"readinessProbe": PROBE | {"periodSeconds": 10}, "livenessProbe": PROBE}),
    "account": thing("v1", "ServiceAccount", "admin"),
    "worker": deployment("worker", serviceAccountName="admin"),
    "policy": policy(),
    "scaled": deployment("scaled", spec={"replicas": 4}),
    "token": secret("token", a="first-Qz17"),
    "plain": config_map("plain", a="1"),
}
AFTER = {
    "gains": mounting("gains", readOnly=True),
    "loses": mounting("loses"),
    "probes": knative_service(
        "probes", {"readinessProbe": PROBE | {"periodSeconds": 10}, "livenessProbe": PROBE, "imagePullPolicy": "Never"}
    ),
    "unprobes": knative_service("unprobes", {"readinessProbe": PROBE}),
    "worker": deployment("worker", spec={"strategy": {"type": "Recreate"}}),
    "policy": policy(egress=[{"ports": [{"port": 443}]}]),
    "scaled": deployment("scaled"),
    "scaler": thing("autoscaling/v2", "HorizontalPodAutoscaler", "scaled", spec=SCALER | {"minReplicas": 3}),
}
EMPTY_TABLE = """import knative_stack.kinds as k
for table in (k.OF_ANY_KIND, *(kind.defaults for kind in k.KINDS.values())): table.clear()
"""
WRONG_TABLE = """import knative_stack.kube.defaults as d
table = d.OF_ANY_KIND
table.update({("spec", "hostname"): "mine", ("spec", "subdomain"): "theirs", ("containers", "workingDir"): "/w"})
table["spec", "terminationGracePeriodSeconds"] = 77
"""
# The gate has just read the cluster and printed its report.
AFTER_THE_REPORT = """import subprocess, knative_stack.components as c
sound_gate = c.gate
c.gate = lambda: (sound_gate(), subprocess.run({command!r}, check=True))[0]
"""


@pytest.fixture(scope="module")
def installed(project):
    apps = Apps(project, **BEFORE)
    apps.write()
    output = project.pulumi("up", "--yes")
    assert not re.search("as reported|admission webhook|Warning:", output), output
    return apps


@pytest.fixture
def apps(installed):
    installed.write()
    return installed


def container(project, name):
    return one(project, name)["spec"]["template"]["spec"]["containers"][0]


def test_zero_values_and_other_spellings_are_quiet(project, apps):
    assert listed(project) == {}
    project.pulumi("preview", "--expect-no-changes")


def test_changes_that_look_like_defaults_are_listed_and_applied_and_replicas_pass_to_an_autoscaler(project, apps):
    fixed = uid(project, "job/zero"), uid(project, "pv/zero")
    apps.write(**AFTER)
    report, fields = project.cli("diff", expect=1), listed(project)
    for name in ("gains", "loses"):
        assert fields[f"Service/default/{name}"] == ("changed", ["containers[main].volumeMounts[/scratch].readOnly"])
    assert fields["Deployment/default/scaled"] == ("changed", [])
    assert "serviceAccountName" in fields["Deployment/default/worker"][1]
    assert 'spec.policyTypes   ["Ingress"] → ["Ingress", "Egress"]' in report
    with watching(project, "deployments", "default", "{.metadata.name} {.spec.replicas}") as seen:
        apps.apply(**AFTER)
    assert {line for line in seen if line.startswith("scaled ")} == {"scaled 4"}

    assert container(project, "ksvc/gains")["volumeMounts"][0]["readOnly"] is True
    assert "readOnly" not in container(project, "ksvc/loses")["volumeMounts"][0]
    probes, unprobes = container(project, "ksvc/probes"), container(project, "ksvc/unprobes")
    assert (probes["readinessProbe"]["periodSeconds"], probes["imagePullPolicy"]) == (10, "Never")
    assert probes["livenessProbe"]["httpGet"]["path"] == "/"
    assert ("livenessProbe" in unprobes, "periodSeconds" in unprobes["readinessProbe"]) == (False, False)
    worker = one(project, "deployment/worker")["spec"]
    assert worker["strategy"] == {"type": "Recreate"}
    assert not worker["template"]["spec"].keys() & {"serviceAccount", "serviceAccountName"}
    assert one(project, "networkpolicy/walls")["spec"]["policyTypes"] == ["Ingress", "Egress"]
    assert (uid(project, "job/zero"), uid(project, "pv/zero")) == fixed
    assert listed(project) == {}


def test_an_image_bump_lists_and_changes_the_image_alone(project, apps):
    bumped = json.loads(json.dumps({key: apps.manifests[key] for key in ("gains", "zero_mount")}).replace(':1"', ':2"'))
    before = container(project, "ksvc/gains")
    apps.write(**bumped)
    assert list(listed(project).values()) == [("changed", ["containers[main].image"])] * 2
    apps.apply(**bumped)
    assert container(project, "ksvc/gains") == before | {"image": "dev.local/gains:2"}


def test_a_zero_value_that_means_something_is_put_back_when_it_is_removed_or_overruled(project, apps):
    edit = {"spec": {"template": {"spec": {"automountServiceAccountToken": None, "hostname": "by-hand"}}}}
    project.kubectl("patch", "deployment/zero", "--field-manager=someone", "-p", json.dumps(edit))
    action, fields = listed(project)["Deployment/default/zero"]
    assert (action, set(fields)) == ("changed", {"automountServiceAccountToken", "hostname"})
    project.up()
    pod = one(project, "deployment/zero")["spec"]["template"]["spec"]
    assert (pod["automountServiceAccountToken"], pod.get("hostname")) == (False, None)


def test_one_key_of_an_atomic_mapping_that_was_added_by_hand_is_discarded_only_with_the_others(project, apps):
    labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": "node-1"}
    edit = {"spec": {"template": {"spec": {"nodeSelector": labels}}}}
    project.kubectl("patch", "deployment/worker", "-p", json.dumps(edit))
    entry = {"target": "Deployment/default/worker", "path": "spec.template.spec.nodeSelector.kubernetes.io/os"}
    apps.write({"discard": [entry]})
    refusal = project.cli("diff", expect=2)
    assert 'hostname"] was set to "node-1" by kubectl-patch, and this change would delete it' in refusal
    apps.write({"discard": [entry | {"path": "nodeSelector"}]})
    project.up()
    assert "nodeSelector" not in one(project, "deployment/worker")["spec"]["template"]["spec"]


def test_ignored_list_items_keep_their_places_and_a_mapping_goes_with_its_empty_defaults(project, apps):
    def ordered(version):
        variables = [{"name": name, "value": "1"} for name in "AC"]
        return knative_service("ordered", {"image": f"dev.local/ordered:{version}", "env": variables})

    def binding(**more):
        named = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "idle"}}
        spec = {"policyName": "absent", "validationActions": ["Audit"], **more}
        return named | {"kind": "ValidatingAdmissionPolicyBinding", "spec": spec}

    selectors = {"namespaceSelector": {}, "objectSelector": {"matchLabels": {"a": "b"}}}
    apps.write(ordered=ordered(1), binding=binding(matchResources=selectors))
    project.up()
    addition = {"op": "add", "path": "/spec/template/spec/containers/0/env/1", "value": {"name": "B", "value": "1"}}
    project.kubectl("patch", "ksvc/ordered", "--type=json", "-p", json.dumps([addition]))
    ignore = [{"target": "Service/default/ordered", "path": f"containers[main].env[{name}]"} for name in "AB"]
    apps.write({"ignore": ignore}, ordered=ordered(2), binding=binding())
    project.up()
    assert [each["name"] for each in container(project, "ksvc/ordered")["env"]] == ["A", "B", "C"]
    assert "matchResources" not in one(project, "validatingadmissionpolicybinding/idle")["spec"]
    apps.apply()


def test_a_value_that_is_changed_after_the_report_is_named_and_not_overwritten(project, apps):
    edit = ["kubectl", "patch", "secret/token", "-p", '{"stringData": {"a": "by-hand-Lp55"}}']
    apps.write(token=secret("token", a="second-Hd20"))
    with with_prelude(project, AFTER_THE_REPORT.format(command=edit)):
        output = project.up(fails=True)
    assert "Secret/default/token was edited by kubectl-patch after the report was made: data.a" in output
    assert not re.search("first-Qz17|second-Hd20|by-hand-Lp55|YnktaGFuZC1McDU1", output)
    assert one(project, "secret/token")["data"] == {"a": "YnktaGFuZC1McDU1"}


def test_a_receipt_that_is_changed_after_the_report_is_not_overwritten(project, apps):
    on = ("cm/knative-stack-receipt", "-n", "knative-serving")
    receipt = json.loads(one(project, *on)["data"]["receipt.json"]) | {"change": "0ther0ne"}
    overtake = ["kubectl", "patch", *on, "-p", json.dumps({"data": {"receipt.json": json.dumps(receipt)}})]
    apps.write(plain=config_map("plain", a="2"))
    with with_prelude(project, AFTER_THE_REPORT.format(command=overtake)):
        assert "someone has changed the receipt or the inventory since the report" in project.up(fails=True)
    assert "0ther0ne" in one(project, *on)["data"]["receipt.json"]
    apps.manifests["plain"] = config_map("plain", a="2")


def test_with_no_table_of_defaults_every_change_is_listed_and_made(project, apps):
    changed = {
        "worker": deployment("worker", {"imagePullPolicy": "Never"}, hostname="mine"),
        "gains": mounting("gains"),
    }
    with with_prelude(project, EMPTY_TABLE):
        output = apps.apply(**changed)
    assert re.search(r"volumeMounts\[/scratch\].readOnly +true → \(none\)", output)
    assert container(project, "deployment/worker")["imagePullPolicy"] == "Never"
    assert "readOnly" not in container(project, "ksvc/gains")["volumeMounts"][0]
    assert listed(project) == {}


def test_with_a_wrong_table_a_change_is_still_made_and_a_hand_edit_stays(project, apps):
    project.kubectl("patch", "deployment/worker", "-p", '{"spec": {"template": {"spec": {"subdomain": "theirs"}}}}')
    with with_prelude(project, WRONG_TABLE):
        output = apps.apply(worker=deployment("worker", {"imagePullPolicy": "Never", "workingDir": "/w"}))
    for line in ("workingDir   (none) → /w", "hostname   mine → (the cluster's default)"):
        assert line in output
    pod = one(project, "deployment/worker")["spec"]["template"]["spec"]
    assert (pod["containers"][0]["workingDir"], pod.keys() & {"hostname", "subdomain"}) == ("/w", {"subdomain"})


def test_a_wrong_table_cannot_hide_a_change_in_a_field_that_needs_a_new_object(project, apps):
    def job(**pod):
        return thing("batch/v1", "Job", "slow", spec={"template": template("job", restartPolicy="Never", **pod)})

    apps.apply(job=job(terminationGracePeriodSeconds=77))
    apps.write(job=job())
    with with_prelude(project, WRONG_TABLE):
        assert re.search("Job/default/slow would be rejected: .*field is immutable", stopped(project), re.DOTALL)


def test_a_targeted_up_does_not_record_the_whole_change(project, apps):
    on = ("cm/knative-stack-receipt", "-n", "knative-serving")
    before, targets = one(project, *on)["data"], ("--target", "**/config-gc", "--target", "**::knative-receipt")
    apps.write({"configMaps": {"config-gc": {"min-non-active-revisions": 3}, "config-autoscaler": {"max-scale": 7}}})
    assert "The change is not complete" in project.pulumi("up", "--yes", "--skip-preview", *targets, fails=True)
    assert one(project, *on)["data"] == before
    assert list(listed(project)) == ["ConfigMap/knative-serving/config-autoscaler"]


def test_what_cannot_be_changed_in_place_or_sent_is_refused_before_any_write(project, apps):
    (project.folder / "apps.yaml").write_text(json.dumps(config_map("plain", a="\x9b")))
    assert "data.a has the character U+009B" in project.cli("diff", expect=2).replace("\n", " ")
    quota = thing("v1", "ResourceQuota", "few", spec={"hard": {"pods": "900"}})
    project.kubectl("create", "-f", "-", stdin=json.dumps(quota))
    apps.write(plain=config_map("plain", a="5"), quota=quota | {"spec": {"hard": {"pods": "-1"}}})
    before = everything(project, "quota")
    assert "ResourceQuota/default/few would be rejected" in stopped(project)
    assert everything(project, "quota") == before


def test_a_value_that_admission_changes_is_refused_before_any_write(project, apps):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]}
    patch = {"expression": '[JSONPatch{op: "add", path: "/data/a", value: "theirs"}]'}
    spec = {
        "reinvocationPolicy": "Never",
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "plain", "expression": "object.metadata.name == 'plain'"}],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": patch}],
    }
    named = {"apiVersion": "admissionregistration.k8s.io/v1beta1", "metadata": {"name": "theirs"}}
    binding = named | {"kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": "theirs"}}
    for obj in (named | {"kind": "MutatingAdmissionPolicy", "spec": spec}, binding):
        project.kubectl("create", "-f", "-", stdin=json.dumps(obj))
    dry_run = ("patch", "cm/plain", "-p", '{"data": {"a": "0"}}', "--dry-run=server", "-o", "jsonpath={.data}")
    until(lambda: "theirs" in project.kubectl(*dry_run), 15)
    apps.write(plain=config_map("plain", a="6"))
    said = "ConfigMap/default/plain: data.a is theirs, not 6. An admission webhook or policy changes it."
    assert said in stopped(project)
