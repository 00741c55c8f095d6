import hashlib
import re
from pathlib import Path

import pytest
import yaml

from harness.story import DECLARED, namespace_of

ENVOY_DIGEST = "d9b4a70739d92b3e28cd407f106b0e90d55df453d7d87773efd22b4429777fe8"
RENDER_SHA256 = "d3c32f1ab5f41b72fe87b64a5ae2bace00351dbc8fae709ffa0e2c9765764dc8"
CONTAINERS = {"net-kourier-controller": "controller", "3scale-kourier-gateway": "kourier-gateway"}


def patch_file(**changed):
    cpus = {name: workload["requests"]["cpu"] for name, workload in DECLARED["workloads"].items()} | changed
    return "---\n".join(
        f"apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}, namespace: {namespace_of(name)}}}\n"
        f"spec:\n  template:\n    spec:\n      containers:\n      - name: {CONTAINERS.get(name, name)}\n"
        f"        resources:\n          requests: {{cpu: {cpu}}}\n"
        for name, cpu in cpus.items()
        if cpu
    )


def test_railiance01_differs_in_exactly_what_its_owner_declared(folder, cli):
    declared, run_time = cli("check", "-s", "railiance01").split("Left undeclared")
    causes = re.findall(r"^  (\S+)$", declared, re.MULTILINE)
    requests = [f"workloads.{name}.requests.cpu" for name in DECLARED["workloads"]]
    assert sorted(causes) == sorted([*requests, "gateway.serviceType", "gateway.image", "ingress-class"])
    assert len(re.findall(r"WebhookConfiguration/\S+ webhooks\[\S+\]\.rules$", run_time, re.MULTILINE)) == 2


def fields(value, path=""):
    """Every plain value by its dotted path. This shares no code with the pipeline."""
    if not isinstance(value, dict | list):
        return {path: value}
    found = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        found |= fields(item, f"{path}.{key}")
    return found


def fields_of_stream(text):
    found = {}
    for obj in filter(None, yaml.load_all(text, yaml.CSafeLoader)):
        found |= fields(obj, f"{obj['kind']}/{obj['metadata']['name']} ")
    return found


def test_railiance01s_render_differs_from_upstreams_files_in_nine_values(real, folder, cli):
    files = cli("releases", "paths", "v1.22.0").splitlines()
    upstream = fields_of_stream("\n---\n".join(Path(file).read_text() for file in files))
    rendered = fields_of_stream(cli("render"))
    changed = {path: (upstream.get(path), value) for path, value in rendered.items() if upstream.get(path) != value}
    main, envoy = ".spec.template.spec.containers.0", "docker.io/envoyproxy/envoy:v1.37-latest"
    assert changed == {
        f"Deployment/activator {main}.resources.requests.cpu": ("300m", "50m"),
        f"Deployment/autoscaler {main}.resources.requests.cpu": ("100m", "30m"),
        f"Deployment/controller {main}.resources.requests.cpu": ("100m", "30m"),
        f"Deployment/webhook {main}.resources.requests.cpu": ("100m", "30m"),
        f"Deployment/net-kourier-controller {main}.resources.requests.cpu": ("200m", "30m"),
        f"Deployment/3scale-kourier-gateway {main}.resources.requests.cpu": ("200m", "50m"),
        f"Deployment/3scale-kourier-gateway {main}.image": (envoy, f"{envoy}@sha256:{ENVOY_DIGEST}"),
        "Service/kourier .spec.type": ("LoadBalancer", "ClusterIP"),
        "ConfigMap/config-network .data.ingress-class": (None, "kourier.ingress.networking.knative.dev"),
    }
    assert {path.partition(".rules.")[0] for path in upstream.keys() - rendered.keys()} == {
        "MutatingWebhookConfiguration/webhook.serving.knative.dev .webhooks.0",
        "ValidatingWebhookConfiguration/validation.webhook.serving.knative.dev .webhooks.0",
    }


def test_railiance01s_render_is_byte_for_byte_that_of_the_first_release(real, folder, cli):
    """Its digest is in every signed change, and on every object of the cluster."""
    assert hashlib.sha256(cli("render").encode()).hexdigest() == RENDER_SHA256


def test_a_setting_that_repeats_upstreams_value_is_no_difference(folder, cli):
    stack_file = folder / "Pulumi.railiance01.yaml"
    stack_file.write_text(stack_file.read_text().replace("ClusterIP", "LoadBalancer"))
    text = cli("check")
    assert "8 differences from upstream" in text
    assert "gateway.serviceType" not in text


@pytest.mark.parametrize(
    "content",
    [patch_file(), patch_file(activator=0.05), "\ufeff# Ours.\n---\n" + patch_file().replace("\n", "\r\n") + "---\r\n"],
    ids=["clean", "bare number", "from Windows"],
)
def test_against_agrees_with_the_owners_patch_file(folder, cli, content):
    (folder / "patch.yaml").write_bytes(content.encode())
    assert "agree with patch.yaml" in cli("check", "--against", "patch.yaml")


def test_against_compares_in_both_directions(folder, cli):
    (folder / "patch.yaml").write_text(patch_file(activator="60m, memory: 1Gi", webhook=None))
    assert re.findall(
        r"the stack declares (\w+), patch.yaml (\w+)", cli("check", "--against", "patch.yaml", expect=1)
    ) == [
        ("50m", "60m"),
        ("30m", "nothing"),
        ("nothing", "1Gi"),
    ]


@pytest.mark.parametrize(
    ("text", "message"), [("", "has no Deployments"), ("kind: Service\n", 'patch.yaml:1: found the kind "Service"')]
)
def test_against_refuses_another_kind_of_file(folder, cli, text, message):
    (folder / "patch.yaml").write_text(text)
    assert message in cli("check", "--against", "patch.yaml", expect=2)
