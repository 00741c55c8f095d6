"""Patches and manifests can hold anything. What our code cannot read is a clear error, and never a traceback."""

import json
import random

import pytest

from knative_stack.desired import build, pipeline
from knative_stack.desired.exports import as_declared
from knative_stack.desired.pairs import mismatches
from knative_stack.errors import StackError
from tests.unit.cluster_model import cluster, findings

WEBHOOK = "Deployment/knative-serving/webhook"
GATEWAY_SERVICE = "Service/kourier-system/kourier"
DIGEST = "@sha256:" + "0" * 64

RULE = {"key": "zone", "operator": "In", "values": ["a"]}
SELECTOR = {"matchLabels": {"app": "web"}, "matchExpressions": [RULE]}
POD = {
    "containers": [
        {
            "name": "extra",
            "image": "dev.local/extra",
            "env": [
                {"name": "A", "value": "1"},
                {"name": "B", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
            ],
            "envFrom": [{"configMapRef": {"name": "c"}}],
            "ports": [{"containerPort": 80}],
            "resources": {"requests": {"cpu": "10m"}, "limits": {"cpu": "1"}},
            "volumeMounts": [{"name": "v", "mountPath": "/v"}],
            "readinessProbe": {"httpGet": {"port": 80}},
            "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}},
        }
    ],
    "volumes": [{"name": "v", "configMap": {"name": "c", "items": [{"key": "k", "path": "p"}]}}],
    "imagePullSecrets": [{"name": "login"}],
    "nodeSelector": {"pool": "a"},
    "tolerations": [{"key": "k", "operator": "Exists"}],
    "affinity": {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [{"matchExpressions": [RULE, {"key": "n", "operator": "Gt", "values": ["1"]}]}]
            }
        },
        "podAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone", "labelSelector": SELECTOR}]
        },
    },
}
TEMPLATE = {"metadata": {"labels": {"app": "web", "zone": "a"}}, "spec": POD}
# By API version and kind, a spec that is in order.
SPECS = {
    ("apps/v1", "Deployment"): {"replicas": 1, "selector": SELECTOR, "template": TEMPLATE},
    ("serving.knative.dev/v1", "Service"): {
        "template": TEMPLATE,
        "traffic": [{"latestRevision": True, "percent": 100}],
    },
    ("policy/v1", "PodDisruptionBudget"): {"selector": {"matchLabels": {"app": "webhook"}}, "minAvailable": "50%"},
    ("autoscaling/v2", "HorizontalPodAutoscaler"): {
        "scaleTargetRef": {"kind": "Deployment", "name": "controller"},
        "minReplicas": 1,
        "maxReplicas": 2,
        "metrics": [{"resource": {"name": "cpu", "target": {"averageUtilization": 50}}}],
    },
    ("v1", "Service"): {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]},
}
JUNK = [None, "text", 7, True, [], ["text"], [{}], [None], {}, {"key": "text"}, {"key": {}}]


def places(value):
    """Each mapping or list inside the value, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def spoilt(value, rng):
    """A copy with junk in one place."""
    copy = json.loads(json.dumps(value))
    parent, key = rng.choice(list(places(copy)))
    parent[key] = rng.choice(JUNK)
    return copy


def patch(target, spec):
    return {"patches": [{"target": target, "patch": {"spec": spec}}]}


@pytest.fixture(scope="module")
def gate_or_refuse(stack_of, release):
    """Runs the pipeline, the differ and the checks, and says whether the config was accepted."""
    live = cluster(stack_of(), release)

    def run(**values):
        try:
            findings(stack_of(placement={"nodeSelector": {"disk": "ssd"}}, **values), release, live)
        except StackError:
            return False
        return True

    return run


def test_no_junk_in_a_patch_gives_a_traceback(gate_or_refuse):
    rng, spec = random.Random(1), {"template": {"spec": POD}}
    assert gate_or_refuse(**patch(WEBHOOK, spec))
    accepted = [gate_or_refuse(**patch(WEBHOOK, spoilt(spec, rng))) for _ in range(120)]
    assert accepted.count(False) > 60


@pytest.mark.parametrize(("api_version", "kind"), SPECS)
def test_no_junk_in_a_manifest_gives_a_traceback(gate_or_refuse, folder, api_version, kind):
    def accepts(body):
        metadata = {"name": "web", "namespace": "knative-serving"}
        obj = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}
        (folder / "object.yaml").write_text(json.dumps(obj))
        return gate_or_refuse(manifests=["object.yaml"])

    rng, body = random.Random(2), {"spec": SPECS[api_version, kind]}
    assert [accepts(spoilt(body, rng)) for _ in range(40)].count(False) > 20


def test_the_error_names_the_patch_the_object_and_the_field(error_of):
    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone"}]}]}
    pod = {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}
    error = error_of(**patch(WEBHOOK, {"template": {"spec": pod}}))
    assert error.startswith(f"patches[0]: {WEBHOOK} spec.template.spec.affinity.")
    assert "operator: found nothing, expected one of In, NotIn, Exists, DoesNotExist, Gt, Lt." in error


def test_a_bug_of_ours_is_not_blamed_on_the_patches(stack_of, release, monkeypatch):
    monkeypatch.setattr(pipeline, "turn_on_flags", None)
    with pytest.raises(TypeError):
        build(stack_of(**patch(WEBHOOK, {"minReadySeconds": 5})), release)


@pytest.mark.parametrize(
    ("service_type", "spec", "field"),
    [
        ("ClusterIP", {"externalTrafficPolicy": "Local"}, "spec.externalTrafficPolicy"),
        ("ClusterIP", {"ports": [{"port": 80, "nodePort": 30080}]}, "spec.ports[80].nodePort"),
        ("NodePort", {"allocateLoadBalancerNodePorts": False}, "spec.allocateLoadBalancerNodePorts"),
        ("NodePort", {"loadBalancerClass": "example.com/lb"}, "spec.loadBalancerClass"),
        ("NodePort", {"loadBalancerSourceRanges": ["192.0.2.0/24"]}, "spec.loadBalancerSourceRanges"),
        ("LoadBalancer", {"healthCheckNodePort": 30099}, "spec.healthCheckNodePort"),
        ("LoadBalancer", {"sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 5}}}, "spec.sessionAffinityConfig"),
    ],
)
def test_a_field_that_the_server_would_not_keep_is_refused(error_of, service_type, spec, field):
    error = error_of(gateway={"serviceType": service_type}, **patch(GATEWAY_SERVICE, spec))
    assert error.startswith(f"patches[0]: {GATEWAY_SERVICE}: {field} needs ")


@pytest.mark.parametrize(
    ("service_type", "spec"),
    [
        ("NodePort", {"externalTrafficPolicy": "Local"}),
        ("ClusterIP", {"externalTrafficPolicy": "Local", "externalIPs": ["192.0.2.9"]}),
        ("LoadBalancer", {"externalTrafficPolicy": "Local", "healthCheckNodePort": 30099}),
    ],
)
def test_a_field_that_the_server_keeps_is_accepted(objects_of, service_type, spec):
    service = objects_of(gateway={"serviceType": service_type}, **patch(GATEWAY_SERVICE, spec))[GATEWAY_SERVICE]
    assert service["spec"] | spec == service["spec"]


def test_the_rules_of_a_role_that_gathers_them_are_refused_unless_the_cluster_printed_them():
    role = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "all"},
        "aggregationRule": {"clusterRoleSelectors": [{}]},
        "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}],
    }
    [refused] = mismatches(as_declared(role))
    assert "Remove one of the two" in refused.message
    assert not list(mismatches(role | {"rules": []}))
    assert "rules" not in as_declared(role | {"metadata": {"name": "all", "uid": "1"}})


@pytest.mark.parametrize("name", ["envoyproxy/envoy:distroless-v1.37.1", "envoyproxy/envoy-distroless:v1.37.1"])
def test_an_envoy_without_a_shell_is_refused_however_it_is_set(real, error_of, name):
    image, gateway = name + DIGEST, "3scale-kourier-gateway"
    pod = {"containers": [{"name": "kourier-gateway", "image": image}]}
    for values in (
        {"gateway": {"image": image}},
        {"registry": {"overrides": {gateway: image}}},
        patch(f"Deployment/kourier-system/{gateway}", {"template": {"spec": pod}}),
    ):
        assert "expected an Envoy image with a shell" in error_of(**values)
