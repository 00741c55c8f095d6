"""What holds an object that has left the config."""

import json

import pytest

from knative_stack.changes import Action
from knative_stack.kube.objects import ObjectRef
from tests.e2e.apps import config_map, deployment, template, thing
from tests.unit.cluster_model import cluster, facts, findings

OLD = ObjectRef.of(config_map("old"))
READS = {"envFrom": [{"configMapRef": {"name": "old"}}]}
POD = template("any", READS)["spec"]
DONE = {"conditions": [{"type": "Complete", "status": "True"}]}
ON_DELETE = deployment("db", spec={"updateStrategy": {"type": "OnDelete"}}) | {"kind": "StatefulSet"}


def owned_by(obj, api_version, kind, name):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": True}
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": [owner]}}


def pod(*owner):
    return owned_by(thing("v1", "Pod", "pod", spec=POD), *owner)


def replica_set(replicas):
    return owned_by(deployment("set", READS, {"replicas": replicas}) | {"kind": "ReplicaSet"}, "a.b/v1", "Rollout", "r")


@pytest.fixture
def dropping(stack_of, release, tmp_path):
    """The stack that no longer has the ConfigMap, and a cluster that has it and the `others`."""

    def stack(name, objects, **values):
        (tmp_path / name).write_text("\n---\n".join(map(json.dumps, [config_map("new"), *objects])))
        return stack_of(manifests=[str(tmp_path / name)], **values)

    def drop(others, declared=(), **values):
        live = cluster(stack("before.yaml", [config_map("old"), *declared]), release)
        live.others = {ObjectRef.of(obj): obj for obj in others}
        return stack("after.yaml", declared, **values), release, live

    return drop


@pytest.mark.parametrize(
    ("other", "holder"),
    [
        (deployment("theirs", READS, {"replicas": 0}), "Deployment/default/theirs"),
        (deployment("theirs", {"envFrom": [{"configMapRef": {"name": "old", "optional": True}}]}), "Deployment/d"),
        (thing("batch/v1", "CronJob", "c", spec={"jobTemplate": {"spec": {"template": {"spec": POD}}}}), "CronJob/d"),
        (thing("batch/v1", "Job", "j", spec={"template": {"spec": POD}}), "Job/default/j"),
        (thing("batch/v1", "Job", "j", spec={"template": {"spec": POD}}, status=DONE), None),
        (replica_set(1), "Rollout/default/r"),
        (replica_set(0), None),
        (thing("v1", "Pod", "bare", spec=POD), "Pod/default/bare"),
        (pod("apps/v1", "StatefulSet", "db"), "StatefulSet/default/db"),
        (pod("apps/v1", "Deployment", "rolling"), None),
        (pod("serving.knative.dev/v1", "Revision", "unrouted"), None),
    ],
)
def test_it_stays_for_what_may_still_start_a_container_from_it(dropping, other, holder):
    changes = facts(*dropping([other], [ON_DELETE, deployment("rolling")])).changes
    assert changes.action(OLD) == (None if holder else Action.DELETE)
    assert [str(each)[: len(holder)] for each in changes.in_use.get(OLD, [])] == ([holder] if holder else [])


def test_removals_can_delete_it_all_the_same(dropping):
    situation = dropping([deployment("theirs", READS)], removals={str(OLD): "delete"})
    assert facts(*situation).is_deleted(OLD)
    assert "warning: This change deletes ConfigMap/default/old. It is needed by Deployment/" in findings(*situation)


def test_a_deletion_is_refused_where_the_workloads_cannot_be_seen(dropping):
    situation = dropping([])
    situation[2].forbidden = {ObjectRef("batch", "CronJob", "default", "")}
    assert "refused: ConfigMap/default/old is deleted, and you may not list each CronJob" in findings(*situation)
