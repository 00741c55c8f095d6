"""An install made with kubectl is adopted, upgraded and rolled back while it serves. Each test needs the last."""

# ruff: noqa: T201  The figures are for docs/testing.md.

import json

from harness import story
from tests.e2e.observe import items, pods, until

HOST = "hello.default.apps.example.com"
KNATIVES_OWN = ("-l", "app.kubernetes.io/name=knative-serving")
GATEWAY_PODS = ("-l", "app=3scale-kourier-gateway")
# The install has 50m, so the adoption rolls the gateway.
WORKLOADS = story.DECLARED["workloads"] | {"3scale-kourier-gateway": {"requests": {"cpu": "60m"}}}
CONFIG = {
    "gateway": story.DECLARED["gateway"] | {"probe": True},
    "workloads": WORKLOADS,
    "configMaps": {"config-domain": {"apps.example.com": ""}},
}


def deploy_with_kubectl(project, image):
    spec = {"template": {"spec": {"containers": [{"image": image}]}}}
    service = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "hello"}, "spec": spec}
    project.kubectl("create", "-f", "-", stdin=json.dumps(service))
    project.kubectl("wait", "ksvc/hello", "--for=condition=Ready", "--timeout=300s")


def is_shutting_down(project, *selector):
    return any("deletionTimestamp" in pod["metadata"] for pod in items(project, "pods", "-A", *selector))


def up_under_load(project, gateway, title, version, *, until_gone=GATEWAY_PODS):
    """Returns the names of the pods that it replaced. The load goes on until the selected old pods have ended."""
    project.configure(CONFIG, version=version)
    before = pods(project)
    with gateway.load(HOST) as load:
        project.up()
        project.cli("verify", "--wait", "120")
        until(lambda: not is_shutting_down(project, *until_gone), 400)
    replaced = before.keys() - pods(project).keys()
    print(f"\n{title}: {len(replaced)} pods replaced; {load}")
    assert load.failed == []
    assert len(load.answers) > 50
    return " ".join(replaced)


def versions(project):
    deployments = items(project, "deployments", "-A", *KNATIVES_OWN)
    return {deployment["metadata"]["labels"]["app.kubernetes.io/version"] for deployment in deployments}


def test_an_adoption_that_rolls_the_gateway_fails_no_request(project, gateway, image):
    story.install_by_hand(project, "v1.22.0")
    deploy_with_kubectl(project, image)
    until(lambda: gateway.get(HOST).status == 200)
    replaced = up_under_load(project, gateway, "Adoption", "v1.22.0")
    assert "3scale-kourier-gateway" in replaced
    assert "knative-serving/" not in replaced


def test_an_upgrade_fails_no_request(project, gateway):
    replaced = up_under_load(project, gateway, "Upgrade", "v1.23.0")
    assert "/activator-" in replaced
    assert versions(project) == {"1.23.0"}


def test_a_rollback_fails_no_request(project, gateway):
    replaced = up_under_load(project, gateway, "Rollback", "v1.22.0", until_gone=())
    assert "/activator-" in replaced
    assert versions(project) == {"1.22.0"}
