"""`capture --service`, and the Services that plain `capture` leaves to their files. tests/e2e has the real webhook."""

import json
from types import SimpleNamespace

import pytest
import yaml

from knative_stack.capture.service_manifest import capture_namespace, service_as_yaml
from knative_stack.capture.services import capture_services
from knative_stack.cluster.receipt import Receipt, ReceiptAndInventory
from knative_stack.errors import StackError
from knative_stack.knative.serving.names import config_map
from knative_stack.kube.paths import POD_SPEC, get
from tests.unit.cluster_model import cluster

HEAD = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "web", "namespace": "shop"}}
IMAGE = {"image": "dev.local/web"}
FILLED_IN = {"containerConcurrency": 0, "enableServiceLinks": False, "timeoutSeconds": 300}
DEFAULTED = IMAGE | {
    "name": "user-container",
    "readinessProbe": {"successThreshold": 1, "tcpSocket": {"port": 0}},
    "resources": {},
}
SECURED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def live(container=(), **pod):
    spec = {
        "template": {"metadata": {}, "spec": FILLED_IN | {"containers": [DEFAULTED | dict(container)]} | pod},
        "traffic": [{"latestRevision": True, "percent": 100}],
    }
    served = {"uid": "1", "generation": 2, "annotations": {"serving.knative.dev/creator": "admin"}}
    return HEAD | {"metadata": HEAD["metadata"] | served, "spec": spec, "status": {"url": "http://web"}}


def captured(service, defaults=(), features=()):
    return yaml.safe_load(
        service_as_yaml(
            service,
            {
                config_map("config-defaults"): {"data": dict(defaults)},
                config_map("config-features"): {"data": dict(features)},
            },
        )
    )


def test_a_plain_service_is_its_image_and_nothing_else():
    assert captured(live()) == HEAD | {"spec": {"template": {"spec": {"containers": [IMAGE]}}}}


@pytest.mark.parametrize(
    "own",
    [
        {"name": "app"},
        {"imagePullPolicy": "Always"},
        {"securityContext": {}},
        {"securityContext": SECURED},
        {"livenessProbe": {"tcpSocket": {}, "periodSeconds": 10, "successThreshold": 1}},
        {"resources": {"requests": {"cpu": "100m"}}},
    ],
)
def test_what_the_webhook_would_not_fill_in_again_stays_even_if_kubernetes_would(folder, objects_of, own):
    (folder / "web.yaml").write_text(service_as_yaml(live(own), {}))
    [container] = get(objects_of(manifests=["web.yaml"])["Service/shop/web"], (*POD_SPEC, "containers"))
    assert container == IMAGE | {"name": "user-container"} | own


def test_defaults_are_those_of_the_clusters_own_settings():
    service = live({"resources": {"requests": {"cpu": "100m", "memory": "1Gi"}}, "securityContext": SECURED})
    defaults = {"revision-cpu-request": "0.1", "revision-timeout-seconds": "100"}
    assert get(captured(service, defaults, {"secure-pod-defaults": "Enabled"}), POD_SPEC) == {
        "timeoutSeconds": 300,
        "containers": [IMAGE | {"resources": {"requests": {"memory": "1Gi"}}}],
    }


def test_a_captured_affinity_is_declared_as_it_runs_with_no_spread_added(folder, objects_of):
    term = {"matchExpressions": [{"key": "zone", "operator": "Exists"}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    (folder / "web.yaml").write_text(service_as_yaml(live(affinity=affinity), {}))
    assert get(objects_of(manifests=["web.yaml"])["Service/shop/web"], (*POD_SPEC, "affinity")) == affinity


def test_a_service_from_a_file_does_not_become_an_entry_too(folder, stack_of, release):
    (folder / "web.yaml").write_text(json.dumps(live()))
    snapshot = cluster(stack_of(manifests=["web.yaml"], services={"shop/mail": IMAGE}), release)
    snapshot.stored = ReceiptAndInventory(
        Receipt("test", "", release.version, None, {}, config={"manifests": ["web.yaml"]})
    )
    assert capture_services(snapshot, folder) == {"services": {"shop/mail": IMAGE}}


def test_the_service_is_named_with_its_namespace(cli):
    assert "expected NAMESPACE/NAME" in cli("capture", "--context", "a", "--service", "web", expect=2)


def test_all_services_of_a_namespace_are_one_stream_without_those_that_a_controller_made():
    def named(namespace, name, **more):
        return live() | {"metadata": {"namespace": namespace, "name": name, **more}}

    made = [{"apiVersion": "fn.example/v1", "kind": "Function", "name": "f", "controller": True}]
    services = [
        named("shop", "web"),
        named("blog", "web"),
        named("shop", "api"),
        named("shop", "f", ownerReferences=made),
    ]
    client = SimpleNamespace(context="test", each=lambda *_: services, get=lambda *_: None)
    text = capture_namespace(client, "shop")
    assert list(yaml.safe_load_all(text)) == [captured(named("shop", "api")), captured(named("shop", "web"))]
    assert "Left out: Service/shop/f, which Function/shop/f manages." in text
    with pytest.raises(StackError, match='Did you mean "shop"'):
        capture_namespace(client, "shpo")
