"""The real Knative Operator installs both products, and the stack takes them over. Each test needs the last."""

# ruff: noqa: T201  The figures are for docs/testing.md.

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests import events
from tests.e2e.observe import items, name_of, one, pods, until
from tests.live.test_under_load import deploy_with_kubectl

SOURCE = os.environ.get("LIVE_OPERATOR", "")
HOST = "hello.default.apps.example.com"
SMALL = {"requests": {"cpu": "20m"}}
SERVING = {
    "version": "1.23.0",
    "ingress": {"kourier": {"enabled": True, "service-type": "NodePort"}},
    "config": {
        "network": {"ingress-class": "kourier.ingress.networking.knative.dev"},
        "domain": {"apps.example.com": ""},
    },
    "workloads": [
        {
            "name": "activator",
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "resources": [{"container": "activator", **SMALL}],
        }
    ],
}

pytestmark = pytest.mark.skipif(not SOURCE, reason="needs LIVE_OPERATOR")


def install(project, kind, namespace, spec):
    project.kubectl("create", "namespace", namespace)
    metadata = {"name": namespace, "namespace": namespace}
    resource = {"apiVersion": "operator.knative.dev/v1beta1", "kind": kind, "metadata": metadata, "spec": spec}
    project.kubectl("create", "-f", "-", stdin=json.dumps(resource))
    project.kubectl("wait", f"{kind}/{namespace}", "-n", namespace, "--for=condition=Ready", "--timeout=400s")


@pytest.fixture(scope="module")
def operator(project, image):
    """The Operator as a process. An idle Deployment of its name stands in for its pod, and the two end together."""
    project.kubectl("create", "namespace", "knative-operator")
    project.kubectl("create", "-f", Path(SOURCE, "config", "crd", "bases"))
    labels = {"name": "knative-operator"}
    pod = {"containers": [{"name": "idle", "image": image, "env": [{"name": "PORT", "value": "8080"}]}]}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    deployment = events.custom("apps/v1", "Deployment", "knative-operator", **spec)
    deployment["metadata"]["namespace"] = "knative-operator"
    project.kubectl("create", "-f", "-", stdin=json.dumps(deployment))
    for name in ("config-logging", "config-observability"):
        project.kubectl("create", "configmap", name, "-n", "knative-operator")
    env = project.env | {"SYSTEM_NAMESPACE": "knative-operator", "KO_DATA_PATH": f"{SOURCE}/cmd/operator/kodata"}
    with (
        (project.folder / "operator.log").open("w") as log,
        subprocess.Popen([Path(SOURCE, "operator")], env=env, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def identities(project):
    """The UID of each of Knative's pods, and the addresses of each Service."""
    running = pods(project, "--field-selector=status.phase=Running,metadata.namespace!=knative-operator")
    found = {
        name: pod["metadata"]["uid"] for name, pod in running.items() if "job-name" not in pod["metadata"]["labels"]
    }
    for service in items(project, "services", "-A"):
        ports = [port.get("nodePort") for port in service["spec"].get("ports", [])]
        found[name_of(service)] = service["metadata"]["uid"], service["spec"].get("clusterIP"), ports
    return found


def test_after_capture_the_printed_commands_and_up_no_pod_and_no_address_has_changed(project, operator, gateway, image):
    install(project, "KnativeServing", "knative-serving", SERVING)
    install(project, "KnativeEventing", "knative-eventing", {"version": "1.23.0"})
    deploy_with_kubectl(project, image)
    gateway = gateway.at("knative-serving/kourier")
    until(lambda: gateway.get(HOST).status == 200)
    with gateway.load(HOST) as load:
        captured = project.cli("capture", "--context", "sandbox")
        print(f"\n{captured}")
        assert "Not expressed" not in captured
        assert "patches" not in captured
        (project.folder / "apps.yaml").write_text(
            project.cli("capture", "--context", "sandbox", "--services", "default")
        )
        project.write(f"{captured}  knative-stack:manifests: [apps.yaml]\n")
        before = identities(project)
        refusal = next(each["message"] for each in project.report()["findings"] if each["level"] == "refused")
        print(refusal)
        for command in refusal.splitlines()[2:]:
            project.run("bash", "-c", command.removesuffix("&&"))
            if " wait " in command:
                operator.kill()
        print(project.cli("diff"))
        project.up()
        assert "no changes" in project.cli("diff")
        project.pulumi("preview", "--expect-no-changes")
        assert "Warning" not in project.cli("verify", "--probe", "--wait", "60")
    print(f"Takeover: {load}")
    assert load.failed == []
    assert identities(project) == before


def test_what_the_operator_had_set_goes_when_it_leaves_the_config(project):
    stack = yaml.safe_load(project.stack_file.read_text())
    del stack["config"]["knative-stack:workloads"]["activator"]["nodeSelector"]
    project.stack_file.write_text(yaml.safe_dump(stack))
    project.up()
    assert (
        "nodeSelector" not in one(project, "deployment/activator", "-n", "knative-serving")["spec"]["template"]["spec"]
    )
    assert "no changes" in project.cli("diff")
