"""`tls` and `domains`: their objects, their checks, and their capture."""

import json

import pytest

from knative_stack.capture.domains import capture_routing
from knative_stack.checks.network import cert_manager, domains, tls
from knative_stack.desired import build
from knative_stack.knative.ingress.kourier import INGRESS_CONTROLLER, INGRESS_SETTINGS
from knative_stack.knative.serving.names import DOMAIN_CLAIM, config_map
from knative_stack.knative.serving.routing import public_hosts
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import Item, container, get, put
from knative_stack.releases import Store, load_release
from knative_stack.transforms.tls import CERTIFICATE_DIGEST
from tests.certificates import certificate, tls_secret
from tests.unit.cluster_model import cluster, facts, owned

pytestmark = pytest.mark.usefixtures("real")

WILDCARD = "kourier-system/wildcard"
WEB = {"services": {"shop/web": {"image": "dev.local/web"}}, "configMaps": {"config-domain": {"example.com": ""}}}
HTTPS = WEB | {"tls": {"secret": WILDCARD, "redirect": True}}
DOMAIN = {"domains": {"shop.example.org": {"service": "shop/web"}}}
OWN_CERTIFICATE = {"domains": {"shop.example.org": {"service": "shop/web", "tlsSecret": "shop-tls"}}}
ISSUED = {"tls": {"clusterIssuer": "letsencrypt"}}
ISSUER = {"apiVersion": "cert-manager.io/v1", "kind": "ClusterIssuer", "metadata": {"name": "letsencrypt"}}


@pytest.fixture
def said(stack_of, release):
    """What the two checks say of going from one config to another, among those objects of others."""

    def check(before, after, *others, forbidden=False):
        stack, live = stack_of(**after), cluster(stack_of(**before), release)
        desired = build(stack, release)
        asked = cert_manager.lookups(desired) | tls.lookups(stack, desired) | domains.lookups(stack, desired)
        live.forbidden = set(asked) if forbidden else set()
        for obj in others:
            ref = ObjectRef.of(obj)
            if ref in desired.objects:
                live.objects[ref] = owned(obj, "kubectl-create")
            elif ref in asked or ref._replace(namespace="", name="") in asked:
                live.others[ref] = obj
        known = facts(stack, release, live)
        return "\n".join(f"{f.level}: {f.message}" for f in [*tls.check_tls(known), *domains.check_domains(known)])

    return check


def data_of(objects, name):
    return {key: value for key, value in objects[f"ConfigMap/knative-serving/{name}"]["data"].items() if key[0] != "_"}


def mapping(namespace, domain, service):
    target = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": service}
    metadata = {"name": domain, "namespace": namespace}
    return {"apiVersion": "serving.knative.dev/v1beta1", "kind": "DomainMapping", "metadata": metadata} | {
        "spec": {"ref": target}
    }


def claim(namespace, domain="shop.example.org"):
    head = {"apiVersion": f"{DOMAIN_CLAIM[0]}/v1alpha1", "kind": DOMAIN_CLAIM[1], "metadata": {"name": domain}}
    return head | {"spec": {"namespace": namespace}}


def test_one_certificate_sets_kouriers_secret_the_scheme_and_the_redirect(objects_of):
    objects = objects_of(**HTTPS)
    assert data_of(objects, "config-kourier") == {
        "certs-secret-namespace": "kourier-system",
        "certs-secret-name": "wildcard",
    }
    expected = {"default-external-scheme": "https", "http-protocol": "Redirected"}
    assert expected.items() <= data_of(objects, "config-network").items()


def test_the_kourier_of_1_15_is_told_through_its_environment(stack_of, tmp_path):
    old = load_release("v1.15.0", Store(tmp_path))
    stack = stack_of(**HTTPS, version="v1.15.0")
    objects = build(stack, old).objects
    names = ("CERTS_SECRET_NAMESPACE", "CERTS_SECRET_NAME")
    variables = [(*container("controller"), "env", Item("name", name), "value") for name in names]
    assert [get(objects[INGRESS_CONTROLLER], path) for path in variables] == WILDCARD.split("/")
    assert "certs-secret-name" not in objects[INGRESS_SETTINGS]["data"]
    assert capture_routing(cluster(stack, old))["tls"] == HTTPS["tls"]


def test_an_issuer_turns_on_knatives_use_of_cert_manager(objects_of):
    objects = objects_of(**ISSUED)
    assert data_of(objects, "config-certmanager") == {"issuerRef": "kind: ClusterIssuer\nname: letsencrypt\n"}
    assert data_of(objects, "config-network")["external-domain-tls"] == "Enabled"


def test_config_kourier_changes_with_a_declared_certificate_and_tells_nothing_of_its_key(folder, objects_of):
    def mark(values):
        (folder / "tls.yaml").write_text(json.dumps(tls_secret(WILDCARD, values)))
        return get(objects_of(**HTTPS, manifests=["tls.yaml"])[str(INGRESS_SETTINGS)], CERTIFICATE_DIGEST)

    first = certificate("example.com")
    assert mark(first) == mark(first | {"tls.key": "other"}) != mark(certificate("example.com"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"tls": {"redirect": True}}, "exactly one of secret and clusterIssuer"),
        ({"tls": {"secret": WILDCARD, "clusterIssuer": "a"}}, "exactly one of secret and clusterIssuer"),
        ({"tls": {"secret": "wildcard"}}, "expected namespace/name"),
        (HTTPS | {"configMaps": {"config-network": {"http-protocol": "Enabled"}}}, "Keep one of the two"),
        (ISSUED | {"configMaps": {"config-network": {"certificate-class": "other"}}}, "would issue nothing"),
        *(
            ({"domains": {name: {"service": "a/b"}}}, "expected a domain")
            for name in ("shop", "*.a.org", "a.cluster.local")
        ),
        ({"domains": {"a.org": {"service": "web"}}}, "expected namespace/name"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(error_of, values, message):
    assert message in error_of(**values)


@pytest.mark.parametrize(
    ("labels", "network", "hosts"),
    [
        ({}, {}, ["web.shop.a.org", "next-web.shop.a.org"]),
        ({"tier": "gold"}, {"tag-template": "{{.Name}}-{{ .Tag }}"}, ["web.shop.gold.org", "web-next.shop.gold.org"]),
        ({}, {"domain-template": "{{.Name}}-{{.Namespace}}.{{.Domain}}"}, ["web-shop.a.org", "next-web-shop.a.org"]),
        ({}, {"domain-template": '{{index .Labels "x"}}.{{.Domain}}'}, []),
        ({"networking.knative.dev/visibility": "cluster-local"}, {}, []),
    ],
)
def test_hosts_follow_the_domains_their_selectors_and_the_templates(labels, network, hosts):
    metadata = {"name": "web", "namespace": "shop", "labels": labels}
    service = {"apiVersion": "a/v1", "kind": "Service", "metadata": metadata, "spec": {"traffic": [{"tag": "next"}]}}
    suffixes = {"b.org": "", "a.org": "", "gold.org": "selector: {tier: gold}"}
    config_maps = {config_map("config-domain"): {"data": suffixes}, config_map("config-network"): {"data": network}}
    assert public_hosts(service, config_maps) == hosts


@pytest.mark.parametrize(
    ("names", "days", "more", "message"),
    [
        (["*.shop.example.com"], 15, {}, None),
        (["*.example.com"], 90, {}, "does not cover web.shop.example.com"),
        (["*.shop.example.com"], 90, DOMAIN, "does not cover shop.example.org,"),
        (["web.shop.example.com", "shop.example.org"], 13, DOMAIN, "within two weeks"),
        (["*.shop.example.com"], -1, {}, "expired on"),
    ],
)
def test_a_certificate_that_misses_a_host_or_ends_soon_is_warned_of(said, names, days, more, message):
    output = said(WEB, HTTPS | more, tls_secret(WILDCARD, certificate(*names, days=days)))
    assert (output.startswith("warning: ") and message in output) if message else output == ""


def test_a_domains_own_certificate_must_exist_and_is_the_one_that_must_cover_it(said):
    shared, config = tls_secret(WILDCARD, certificate("*.shop.example.com")), HTTPS | OWN_CERTIFICATE
    assert said(WEB, config, shared).startswith("refused: The domain shop.example.org takes its certificate from")
    assert said(WEB, config, shared, tls_secret("shop/shop-tls", certificate("shop.example.org"))) == ""
    assert "shop/shop-tls does not cover" in said(
        WEB, config, shared, tls_secret("shop/shop-tls", certificate("a.org"))
    )
    assert said(WEB, config, forbidden=True) == ""


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        ({"tls.crt": "hunter2"}, "is not a certificate"),
        ({"tls.key": "hunter2"}, "is not an unencrypted private key"),
        ({"tls.key": certificate("a.org")["tls.key"]}, "is not the key of the first certificate"),
    ],
)
def test_a_broken_certificate_refuses_only_the_change_that_would_bring_it_into_use(said, broken, message):
    secret = tls_secret(WILDCARD, certificate("*.shop.example.com") | broken)
    turning_on, later = said(WEB, HTTPS, secret), said(HTTPS, HTTPS, secret)
    assert (turning_on.split(":")[0], later.split(":")[0]) == ("refused", "warning")
    assert message in turning_on
    assert "hunter2" not in turning_on


def test_a_domains_certificate_may_be_one_that_cert_manager_is_about_to_issue(folder, said):
    asked = ISSUER | {"kind": "Certificate", "metadata": {"name": "shop", "namespace": "shop"}}
    (folder / "certificate.yaml").write_text(json.dumps(asked | {"spec": {"secretName": "shop-tls"}}))
    assert said(WEB, WEB | OWN_CERTIFICATE | {"manifests": ["certificate.yaml"]}) == ""


def test_the_issuer_must_be_there(said):
    failing = ISSUER | {"status": {"conditions": [{"type": "Ready", "status": "False", "message": "no account"}]}}
    assert said({}, ISSUED).startswith("refused: tls.clusterIssuer: there is no ClusterIssuer/letsencrypt")
    assert said({}, ISSUED, ISSUER) == ""
    assert said({}, ISSUED, failing).endswith("no account")
    assert said({}, ISSUED, forbidden=True).startswith("note: ")


def test_a_domain_that_another_namespace_holds_is_refused(said):
    assert said(WEB, WEB | DOMAIN, claim("blog")).startswith("refused: The namespace blog has claimed the domain")
    assert said(WEB, WEB | DOMAIN, claim("shop")) == ""


def test_the_stack_can_move_its_own_domain_to_another_namespace(said):
    both = {"services": dict.fromkeys(("shop/web", "blog/web"), {"image": "dev.local/web"})}  # noqa: RUF024
    assert said(both | DOMAIN, both | {"domains": {"shop.example.org": {"service": "blog/web"}}}) == ""


def test_a_domain_needs_its_service(said):
    assert 'Did you mean "shop/web"' in said(WEB, WEB | {"domains": {"a.org": {"service": "shop/wbe"}}})
    assert said(WEB | DOMAIN, DOMAIN).startswith("refused: domains.shop.example.org: this change deletes its Service")


def test_deleting_a_service_names_its_domains_whoever_mapped_them(said):
    theirs = [mapping("shop", "a.org", "web"), mapping("shop", "b.org", "other"), mapping("blog", "c.org", "web")]
    assert said(WEB | DOMAIN, {}, *theirs) == (
        "warning: Service/shop/web is deleted, so requests to a.org, shop.example.org will fail."
    )


@pytest.mark.parametrize("values", [HTTPS | OWN_CERTIFICATE, ISSUED | DOMAIN, {}])
def test_capture_gives_back_what_was_declared(stack_of, release, values):
    captured = capture_routing(cluster(stack_of(**values), release))
    assert captured == {"tls": values.get("tls"), "domains": values.get("domains")}


def test_capture_takes_the_domains_that_people_mapped_and_leaves_those_of_tools(stack_of, release):
    live = cluster(stack_of(), release, by="kubectl-client-side-apply")
    operated = put(mapping("shop", "c.org", "web"), ("metadata", "ownerReferences"), [{"kind": "Shop"}])
    for obj in (
        *(claim("shop", domain) for domain in ("a.org", "b.org", "c.org")),
        owned(mapping("shop", "a.org", "web"), "kn"),
        owned(mapping("blog", "a.org", "web"), "kn"),
        owned(mapping("shop", "b.org", "web"), "kustomize-controller"),
        operated,
    ):
        live.others[ObjectRef.of(obj)] = obj
    assert capture_routing(live)["domains"] == {"a.org": {"service": "shop/web"}}
