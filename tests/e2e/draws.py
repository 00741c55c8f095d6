"""Seeded random configs, manifests and hand edits, for the exactness test."""

import json

from harness import story
from tests.e2e.apps import ANY_FIELDS, DEFAULT, PVC, custom_kind, storage_class
from tests.e2e.observe import one

DEPLOYMENTS = list(story.DECLARED["workloads"])
KEYS = {
    ("config-gc", "min-non-active-revisions"): [3, 5],
    ("config-gc", "max-non-active-revisions"): [50, 60],
    ("config-autoscaler", "max-scale"): [7, 9],
    ("config-autoscaler", "enable-scale-to-zero"): [True, False],
    ("config-defaults", "revision-timeout-seconds"): [100, 200],
    ("config-defaults", "revision-cpu-request"): ["10m", "20m"],
    ("config-features", "secure-pod-defaults"): ["enabled", "AllowRootBounded"],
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
SERVICE = {
    "env": WORKLOAD["env"],
    "maxScale": [3, 4],
    "tolerations": WORKLOAD["tolerations"],
    "timeoutSeconds": [300, 100],
    "requests": [{"cpu": "10m"}],
    "labels": WORKLOAD["labels"],
}


def pod(image="dev.local/one", **more):
    spec = {"containers": [{"name": "main", "image": image}], **more}
    return {"metadata": {"labels": {"app": "extra"}}, "spec": spec}


def job(image):
    return {"template": {"spec": pod(image, restartPolicy="Never")["spec"]}}


def binding(role):
    role_ref = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}
    return {"roleRef": role_ref, "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": "extra"}]}


SET = {"selector": {"matchLabels": {"app": "extra"}}, "template": pod()}
# For each kind, bodies that differ in fields that can change, in fields that cannot, and in spelling out a default.
EXTRAS = {
    ("v1", "ConfigMap"): [
        {"data": {"a": "1"}},
        {"data": {"a": "2", "b": "1"}},
        {"data": {"a": "1"}, "immutable": True},
        {"data": {"a": "3"}, "immutable": True},
    ],
    ("v1", "Secret"): [
        {"stringData": {"a": "1"}},
        {"stringData": {"a": "1"}, "type": "Opaque"},
        {"stringData": {"a": "2"}, "type": "example.com/token"},
    ],
    ("v1", "PersistentVolumeClaim"): [
        {"spec": PVC},
        {"spec": PVC | {"storageClassName": "standard", "volumeMode": "Filesystem"}},
        {"spec": PVC | {"accessModes": ["ReadWriteMany"]}},
    ],
    ("v1", "Service"): [
        {"spec": {"ports": [{"port": 80}]}},
        {"spec": {"ports": [{"port": 80, "targetPort": 8080}], "type": "ClusterIP"}},
        {"spec": {"ports": [{"port": 80}], "clusterIP": "None"}},
    ],
    ("v1", "LimitRange"): [
        {"spec": {"limits": [{"type": "Container", "max": {"cpu": cpu}}]}} for cpu in ("10m", "20m")
    ],
    ("apps/v1", "StatefulSet"): [
        {"spec": SET | {"serviceName": "one"}},
        {"spec": SET | {"serviceName": "one", "podManagementPolicy": "OrderedReady", "minReadySeconds": 0}},
        {"spec": SET | {"serviceName": "two"}},
    ],
    ("batch/v1", "Job"): [
        {"spec": job("dev.local/one")},
        {"spec": job("dev.local/one") | {"completions": 1}},
        {"spec": job("dev.local/two")},
    ],
    ("batch/v1", "CronJob"): [
        {"spec": {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job("dev.local/one")}}},
        {"spec": {"schedule": "1 0 29 2 *", "jobTemplate": {"spec": job("dev.local/one")}, "suspend": True}},
    ],
    ("rbac.authorization.k8s.io/v1", "RoleBinding"): [binding("view"), binding("edit")],
    ("networking.k8s.io/v1", "NetworkPolicy"): [
        {"spec": {"podSelector": {}}},
        {"spec": {"podSelector": {}, "policyTypes": ["Ingress"]}},
        {"spec": {"podSelector": {"matchLabels": {"a": "b"}}, "ingress": [{}]}},
    ],
    ("scheduling.k8s.io/v1", "PriorityClass"): [{"value": 1}, {"value": 1, "description": "low"}, {"value": 2}],
    ("example.com/v1", "Widget"): [{"spec": {"on": value}} for value in (0, False, 1, [{"a": True}], [{"a": 1}])],
}
EXTRA_KINDS = "pvc,limitrange,statefulset,job,cronjob,networkpolicy,priorityclass,widget"
# What the extras need, made with kubectl beforehand.
GROUNDWORK = [
    storage_class("standard", **DEFAULT),
    custom_kind("Widget", schema=ANY_FIELDS),
    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "extra"}},
]


def random_config(rng):
    def some(choices, most):
        return {key: rng.choice(choices[key]) for key in rng.sample(list(choices), rng.randint(0, most))}

    maps = {}
    for (name, key), value in some(KEYS, 3).items():
        maps.setdefault(name, {})[key] = value
    services = {"default/steady": {"image": "dev.local/steady"}}
    if rng.random() < 0.8:
        services["default/app"] = {"image": f"dev.local/app:{rng.choice([1, 1, 2])}"} | some(SERVICE, 2)
    patch = {
        "target": "Deployment/knative-serving/controller",
        "patch": {"spec": {"minReadySeconds": rng.randint(0, 1)}},
    }
    return {
        "gateway": story.DECLARED["gateway"] | {"serviceType": rng.choice(["ClusterIP", "NodePort", "LoadBalancer"])},
        "workloads": {name: some(WORKLOAD, 3) for name in rng.sample(DEPLOYMENTS, 3)},
        "configMaps": maps,
        "services": services,
        "manifests": ["extras.yaml"],
        "patches": [patch] * rng.randint(0, 1),
    }


def random_extras(rng, last):
    """By kind. Most stay as they were `last`, so that a round is quick; the rest change, come or go."""
    extras = dict(last)
    for api_version, kind in rng.sample(list(EXTRAS), 5):
        metadata = {"name": "extra"} | ({} if kind == "PriorityClass" else {"namespace": "extra"})
        body = rng.choice(EXTRAS[api_version, kind])
        extras[kind] = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}
        if rng.random() < 0.15:
            del extras[kind]
    return extras


def recreate_by_hand(project, rng, extras):
    """From its manifest or from the live object, with or without one more label."""
    kinds = sorted(extras.keys() & {"ConfigMap", "Secret", "NetworkPolicy", "RoleBinding", "Widget", "CronJob"})
    if not kinds:
        return
    obj = extras[rng.choice(kinds)]
    if rng.random() < 0.5:
        obj = one(project, obj["kind"], "extra", "-n", "extra")
    labels = obj["metadata"].get("labels", {}) | rng.choice([{}, {"hand": "made"}])
    anew = obj | {"metadata": obj["metadata"] | {"labels": labels}}
    project.kubectl("replace", "--force", "-f", "-", stdin=json.dumps(anew))


def edit_by_hand(project, rng):
    name = rng.choice(DEPLOYMENTS)
    on = ("deployment", name, "-n", story.namespace_of(name))
    config_map, key = rng.choice([pair for pair in KEYS if pair[0] in ("config-gc", "config-autoscaler")])

    def patch(body):
        return ("patch", *on, "-p", json.dumps({"spec": {"template": {"spec": body}}}))

    container = {"net-kourier-controller": "controller", "3scale-kourier-gateway": "kourier-gateway"}.get(name, name)
    restarted = {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": str(rng.random())}}}
    edits = [
        ("set", "resources", *on, f"--requests=cpu={rng.randint(70, 90)}m"),
        ("set", "env", *on, f"HAND={rng.randint(1, 9)}"),
        ("label", *on, "--overwrite", f"hand={rng.randint(1, 9)}"),
        ("annotate", *on, "--overwrite", "--field-manager=some-controller", f"theirs={rng.randint(1, 9)}"),
        # What `kubectl rollout restart` does, which refuses to run twice in one second.
        ("patch", *on, "--field-manager=kubectl-rollout", "-p", json.dumps({"spec": {"template": restarted}})),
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
    project.kubectl(*rng.choice(edits))
