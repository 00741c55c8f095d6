"""A first install that serves, and the ways in which one that looks ready does not. Each test needs the first."""

# ruff: noqa: T201  The figures are for docs/testing.md.

import json
import time

import pytest

from harness import ROOT, story
from tests.e2e.observe import one, until

HOST = "hello.default.apps.example.com"
SETTINGS = {
    "config-domain": {"apps.example.com": ""},
    "config-autoscaler": {"stable-window": "6s", "scale-to-zero-grace-period": "5s"},
}
# Envoy listens on 8443 only when there is a certificate, and its readiness does not depend on that.
TO_A_CLOSED_PORT = {
    "target": "Service/kourier-system/kourier",
    "patch": {"spec": {"ports": [{"name": "http2", "port": 80, "targetPort": 8443}]}},
}


@pytest.fixture
def configure(project, image):
    def write(*, probe=True, **more):
        services = {
            "default/hello": {"image": image, "env": {"TARGET": "live"}},
            "default/inner": {"image": image, "visibility": "cluster-local"},
        }
        gateway = story.DECLARED["gateway"] | {"probe": probe}
        project.configure(story.DECLARED | {"gateway": gateway, "configMaps": SETTINGS, "services": services} | more)

    return write


def wanted_pods(project):
    return one(project, "deployment/hello-00001-deployment")["spec"]["replicas"]


def test_one_up_installs_a_knative_that_serves(project, configure, gateway):
    configure()
    began = time.monotonic()
    project.up()
    print(f"\nInstall: {time.monotonic() - began:.0f} s")
    answer = gateway.get(HOST)
    assert (answer.status, "live" in answer.text) == (200, True)
    assert gateway.get("inner.default.svc.cluster.local").status == 404
    result = json.loads(project.cli("verify", "--wait", "60", "--format", "json"))
    assert [finding for finding in result["findings"] if finding["level"] == "warning"] == []
    assert result["probe"]["routed"] == [HOST, "hello.default.svc.cluster.local", "inner.default.svc.cluster.local"]


def test_the_probe_wakes_no_pod_and_a_request_does(project, gateway):
    until(lambda: wanted_pods(project) == 0, 180)
    generation = one(project, "deployment/hello-00001-deployment")["metadata"]["generation"]
    assert "routes 3 declared hosts" in project.cli("verify")
    time.sleep(4)  # Two rounds of the autoscaler.
    assert one(project, "deployment/hello-00001-deployment")["metadata"]["generation"] == generation
    began = time.monotonic()
    answer = gateway.get(HOST)
    print(f"\nFrom zero: {time.monotonic() - began:.1f} s")
    assert (answer.status, "live" in answer.text) == (200, True)
    assert wanted_pods(project) > 0


def test_the_documented_role_may_send_the_probe(project, monkeypatch):
    project.kubectl("apply", "-f", ROOT / "docs" / "read-only-role.yaml")
    kubeconfig = json.loads(project.sandbox.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": project.kubectl("create", "token", "knative-stack-reader").strip()}
    (project.folder / "reader").write_text(json.dumps(kubeconfig))
    monkeypatch.setitem(project.env, "KUBECONFIG", str(project.folder / "reader"))
    assert "routes 3 declared hosts" in project.cli("verify", "--wait", "30")


def test_internal_tls_without_cert_manager_is_refused(project, configure):
    configure(configMaps=SETTINGS | {"config-network": {"system-internal-tls": "Enabled"}})
    before = one(project, "configmap/config-network", "-n", "knative-serving")
    output = project.up(fails=True)
    assert "system-internal-tls" in output.partition("Refused")[2]
    assert "cert-manager" in output
    assert one(project, "configmap/config-network", "-n", "knative-serving") == before


def test_the_probe_fails_on_a_gateway_whose_pods_are_all_ready(project, configure, gateway):
    configure(probe=False, patches=[TO_A_CLOSED_PORT])
    project.up()
    until(lambda: gateway.get(HOST).status != 200)
    assert "Verified" in project.cli("verify", "--wait", "30")
    assert "Service/kourier-system/kourier does not answer the probe" in project.cli("verify", "--probe", expect=1)
    configure(patches=[TO_A_CLOSED_PORT])
    assert "does not answer the probe" in project.up(fails=True)
    configure()
    project.up()
    until(lambda: gateway.get(HOST).status == 200)


def test_a_crashing_containers_last_log_line_is_in_the_failure(project, configure, monkeypatch):
    controller = story.DECLARED["workloads"]["controller"] | {"env": {"KUBE_API_BURST": "plenty"}}
    configure(workloads=story.DECLARED["workloads"] | {"controller": controller})
    monkeypatch.setitem(project.env, "KNATIVE_STACK_WAIT_SECONDS", "10")
    for output in (project.up(fails=True), project.cli("verify", expect=1)):
        assert 'parsing "plenty"' in output.partition("Its last log line: ")[2], output
