"""One install goes from Kourier through each other ingress. None of them runs, and their CRDs are made up."""

import json

import pytest

from tests.e2e.advice import follow_advice, refusal
from tests.e2e.apps import ANY_FIELDS, Apps, custom_kind, knative_service, listed, stopped, thing, with_prelude
from tests.e2e.observe import items, one

CLASS = "networking.knative.dev/ingress.class"
FINALIZER = "ingresses.networking.internal.knative.dev"
KINDS = {
    "networking.istio.io/v1beta1": ["DestinationRule", "Gateway", "VirtualService"],
    "security.istio.io/v1beta1": ["PeerAuthentication"],
    "projectcontour.io/v1": ["HTTPProxy", "TLSCertificateDelegation"],
    "gateway.networking.k8s.io/v1": ["Gateway", "HTTPRoute", "ReferenceGrant"],
}
GATEWAYS = "[{class: any, gateway: default/edge, service: default/edge}]"
STEPS = {
    "istio": ("net-istio-controller", "istio-system/istio-ingressgateway", {}),
    "contour": ("net-contour-controller", "contour-external/envoy", {"config-contour": {"timeout-policy-idle": "5m"}}),
    "gatewayApi": (
        "net-gateway-api-controller",
        "default/edge",
        {"config-gateway": {"external-gateways": GATEWAYS, "local-gateways": GATEWAYS}},
    ),
}
DIES_AT_THE_HANDOVER = """import os
from knative_stack.cluster import handover
has_old_class = handover.class_obstacle
handover.class_obstacle = lambda *arguments: has_old_class(*arguments) or os._exit(1)
"""


def crds():
    return [custom_kind(kind, version, schema=ANY_FIELDS) for version, kinds in KINDS.items() for kind in kinds]


def install_proxies(project):
    project.kubectl("apply", "--server-side", "-f", "-", stdin="\n".join(map(json.dumps, crds())))
    project.kubectl("wait", "--for=condition=Established", "crd", "--all")
    for key in (
        "istio-system/istio-ingressgateway",
        "contour-external/envoy",
        "contour-internal/envoy",
        "default/edge",
    ):
        namespace, name = key.split("/")
        project.kubectl("create", "namespace", namespace, expect=None)
        project.kubectl("create", "service", "clusterip", name, "-n", namespace, "--tcp=80")
    spec = {"gatewayClassName": "any", "listeners": [{"name": "http", "port": 80, "protocol": "HTTP"}]}
    gateway = thing("gateway.networking.k8s.io/v1", "Gateway", "edge", spec=spec)
    project.kubectl("create", "-f", "-", stdin=json.dumps(gateway))


def controllers(project):
    names = (each["metadata"]["name"] for each in items(project, "deployments", "-A"))
    return [name for name in names if name.startswith("net-") and name.endswith("controller")]


def route(project, name):
    return one(project, f"ingresses.networking.internal.knative.dev/{name}")


def with_class(name, class_name):
    service = knative_service(name)
    return service | {"metadata": service["metadata"] | {"annotations": {CLASS: class_name}}}


@pytest.fixture(scope="module")
def apps(project):
    installed = Apps(project, web=knative_service("web"), own=with_class("own", "own.example"))
    installed.apply()
    return installed


def test_an_ingress_whose_proxy_is_missing_is_refused_before_any_write(project, apps):
    apps.write({"ingress": "istio"})
    said = stopped(project)
    assert "The cluster lacks what Knative needs from Istio: CustomResourceDefinition/destinationrules." in said
    assert said.count("Refused:") == 1


def test_an_ingress_that_a_service_still_names_is_not_deleted(project, apps):
    apps.write({"ingress": {"class": "a.example"}}, own=with_class("own", "kourier.ingress.networking.knative.dev"))
    assert "deletes Kourier, and these objects set it as their own ingress class: default/own" in project.cli(
        "diff", expect=2
    )


def test_a_route_is_still_handed_over_if_up_dies_just_after_its_service_got_another_class(project, apps):
    patch = json.dumps({"metadata": {"finalizers": [FINALIZER]}})
    project.kubectl("patch", f"{FINALIZER}/own", "--type=merge", "-p", patch)
    apps.write(own=with_class("own", "other.example"))
    with with_prelude(project, DIES_AT_THE_HANDOVER):
        project.up(fails=True)
    assert route(project, "own")["metadata"]["annotations"][CLASS] == "other.example"
    assert [step["verb"] for step in project.report()["steps"]] == ["hand over"]
    project.up()
    assert "finalizers" not in route(project, "own")["metadata"]
    assert project.report()["steps"] == []
    apps.apply()


@pytest.fixture(scope="module")
def proxies(project, apps):
    install_proxies(project)


@pytest.mark.parametrize("name", STEPS)
def test_each_controller_takes_the_place_of_the_last_and_is_quiet_and_captured(project, apps, proxies, name):
    controller, entrance, settings = STEPS[name]
    patch = json.dumps({"metadata": {"finalizers": [FINALIZER]}})
    project.kubectl("patch", f"{FINALIZER}/web", "--type=merge", "-p", patch)
    config = {"ingress": name, "configMaps": settings, "workloads": {controller: {"requests": {"cpu": "31m"}}}}
    output = apps.apply(config)
    assert f"From then on, send them to Service/{entrance} (" in output
    assert "These objects keep their own ingress class: default/own (own.example)" in output
    assert controllers(project) == [controller]
    web = route(project, "web")["metadata"]
    assert web["annotations"][CLASS].startswith(name.replace("Api", "-api"))
    assert "finalizers" not in web
    assert "Verified" in project.cli("verify", "--wait", "30")
    project.pulumi("preview", "--expect-no-changes")
    project.write(project.cli("capture", "--context", "sandbox"))
    assert listed(project) == {}


def test_a_bare_class_leaves_no_controller_and_is_captured(project, apps, proxies):
    apps.apply({"ingress": {"class": "a.example", "service": "default/edge"}, "configMaps": {}, "workloads": {}})
    assert (controllers(project), route(project, "web")["metadata"]["annotations"][CLASS]) == ([], "a.example")
    project.write(project.cli("capture", "--context", "sandbox"))
    assert "class: a.example" in project.stack_file.read_text()
    assert listed(project) == {}


def test_a_config_without_an_ingress_does_not_move_the_routes_until_it_says_so(project, apps):
    del apps.config["ingress"]
    apps.write()
    follow_advice(project, refusal(project), "To keep the current class:")
    assert (controllers(project), route(project, "web")["metadata"]["annotations"][CLASS]) == ([], "a.example")
    apps.write()
    follow_advice(project, refusal(project), "If you intend that, set:")
    assert controllers(project) == ["net-kourier-controller"]
