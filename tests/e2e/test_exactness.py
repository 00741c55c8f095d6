"""The report against an independent reading of the cluster, before and after a real `up`."""

import json
import os
import random
import re

import pytest

from harness import story
from tests.e2e.observe import KINDS, everything, pods, until

SEEDS = range(int(os.environ.get("EXACTNESS_ROUNDS", "8")))
DEPLOYMENTS = list(story.DECLARED["workloads"])
KEYS = {
    ("config-gc", "min-non-active-revisions"): [3, 5],
    ("config-gc", "max-non-active-revisions"): [50, 60],
    ("config-autoscaler", "max-scale"): [7, 9],
    ("config-autoscaler", "enable-scale-to-zero"): [True, False],
    ("config-deployment", "queue-sidecar-cpu-request"): ["30m", "40m"],
    ("config-logging", "loglevel.queueproxy"): ["debug", "warn"],
    ("config-logging", "loglevel.webhook"): ["debug", "warn"],
}
WORKLOAD = {
    "requests": [{"cpu": "40m"}, {"cpu": 0.06, "memory": "128Mi"}],
    "limits": [{"memory": "2Gi"}],
    "env": [{"A": "1"}, {"A": "2", "B": ""}],
    "labels": [{"team": "x"}, {"team": "y"}],
    "tolerations": [["key=a,operator=exists"], ["key=a,operator=exists", "key=b,value=c"]],
    "nodeSelector": [{"kubernetes.io/os": "linux"}],
    "replicas": [1, 2],
    "disruptionBudget": [{"maxUnavailable": 1}, {"minAvailable": "10%"}],
}
# Bookkeeping, and what the API server and the controllers write.
NOT_A_FIELD = re.compile(
    r'^metadata\.(generation|\w+\["(knative-stack/|pulumi\.com/|kubectl\.kubernetes\.io/last|deployment\.k|serving\.knative\.dev/last))'
    r"|^spec\.(allocateLoadBalancerNodePorts|externalTrafficPolicy)$"
)


def random_config(rng):
    def some(choices, most):
        return {key: rng.choice(choices[key]) for key in rng.sample(list(choices), rng.randint(0, most))}

    maps = {}
    for (name, key), value in some(KEYS, 3).items():
        maps.setdefault(name, {})[key] = value
    service = {"image": f"dev.local/app:{rng.randint(1, 2)}"} | some(
        {"env": WORKLOAD["env"], "maxScale": [3, 4], "tolerations": WORKLOAD["tolerations"]}, 2
    )
    patch = {
        "target": "Deployment/knative-serving/controller",
        "patch": {"spec": {"minReadySeconds": rng.randint(0, 1)}},
    }
    return {
        "gateway": story.DECLARED["gateway"] | {"serviceType": rng.choice(["ClusterIP", "NodePort", "LoadBalancer"])},
        "workloads": {name: some(WORKLOAD, 3) for name in rng.sample(DEPLOYMENTS, 3)},
        "configMaps": maps,
        "services": {"default/steady": {"image": "dev.local/steady"}}
        | ({"default/app": service} if rng.random() < 0.7 else {}),
        "patches": [patch] * rng.randint(0, 1),
    }


def edit_by_hand(project, rng):
    name = rng.choice(DEPLOYMENTS)
    on = ("deployment", name, "-n", story.namespace_of(name))
    config_map, key = rng.choice([pair for pair in KEYS if pair[0] in ("config-gc", "config-autoscaler")])

    def patch(body):
        return ("patch", *on, "-p", json.dumps({"spec": {"template": {"spec": body}}}))

    container = {"net-kourier-controller": "controller", "3scale-kourier-gateway": "kourier-gateway"}.get(name, name)
    edits = [
        ("set", "resources", *on, f"--requests=cpu={rng.randint(70, 90)}m"),
        ("set", "env", *on, f"HAND={rng.randint(1, 9)}"),
        ("label", *on, "--overwrite", f"hand={rng.randint(1, 9)}"),
        ("annotate", *on, "--overwrite", "--field-manager=some-controller", f"theirs={rng.randint(1, 9)}"),
        ("rollout", "restart", *on),
        ("scale", *on, "--replicas=2"),
        patch({"containers": [{"name": container, "env": [{"name": "FIRST", "value": "x"}]}]}),
        patch({"nodeSelector": {"kubernetes.io/hostname": "node-1"}}),
        patch({"tolerations": [{"key": "a", "operator": "Exists"}, {"key": "hand", "operator": "Exists"}]}),
        (
            "patch",
            "cm",
            config_map,
            "-n",
            "knative-serving",
            "-p",
            json.dumps({"data": {key: str(KEYS[config_map, key][0]).lower()}}),
        ),
        ("label", "crd", "routes.serving.knative.dev", "--overwrite", "hand=1"),
    ]
    project.kubectl(*rng.choice(edits), expect=None)


def flatten(value, path=""):
    if isinstance(value, dict):
        steps = {(f".{k}" if re.fullmatch(r"[\w-]+", k) else f'["{k}"]'): item for k, item in value.items()}
    elif isinstance(value, list) and path.endswith(("containers", "env", "ports")):
        steps = {f"[{item.get('containerPort') or item.get('port') or item['name']}]": item for item in value}
    else:
        return {path.removeprefix(".").removeprefix("spec.template.spec."): value}
    return {leaf: item for step, part in steps.items() for leaf, item in flatten(part, path + step).items()}


def read(project):
    """Our objects only: controllers make many more."""
    story.wait_for_rollouts(project)
    found = everything(project, f"{KINDS},ksvc")
    ours = {
        n: o
        for n, o in found.items()
        if "knative-stack/stack" in o["metadata"].get("labels", {}) and "receipt" not in n
    }
    return {
        n: flatten(o) for n, o in ours.items() if not (o["apiVersion"] == "v1" and n.startswith("Service/default/"))
    }


def pod_sets(project):
    found = {}
    for name in pods(project):
        found.setdefault(name.rsplit("-", 2)[0].replace("Pod/", "Deployment/"), set()).add(name)
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fields_that_change_are_those_that_the_report_listed(project, seed):
    rng = random.Random(seed)
    if seed == 0:
        story.install_by_hand(project)
        project.write(
            project.cli("capture", "--context", "sandbox") + "  services: {default/steady: {image: dev.local/steady}}\n"
        )
        project.up()
    for _ in range(rng.randint(2, 5)):
        edit_by_hand(project, rng)
    config, before = random_config(rng), read(project)
    project.configure(config)
    refusals = "\n".join(f["message"] for f in project.report()["findings"] if f["level"] == "refused")
    given_up = re.findall(r"To give it up: knative-stack:discard: \[\{target: (\S+), path: '?(.*?)'?\}\]", refusals)
    project.configure(config, discard=[{"target": target, "path": path} for target, path in given_up])
    report, running = project.report(), pod_sets(project)
    listed = {entry["object"]: entry for entry in report["change"]["objects"]}
    project.up()
    after = read(project)

    assert after.keys() - before.keys() == {name for name, e in listed.items() if e["action"] == "created"}
    assert before.keys() - after.keys() == {name for name, e in listed.items() if e["action"] == "deleted"}
    for name in before.keys() & after.keys():
        old, new = before[name], after[name]
        differing = {path for path in old | new if old.get(path) != new.get(path) and not NOT_A_FIELD.search(path)}
        differing -= {path for path in differing if path.endswith("nodePort") and path not in old}  # Allocated.
        if f"HorizontalPodAutoscaler/{name.partition('/')[2]}" in after:
            differing.discard("spec.replicas")
        fields = {f["path"]: f for f in listed.get(name, {}).get("fields", []) if not f["path"].endswith("(order)")}
        covered = {
            path: [leaf for leaf in differing if leaf == path or leaf.startswith((f"{path}.", f"{path}["))]
            for path in fields
        }
        assert differing == {leaf for leaves in covered.values() for leaf in leaves}, name
        assert all(covered.values()), name
        assert all(new[path] == f["new"] for path, f in fields.items() if f["new"] is not None and path in new), name

    steady = "Deployment/default/steady-00001-deployment"
    announced = {name for name, entry in listed.items() if entry["restarts"] is not None}
    said = "\n".join(f["message"] for f in report["findings"])
    if "when Knative next looks at its revision" in said:
        project.kubectl("annotate", "revision", "steady-00001", "--overwrite", f"look={seed}")
    if "restarts the pods of every Knative Service" in said:
        until(lambda: not pod_sets(project)[steady] & running[steady])
        announced.add(steady)
    now = pod_sets(project)
    assert {name for name in running if "/app-" not in name and not running[name] & now[name]} == announced
    assert project.report()["change"]["objects"] == []
