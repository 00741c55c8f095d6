"""The table of defaults against the API server: nothing that it fills in may look like a hand edit."""

import json

import pytest

from knative_stack.changes.comparison import Surroundings, compare_object
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.ownership import Writer

PROBE = {"httpGet": {"port": 80}}
MAIN = {
    "name": "main",
    "image": "dev.local/main",
    "ports": [{"containerPort": 80}],
    "env": [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
    "resources": {"limits": {"cpu": "1"}},
    "readinessProbe": PROBE,
    "lifecycle": {"preStop": PROBE},
    "volumeMounts": [{"name": "a", "mountPath": "/a"}],
}
PVC = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
VOLUMES = [
    {"name": "a", "secret": {"secretName": "a"}},
    {"name": "b", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}},
    {"name": "c", "ephemeral": {"volumeClaimTemplate": {"spec": PVC}}},
]
POD = {"containers": [MAIN], "initContainers": [{"name": "first", "image": "a:1"}], "volumes": VOLUMES}
LABELLED = {"labels": {"app": "a"}}
SET = {"selector": {"matchLabels": {"app": "a"}}, "template": {"metadata": LABELLED, "spec": POD}}
JOB = {"template": {"metadata": LABELLED, "spec": POD | {"restartPolicy": "Never"}}}
TARGET = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}, "maxReplicas": 2}
BINDING = {"roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "User", "name": "a"}]}
BACKEND = {"service": {"name": "a", "port": {"number": 80}}}
RULE = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["nothings"]}
HOOK = {
    "name": "a.example.com",
    "admissionReviewVersions": ["v1"],
    "sideEffects": "None",
    "clientConfig": {"service": {"name": "a", "namespace": "default"}},
    "rules": [RULE],
}
ADMISSION = "admissionregistration.k8s.io/v1"
OBJECTS = [
    ("v1", "ConfigMap", {"data": {"a": ""}}),
    ("v1", "Secret", {"data": {"a": "Yg=="}}),
    ("v1", "ServiceAccount", {}),
    ("v1", "Namespace", {}),
    ("v1", "Pod", {"spec": POD}),
    ("v1", "Service", {"spec": {"ports": [{"port": 80}], "sessionAffinity": "ClientIP"}}),
    ("v1", "Service", {"spec": {"ports": [{"port": 80}], "type": "LoadBalancer"}}),
    ("v1", "Service", {"spec": {"clusterIP": "None", "selector": {"a": "b"}}}),
    ("v1", "Service", {"spec": {"clusterIP": "None"}}),
    ("v1", "Service", {"spec": {"type": "ExternalName", "externalName": "example.com"}}),
    ("v1", "PersistentVolumeClaim", {"spec": PVC}),
    (
        "v1",
        "PersistentVolume",
        {"spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/a"}}},
    ),
    ("v1", "LimitRange", {"spec": {"limits": [{"type": "Container", "max": {"cpu": "1"}, "min": {"memory": "1Mi"}}]}}),
    (
        "v1",
        "LimitRange",
        {"spec": {"limits": [{"type": "Container", "max": {"cpu": "1"}, "default": {"memory": "1Gi"}}]}},
    ),
    ("v1", "ResourceQuota", {"spec": {"hard": {"pods": "1"}}}),
    ("apps/v1", "Deployment", {"spec": SET}),
    ("apps/v1", "DaemonSet", {"spec": SET}),
    ("apps/v1", "ReplicaSet", {"spec": SET}),
    ("apps/v1", "StatefulSet", {"spec": SET | {"volumeClaimTemplates": [{"metadata": {"name": "d"}, "spec": PVC}]}}),
    ("batch/v1", "Job", {"spec": JOB}),
    ("batch/v1", "CronJob", {"spec": {"schedule": "0 0 * * *", "jobTemplate": {"spec": JOB}}}),
    ("autoscaling/v2", "HorizontalPodAutoscaler", {"spec": TARGET}),
    (
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        {"spec": TARGET | {"behavior": {"scaleDown": {"selectPolicy": "Min"}}}},
    ),
    ("policy/v1", "PodDisruptionBudget", {"spec": {"minAvailable": 1, "selector": {}}}),
    ("networking.k8s.io/v1", "NetworkPolicy", {"spec": {"podSelector": {}, "egress": [{"ports": [{"port": 53}]}]}}),
    ("networking.k8s.io/v1", "Ingress", {"spec": {"defaultBackend": BACKEND}}),
    ("networking.k8s.io/v1", "IngressClass", {"spec": {"controller": "example.com/a"}}),
    ("rbac.authorization.k8s.io/v1", "Role", {"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]}),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", BINDING),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", BINDING),
    ("scheduling.k8s.io/v1", "PriorityClass", {"value": 1}),
    ("storage.k8s.io/v1", "StorageClass", {"provisioner": "example.com/a"}),
    ("node.k8s.io/v1", "RuntimeClass", {"handler": "runc"}),
    (ADMISSION, "MutatingWebhookConfiguration", {"webhooks": [HOOK]}),
    (ADMISSION, "ValidatingWebhookConfiguration", {"webhooks": [HOOK]}),
    (
        ADMISSION,
        "ValidatingAdmissionPolicy",
        {"spec": {"matchConstraints": {"resourceRules": [RULE]}, "validations": [{"expression": "true"}]}},
    ),
    (
        ADMISSION,
        "ValidatingAdmissionPolicyBinding",
        {"spec": {"policyName": "a", "validationActions": ["Deny"], "matchResources": {"resourceRules": [RULE]}}},
    ),
]


@pytest.mark.parametrize(("api_version", "kind", "body"), OBJECTS, ids=[kind for _, kind, _ in OBJECTS])
def test_what_the_api_server_fills_in_is_no_difference(sandbox, api_version, kind, body):
    client = sandbox.client()
    namespace = {"namespace": "default"} if client.resource(api_version, kind)["namespaced"] else {}
    wanted = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", **namespace}, **body}
    collection = client.path(api_version, ObjectRef.of(wanted)._replace(name=""))
    # kubectl owns the defaults of what it creates, so nothing but the table can tell them from hand edits.
    live = client.request("POST", collection, wanted, dryRun="All", fieldManager="kubectl-create")
    fields = compare_object(live, wanted, Surroundings()).fields
    shown = [
        json.dumps([f.deviation.path, f.deviation.live]) for f in fields if f.writer in (Writer.STACK, Writer.PERSON)
    ]
    assert shown == []
