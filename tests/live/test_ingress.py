"""From Kourier to an ingress that needs no file, under load. docs/verifying.md says how to name that ingress."""

# ruff: noqa: T201  The figures are for docs/verifying.md.

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.story import DECLARED
from tests.e2e.observe import items, one, until

INGRESS = json.loads(os.environ.get("LIVE_INGRESS", "null"))
HOST = "web.default.example.com"
ROUTE = "ingresses.networking.internal.knative.dev"

pytestmark = pytest.mark.skipif(not INGRESS, reason="LIVE_INGRESS names no ingress")


def configure(project, image, *names, **more):
    services = {f"default/{name}": {"image": image, "env": {"TARGET": name}} for name in names}
    project.configure(services=services, configMaps={"config-domain": {"example.com": ""}}, **more)


def has_moved(project):
    balancers = one(project, f"{ROUTE}/web")["status"]["publicLoadBalancer"]["ingress"]
    return "kourier" not in balancers[0]["domainInternal"]


def test_each_request_to_the_address_of_the_moment_succeeds(project, gateway, image):
    configure(project, image, "web", gateway=DECLARED["gateway"])
    project.up()
    configure(project, image, "web", ingress=INGRESS, gateway={"probe": True})
    report = project.cli("diff", expect=1)
    assert "Until they are ready there, send requests to Service/kourier-system/kourier (" in report
    assert f"From then on, send them to Service/{INGRESS['service']} (" in report
    new = gateway.at(INGRESS["service"])
    with ThreadPoolExecutor(1) as background:
        with gateway.load(HOST) as before:
            up = background.submit(project.up)
            until(lambda: up.done() or has_moved(project), 300)
        with new.load(HOST) as after:
            up.result()
            time.sleep(3)
    print(f"\nAt Kourier: {before}\nAt the new ingress: {after}")
    assert (before.failed, after.failed) == ([], [])
    assert items(project, "deployments,services", "-n", "kourier-system") == []
    assert "kourier" not in one(project, "service/web")["spec"]["externalName"]
    assert "routes 2 declared hosts" in project.cli("verify", "--wait", "60")


def test_without_kourier_a_new_app_is_served_and_an_old_one_goes_whole(project, gateway, image):
    configure(project, image, "next", ingress=INGRESS, gateway={"probe": True})
    project.up()
    new = gateway.at(INGRESS["service"])
    assert "next" in new.get("next.default.example.com").text
    until(lambda: [each["metadata"]["name"] for each in items(project, ROUTE)] == ["next"])
    project.pulumi("preview", "--expect-no-changes")
