"""What each ingress takes from the config, and what it needs of the cluster by its settings."""

import pytest

from knative_stack.desired import load_desired
from knative_stack.errors import ConfigError
from knative_stack.knative.serving.names import NETWORK
from knative_stack.releases import Store

BARE = {"class": "traefik.ingress.networking.knative.dev"}
ENVOYS = "{ExternalIP: {class: a, service: a/outer}, ClusterLocal: {class: b, service: b/inner}}"
ISTIO_GATEWAYS = """
- {name: some, namespace: a, service: some.a.svc.cluster.local, labelSelector: {matchLabels: {a: b}}}
- {name: all, namespace: a, service: outer.a.svc.cluster.local}"""


@pytest.fixture
def desired_of(real, stack_of, tmp_path):
    return lambda **values: load_desired(stack_of(**values), Store(tmp_path))


@pytest.mark.parametrize("version", ["v1.22.0", "v1.22.1", "v1.23.0"])
@pytest.mark.parametrize("name", ["istio", "contour", "gatewayApi"])
def test_the_settings_reach_each_controller_and_kourier_is_left_out(desired_of, name, version):
    desired = desired_of(
        ingress=name, version=version, registry={"mirror": "m.example"}, workloads={"default": {"labels": {"a": "b"}}}
    )
    controller = desired.objects[desired.release.ingress.part.landmark]
    assert controller["spec"]["template"]["spec"]["containers"][0]["image"].startswith("m.example/")
    assert controller["metadata"]["labels"]["a"] == "b"
    assert desired.objects[NETWORK]["data"]["ingress-class"] == desired.release.ingress.class_name
    assert not [ref for ref in desired.objects if "kourier" in str(ref)]


@pytest.mark.parametrize(
    ("ingress", "settings", "public", "local"),
    [
        ("istio", {}, "istio-system/istio-ingressgateway", "istio-system/knative-local-gateway"),
        ("istio", {"external-gateways": ISTIO_GATEWAYS}, "a/outer", "istio-system/knative-local-gateway"),
        ("istio", {"gateway.a.all": "outer.a.svc", "local-gateway.b.all": "inner.b.svc"}, "a/outer", "b/inner"),
        ("contour", {}, "contour-external/envoy", "contour-internal/envoy"),
        ("contour", {"visibility": ENVOYS}, "a/outer", "b/inner"),
        (BARE | {"service": "a/outer"}, {}, "a/outer", "a/outer"),
        (BARE | {"service": "a/outer", "localService": "b/inner"}, {}, "a/outer", "b/inner"),
    ],
)
def test_its_services_are_needed_and_probed_where_its_settings_have_them(desired_of, ingress, settings, public, local):
    config_maps = {f"config-{ingress}": settings} if settings else {}
    chosen = desired_of(ingress=ingress, configMaps=config_maps, gateway={"probe": True}).release.ingress
    assert (chosen.entrances.public.key, chosen.entrances.local.key) == (public, local)
    assert {public, local} <= {ref.key for ref in chosen.needs}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"ingress": "istoi"}, 'ingress: found "istoi", expected one of the valid choices. Did you mean "istio"'),
        ({"ingress": {"klass": "a"}}, "ingress.klass: unknown key"),
        ({"ingress": BARE | {"service": "traefik"}}, "ingress.service: found .* expected namespace/name"),
        ({"ingress": BARE, "gateway": {"probe": True}}, "gateway.probe: .* List its Services in ingress.service"),
        ({"ingress": BARE, "tls": {"clusterIssuer": "a", "redirect": True}}, "tls.redirect: not every ingress"),
        ({"ingress": "istio", "gateway": {"serviceType": "NodePort"}}, "gateway: the stack installs no gateway"),
        ({"ingress": "contour", "tls": {"secret": "a/b"}}, "tls.secret: Contour takes no certificate"),
        ({"ingress": "contour", "configMaps": {"config-contour": {"visibility": "a: b"}}}, "expected ExternalIP and"),
        ({"ingress": "istio", "configMaps": {"config-istio": {"local-gateways": "[{}]"}}}, "each with a name"),
        ({"ingress": "gatewayApi", "configMaps": {"config-gateway": {"local-gateways": "[a]"}}}, "a list of one"),
        ({"ingress": "istio", "version": "v1.21.1"}, "v1.21.1 is locked without net-istio.yaml"),
    ],
)
def test_a_mistake_is_named_once_with_what_to_use_instead(desired_of, values, message):
    with pytest.raises(ConfigError, match=message) as caught:
        desired_of(**values)
    assert len(caught.value.problems) == 1 or "klass" in message
