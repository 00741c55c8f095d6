"""A canary with a generated ConfigMap, a lost pod, three new passwords and a rollback, under load."""

# ruff: noqa: T201  The figures are for docs/testing.md.

import json

import pytest

from harness.story import DECLARED
from tests.e2e.apps import knative_service
from tests.e2e.observe import items, pods, until

HOST = "web.default.example.com"
CONFIG = {
    "gateway": DECLARED["gateway"] | {"probe": True},
    "manifests": ["app"],
    "configMaps": {
        "config-domain": {"example.com": ""},
        "config-autoscaler": {"stable-window": "10s", "scale-to-zero-grace-period": "6s"},
    },
}
OLD_PODS = ("-l", "serving.knative.dev/revision=web-v1")


@pytest.fixture(scope="module")
def ship(project, image):
    """Runs `up` for this revision of the app, which answers with its mode and the password."""
    project.configure(CONFIG)
    project.pulumi("config")  # Makes the stack.
    (folder := project.folder / "app").mkdir()

    def up(revision, mode, password=None, **percents):
        if password:
            path = 'knative-stack:secrets["default/db"].PASSWORD'
            project.run("pulumi", "config", "set", "--secret", "--path", path, stdin=password)
        sources = [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "db"}}]
        container = {"image": image, "envFrom": sources, "env": [{"name": "TARGET", "value": "$(MODE):$(PASSWORD)"}]}
        service = knative_service("web", container)
        service["spec"]["template"]["metadata"] = {"name": f"web-{revision}"}
        if percents:
            service["spec"]["traffic"] = [{"revisionName": f"web-{n}", "percent": p} for n, p in percents.items()]
        paths = [{"kind": "Service", "path": "spec/template/spec/containers/envFrom/configMapRef/name"}]
        files = {
            "web.yaml": service,
            "references.yaml": {"nameReference": [{"kind": "ConfigMap", "fieldSpecs": paths}]},
            "kustomization.yaml": {
                "namespace": "default",
                "resources": ["web.yaml"],
                "configurations": ["references.yaml"],
                "configMapGenerator": [{"name": "settings", "literals": [f"MODE={mode}"]}],
            },
        }
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content))
        return project.up()

    return up


def next_texts(load, number):
    start = len(load.answers)
    until(lambda: len(load.answers) >= start + number)
    return {answer.text.split()[1] for answer in load.answers[start : start + number] if answer.status == 200}


def test_no_request_fails_and_every_revision_answers_with_the_new_password(project, ship, gateway):
    ship("v1", "old", "first-password")
    with gateway.load(HOST) as load:
        assert "stays while it is needed by Revision/default/web-v1" in ship("v2", "new", v1=90, v2=10)
        project.kubectl("delete", "pod", *OLD_PODS, "--wait=false")
        assert "old:first-password" in next_texts(load, 100)
        for revision, password in (("v3", "second-password"), ("v4", "third-password"), ("v5", "last-password")):
            ship(revision, "new", password, **{"v1": 70, revision: 30})
            assert next_texts(load, 60) == {f"old:{password}", f"new:{password}"}

        ship("v5", "new", v1=100, v5=0)
        assert next_texts(load, 50) == {"old:last-password"}
    print(f"\nThe canary, the lost pod, three passwords and the rollback: {load}")
    assert load.failed == []
    assert "Verified" in project.cli("verify", "--wait", "60")


def test_verify_names_a_config_map_that_only_an_old_revision_needs_at_zero_pods_too(project, gateway):
    (old,) = [each for each in items(project, "configmaps") if each["data"].get("MODE") == "old"]
    project.kubectl("delete", "configmap", old["metadata"]["name"])
    expected = f"web-v1 has traffic, and cannot start a pod: ConfigMap/default/{old['metadata']['name']} does not exist"
    assert expected in project.cli("verify", expect=1)
    until(lambda: not pods(project, *OLD_PODS), seconds=180)
    assert expected in project.cli("verify", expect=1)
    project.kubectl("create", "configmap", old["metadata"]["name"], "--from-literal=MODE=old")
    assert "old:last-password" in gateway.get(HOST).text


def test_the_probe_passes_on_a_gateway_that_demands_the_proxy_protocol(project, ship):
    text = project.stack_file.read_text()
    project.stack_file.write_text(
        text.replace("    config-domain:", '    config-kourier: {enable-proxy-protocol: "true"}\n    config-domain:')
    )
    ship("v5", "new", v1=100, v5=0)
    said = project.cli("verify", "--wait", "30")
    assert "routes 2 declared hosts" in said
    assert "was skipped, since it requires the PROXY protocol" in said
