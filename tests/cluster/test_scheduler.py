"""Our model of the scheduler against the real one, for seeded random nodes, rules and loads."""

import json
import random
import time

import pytest

from knative_stack.checks.nodes.capacity import reserve_problem
from knative_stack.cluster.snapshot import read_snapshot
from knative_stack.config.placement import ClusterPlacement, Placement
from knative_stack.desired.enforce import enforcers
from knative_stack.forecast.rollouts import requested
from knative_stack.kube.objects import condition
from knative_stack.kube.paths import get
from knative_stack.kube.scheduling import REQUIRED_TERMS, eligible
from knative_stack.transforms.placement import merged, pod_fields

PODS = "/api/v1/namespaces/default/pods"
EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"]


@pytest.fixture
def api(sandbox):
    client = sandbox.client()
    yield client
    client.request("DELETE", PODS, gracePeriodSeconds=0)
    client.request("DELETE", "/api/v1/nodes", labelSelector="trial")


def create(api, name, spec, labels=(), **query):
    spec = {"containers": [{"name": "main", "image": "dev.local/main"}]} | spec
    return api.request("POST", PODS, {"metadata": {"name": name, "labels": dict(labels)}, "spec": spec}, **query)


def scheduled(api, prefix):
    deadline = time.monotonic() + 60
    while True:
        pods = {
            p["metadata"]["name"]: p
            for p in api.each("v1", "Pod", "default")
            if p["metadata"]["name"].startswith(prefix)
        }
        if all(condition(pod, "PodScheduled") for pod in pods.values()):
            return {name for name, pod in pods.items() if pod["spec"].get("nodeName")}
        assert time.monotonic() < deadline
        time.sleep(0.05)


def only_on(node, spec):
    return merged(
        spec,
        pod_fields(Placement.model_validate({"nodeAffinity": f"key=kubernetes.io/hostname,operator=in,values={node}"})),
    )


def random_placement(rng):
    def rule():
        operator = rng.choice(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
        number = {"In": 2, "NotIn": 1, "Gt": 1, "Lt": 1}.get(operator, 0)
        return {"key": rng.choice("xy"), "operator": operator, "values": rng.sample("123", number)}

    def toleration():
        kinds = [
            {"key": rng.choice("ab"), "value": rng.choice("12")},
            {"key": rng.choice("ab"), "operator": "Exists"},
            {"operator": "Exists"},
        ]
        return rng.choice(kinds) | {"effect": rng.choice([None, *EFFECTS])}

    terms = [{"matchExpressions": [rule()]} for _ in range(rng.choice([0, 0, 2]))]
    return {
        "nodeSelector": {"x": rng.choice("12")} if rng.random() < 0.2 else {},
        "tolerations": [toleration() for _ in range(rng.randint(0, 3))],
        "nodeAffinity": [rule() for _ in range(rng.randint(0, 1))],
        "affinity": {"nodeAffinity": {REQUIRED_TERMS[2]: {"nodeSelectorTerms": terms}}} if terms else None,
    }


@pytest.mark.parametrize("seed", range(2))
def test_the_predicted_nodes_are_those_that_the_scheduler_takes(sandbox, api, seed):
    rng, names = random.Random(seed), [f"rules-{seed}-{number}" for number in range(6)]
    for name in names:
        labels = {key: rng.choice(["1", "2", "3", "word"]) for key in "xy" if rng.random() < 0.8}
        taints = [
            {"key": key, "value": rng.choice("12"), "effect": rng.choice(EFFECTS[:2])}
            for key in "ab"
            if rng.random() < 0.4
        ]
        sandbox.add_node(name, labels | {"trial": "yes"}, taints)
    api.request("PATCH", f"/api/v1/nodes/{names[0]}", {"spec": {"unschedulable": True}})
    nodes, predicted = read_snapshot(api, "", {}).nodes, set()
    for number in range(20):
        spec = pod_fields(Placement.model_validate(random_placement(rng)))
        predicted |= {f"p{number}-{node.name}" for node in eligible(spec, nodes) if node.name in names}
        for name in names:
            create(api, f"p{number}-{name}", only_on(name, spec))
    assert scheduled(api, "p") == predicted
    assert 15 < len(predicted) < 105


def test_fits_agrees_with_the_scheduler_to_the_millicore(sandbox, api):
    rng = random.Random(0)

    def container(name, **more):
        bound = rng.choice(["requests", "limits"])
        return {"name": name, "image": "dev.local/c", "resources": {bound: {"cpu": f"{rng.randint(1, 250)}m"}}} | more

    runtime = {"metadata": {"name": "heavy"}, "handler": "heavy", "overhead": {"podFixed": {"cpu": "33m"}}}
    api.request("POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime)
    names = [f"load-{number}" for number in range(12)]
    for name in names:
        sandbox.add_node(name, {"trial": "yes"})
        for number in range(rng.randint(1, 3)):
            first = [container(f"i{n}", restartPolicy=rng.choice([None, "Always"])) for n in range(rng.randint(0, 3))]
            spec = {"initContainers": first, "containers": [container(f"c{n}") for n in range(rng.randint(1, 2))]}
            create(api, f"{name}-{number}", spec | {"nodeName": name, "runtimeClassName": rng.choice([None, "heavy"])})
            if rng.random() < 0.25:
                api.request("PATCH", f"{PODS}/{name}-{number}/status", {"status": {"phase": "Succeeded"}})
    live = read_snapshot(api, "", {})
    used = requested(live.pods)
    for extra, prefix in ((1, "over"), (0, "exact")):
        for node in (node for node in live.nodes if node.name in names):
            cpu = f"{node.allocatable['cpu'] - used[node.name]['cpu'] + extra}m"
            assert (reserve_problem({"cpu": cpu}, [node], used) is None) == (not extra)
            main = {"name": "main", "image": "dev.local/c", "resources": {"requests": {"cpu": cpu}}}
            create(api, f"{prefix}-{node.name}", only_on(node.name, {}) | {"containers": [main]})
        assert len(scheduled(api, prefix)) == (0 if extra else len(names))


def test_the_admission_policy_allows_the_nodes_that_both_placements_allow(sandbox, api, project):
    rng, revision = random.Random(0), {"serving.knative.dev/revision": "r"}
    for number in range(12):
        sandbox.add_node(f"policy-{number}", {"trial": "yes", "x": rng.choice("123"), "y": rng.choice("123")})
    shared = {
        "nodeSelector": {"trial": "yes"},
        "nodeAffinity": ["key=x,operator=notin,values=1", "type=preferred,weight=5,key=y,operator=exists"],
        "tolerations": "key=a,value=1,effect=noexecute,tolerationSeconds=7",
    }
    placement = ClusterPlacement.model_validate(shared | {"enforce": "admissionPolicy"})
    policy = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(enforcers(placement))})
    project.kubectl("apply", "-f", "-", stdin=policy)
    deadline, nodes = time.monotonic() + 60, read_snapshot(api, "", {}).nodes
    while "affinity" not in create(api, "probe", {}, revision, dryRun="All")["spec"]:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert "affinity" not in create(api, "not-knatives", {}, dryRun="All")["spec"]
    for _ in range(30):
        own = pod_fields(Placement.model_validate(random_placement(rng)))
        admitted = create(api, "probe", own, revision, dryRun="All")["spec"]
        assert eligible(admitted, nodes) == eligible(pod_fields(placement), eligible(own, nodes))
        assert all(
            t in admitted["tolerations"] for t in [*own.get("tolerations", []), *pod_fields(placement)["tolerations"]]
        )
        assert (
            get(admitted, ("affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"))[0]["weight"]
            == 5
        )
    project.kubectl("delete", "-f", "-", stdin=policy)
