import re

import pytest

from harness.story import DECLARED, namespace_of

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
