"""What may leave the stack, in which order, and what Pulumi's state has to do with it."""

import dataclasses

import pytest
import yaml

from knative_stack.changes import Action
from knative_stack.components.state import export_resources, objects_of
from knative_stack.errors import StackError
from knative_stack.knative.serving.names import INVENTORY
from knative_stack.kube.objects import SECRET, ObjectRef
from knative_stack.kube.paths import put
from tests.unit.cluster_model import cluster, facts, findings, pod

TOKEN = ObjectRef(*SECRET, "default", "token")
LABELS = {"app": "db"}
SET = {
    "selector": {"matchLabels": LABELS},
    "template": {"metadata": {"labels": LABELS}, "spec": {"containers": [{"name": "a", "image": "a:1"}]}},
}


def thing(api_version, kind, name="a", namespace="default", **body):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def stateful_set(replicas=2, **policy):
    storage = {"volumeClaimTemplates": [{"metadata": {"name": "data"}}], "persistentVolumeClaimRetentionPolicy": policy}
    return thing("apps/v1", "StatefulSet", spec=SET | storage | {"replicas": replicas})


DATA = thing("v1", "PersistentVolumeClaim", spec={"storageClassName": "fast"})
VOLUME = thing("v1", "PersistentVolume", namespace=None, spec={"claimRef": {"namespace": "default", "name": "a"}})
OTHER = thing("v1", "ConfigMap", "other")


@pytest.fixture
def stack_with(stack_of, tmp_path):
    def stack(*objects, **config):
        (tmp_path / "a.yaml").write_text(yaml.safe_dump_all([OTHER, *objects]))
        return dataclasses.replace(stack_of(manifests="a.yaml", **config), folder=tmp_path)

    return stack


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (DATA, None),
        (DATA, put(DATA, ("spec", "storageClassName"), "slow")),
        (VOLUME, None),
        (stateful_set(whenDeleted="Delete"), None),
        (stateful_set(whenScaled="Delete"), stateful_set(1, whenScaled="Delete")),
    ],
    ids=["claim", "replaced claim", "volume", "set with its claims", "set scaled down"],
)
def test_data_is_lost_only_where_removals_says_so(stack_with, release, old, new):
    live, target, objects = cluster(stack_with(old), release), str(ObjectRef.of(old)), [new] if new else []
    assert f"To allow the loss: knative-stack:removals: {{{target}: delete}}" in findings(
        stack_with(*objects), release, live
    )
    allowed = findings(stack_with(*objects, removals={target: "delete"}), release, live)
    assert "refused" not in allowed
    assert "can lose data, as `removals` allows" in allowed


def test_what_owns_a_claim_through_another_object_holds_data(stack_with, release):
    database = thing("example.com/v1", "Database")
    live, ref = cluster(stack_with(database), release), ObjectRef.of(database)
    live.objects[ref]["metadata"]["uid"] = "database"
    assert not facts(stack_with(), release, live).changes.objects[ref].loses_data
    for obj, own, owner in ((stateful_set(), "set", "database"), (DATA, "claim", "set")):
        metadata = obj["metadata"] | {"uid": own, "ownerReferences": [{"uid": owner}]}
        live.survey.objects[ObjectRef.of(obj)] = obj | {"metadata": metadata}
    assert f"refused: {ref} is deleted, and the data would be lost" in findings(stack_with(), release, live)


def test_a_mounted_claim_goes_only_together_with_what_mounts_it(stack_with, release):
    workload, give_up = thing("apps/v1", "Deployment", spec=SET), {str(ObjectRef.of(DATA)): "delete"}
    live = cluster(stack_with(DATA, workload), release)
    live.pods.append(pod("db", 1, labels=LABELS, pvcs=("a",)))
    assert "while Pod/default/db mounts it" in findings(stack_with(workload, removals=give_up), release, live)
    assert "refused" not in findings(stack_with(removals=give_up), release, live)


def test_a_bound_volume_goes_only_together_with_its_claim(stack_with, release):
    live, refs = cluster(stack_with(DATA, VOLUME), release), [ObjectRef.of(VOLUME), ObjectRef.of(DATA)]
    live.objects[refs[0]]["status"] = {"phase": "Bound"}
    give_up = dict.fromkeys(map(str, refs), "delete")
    assert "while it is bound to" in findings(stack_with(DATA, removals=give_up), release, live)
    assert "refused" not in findings(stack_with(removals=give_up), release, live)


@pytest.mark.parametrize(("wish", "action"), [(None, None), ("keep", Action.KEEP), ("delete", Action.DELETE)])
def test_a_namespace_is_deleted_only_by_name(stack_with, release, wish, action):
    namespace = thing("v1", "Namespace", "shop", None)
    live = cluster(stack_with(namespace), release)
    stack = stack_with(removals={"Namespace/shop": wish} if wish else {})
    assert facts(stack, release, live).changes.action(ObjectRef.of(namespace)) == action


def test_a_namespace_is_not_deleted_around_what_is_declared(stack_with, release):
    inside = thing("v1", "ConfigMap", namespace="shop")
    live = cluster(stack_with(thing("v1", "Namespace", "shop", None), inside), release)
    live.namespaces.add("shop")
    assert "would also delete ConfigMap/shop/a" in findings(
        stack_with(inside, removals={"Namespace/shop": "delete"}), release, live
    )


def test_an_entry_that_does_nothing_is_pointed_out(stack_with, release):
    stack = stack_with(DATA, removals={str(ObjectRef.of(DATA)): "delete"})
    assert "Remove that, or it will allow a later loss of data" in findings(stack, release, cluster(stack, release))


def resource(ancestors, token, key, provider="p::1", **more):
    urn = f"urn:pulumi:s::p::{ancestors}${token}::knative-{key}"
    identity = {"urn": urn, "type": token, "id": key, "custom": True, "provider": provider}
    return identity | {"outputs": {"metadata": {"uid": key}}, **more}


SERVING = "knative-stack:index:KnativeServing"
IN_A_PART = f"{SERVING}$knative-stack:index:Part$kubernetes:yaml:ConfigFile"


def test_of_a_state_only_the_stacks_own_objects_count():
    resources = [
        resource(f"mine:index:Platform${IN_A_PART}", "kubernetes:core/v1:Secret", "default/token"),
        resource(IN_A_PART, "kubernetes:rbac.authorization.k8s.io/v1:ClusterRole", "a:b"),
        resource(SERVING, "kubernetes:core/v1:ConfigMap", INVENTORY.key),
        resource(SERVING, "kubernetes:core/v1:ConfigMap", "default/the-programs-own"),
        resource("kubernetes:yaml:ConfigFile", "kubernetes:core/v1:Secret", "default/theirs"),
        resource(IN_A_PART, "kubernetes:core/v1:Secret", "default/deleted", pendingReplacement=True),
    ]
    assert set(objects_of(resources, "renamed", {"default/token"})) == {
        TOKEN,
        INVENTORY,
        ObjectRef("rbac.authorization.k8s.io", "ClusterRole", "", "a:b"),
    }


def test_of_two_clusters_in_one_state_only_this_one_counts():
    providers = [
        {"urn": f"urn:pulumi:s::p::pulumi:providers:kubernetes::{name}", "id": "1", "inputs": {"context": name}}
        | {"type": "pulumi:providers:kubernetes"}
        for name in ("test", "other")
    ]
    secrets = [
        resource(IN_A_PART, "kubernetes:core/v1:Secret", key, f"{provider['urn']}::1")
        for key, provider in zip(("default/token", "default/far"), providers, strict=True)
    ]
    assert set(objects_of(providers + secrets, "test", set())) == {TOKEN}
    assert objects_of(providers[1:] + secrets[1:], "test", {"another"}) == {}


@pytest.mark.parametrize("deployment", ["{}", '{"resources": null}'])
def test_the_state_of_a_new_stack_is_empty(deployment):
    assert export_resources(["echo", f'{{"version": 3, "deployment": {deployment}}}']) == []


@pytest.mark.parametrize("command", [["false"], ["echo", "not JSON"], ["no-such-program"]])
def test_a_state_that_cannot_be_read_is_an_error(command):
    with pytest.raises(StackError, match="Nothing was written"):
        export_resources(command)
