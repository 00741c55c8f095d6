"""examples/production against Knative's real webhook and controller. No request is served here: see tests/live.

The fixture installs the example. Each test can be run alone. The last one searches what those before it printed.
"""

import base64
import contextlib
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.e2e.observe import items, one, pods, until
from tests.production import DOMAIN, HOST, Production

SIDECAR = """
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: cart, namespace: shop, labels: {team: shop}}
spec:
  template:
    metadata: {name: cart-v1}
    spec:
      containers:
        - image: dev.local/cart:1
          imagePullPolicy: IfNotPresent
          ports: [{containerPort: 8080}]
          readinessProbe: {httpGet: {path: /ready}, periodSeconds: 5}
          livenessProbe: {tcpSocket: {}}
          volumeMounts: [{name: db, mountPath: /db}, {name: scratch, mountPath: /scratch}]
        - {name: proxy, image: "dev.local/proxy:1"}
      volumes: [{name: db, secret: {secretName: db}}, {name: scratch, emptyDir: {}}]
"""
PLACED = """
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: search, namespace: shop}
spec:
  template:
    spec:
      containers: [{image: "dev.local/search:1"}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: NotIn, values: [x]}]}]
"""
ISSUER = "{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: own}, spec: {selfSigned: {}}}"


@pytest.fixture(scope="module")
def shop(project):
    project.env["KNATIVE_STACK_WAIT_SECONDS"] = "90"
    production = Production(project)
    features = {"kubernetes.podspec-affinity": "enabled"}
    production.configure(
        configMaps={"config-domain": {"apps.example.com": ""}, "config-features": features},
        services={"shop/mail": {"image": "dev.local/mail", "env": {"MODE": "live"}, "port": 8080}},
    )
    production.ship()
    return production


def split(shop, service="web"):
    """The traffic as Knative routes it."""
    return {
        t["revisionName"]: t["percent"] for t in one(shop.project, f"ksvc/{service}", "-n", "shop")["status"]["traffic"]
    }


def install_cert_managers_crds(project):
    """They are read where Knative's Go module has them."""
    module = project.sandbox.tools.source_of_serving()
    documents = yaml.load_all(
        (module / "third_party/cert-manager-latest/cert-manager.yaml").read_text(), yaml.CSafeLoader
    )
    crds = [document for document in documents if document and document["kind"] == "CustomResourceDefinition"]
    project.kubectl("create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": crds}))
    project.kubectl("wait", "--for=condition=Established", *(f"crd/{crd['metadata']['name']}" for crd in crds))


@contextlib.contextmanager
def simulated_issuing(project):
    """Marks the issuer, and each Certificate that Knative asks for, as Ready, in cert-manager's place.

    The sandbox's controller outlives a rollout. So it is started anew here, but only once its pods have been replaced.
    """
    done, old_pods = threading.Event(), pods(project, "-l", "app=controller").keys()
    ready = json.dumps({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})

    def issue():
        until(lambda: done.wait(1) or old_pods.isdisjoint(pods(project, "-l", "app=controller")))
        project.sandbox.processes.find("controller").kill()
        while not done.wait(1):
            for kind in ("clusterissuers.cert-manager.io", "certificates.cert-manager.io"):
                for asked in items(project, kind, "-n", "shop"):
                    if "status" not in asked:
                        name = f"{kind}/{asked['metadata']['name']}"
                        project.kubectl(
                            "patch", name, "-n", "shop", "--subresource=status", "--type=merge", "-p", ready
                        )

    with ThreadPoolExecutor(1) as background:
        issuing = background.submit(issue)
        try:
            yield
        finally:
            done.set()
        issuing.result()


def test_the_example_becomes_ready_with_https_urls_and_the_next_preview_is_empty(shop):
    outputs = shop.outputs()
    assert (outputs["urls"]["shop/web"], outputs["domains"][DOMAIN]) == (f"https://{HOST}", f"https://{DOMAIN}")
    shop.project.kubectl(
        "wait", "--for=condition=Ready", "--timeout=0", "-n", "shop", "ksvc/web", f"domainmapping/{DOMAIN}"
    )
    assert base64.b64decode(one(shop.project, "secret/db", "-n", "shop")["data"]["password"]).decode() == shop.password
    assert one(shop.project, "deployment/controller", "-n", "knative-serving")["status"]["readyReplicas"] == 2
    assert "Warning" not in shop.cli("diff")


def test_a_service_moves_from_services_to_a_file_with_no_change(shop):
    text = shop.cli("capture", "--context", "sandbox", "--service", "shop/mail")
    (shop.project.folder / "apps" / "mail.yaml").write_text(text)
    shop.configure(services={})
    shop.pulumi("preview", "--diff", "--expect-no-changes")


def test_capture_gives_tls_and_domains_typed_and_leaves_the_files_services_in_their_files(shop):
    config = yaml.safe_load(shop.cli("capture", "--context", "sandbox"))["config"]
    assert config["knative-stack:tls"] == {"secret": "kourier-system/wildcard", "redirect": True}
    assert config["knative-stack:domains"] == {DOMAIN: {"service": "shop/web", "tlsSecret": "shop-tls"}}
    assert config["knative-stack:manifests"] == ["apps/"]
    assert "shop/web" not in config.get("knative-stack:services", {})
    assert "knative-stack:patches" not in config


def capture_two_of_kubectls_services(shop):
    """Returns their files."""
    shop.project.kubectl("apply", "-f", "-", stdin=f"{SIDECAR}---{PLACED}")
    shop.project.kubectl("wait", "--for=condition=Ready", "-n", "shop", "ksvc/cart", "ksvc/search")
    files = [shop.project.folder / "apps" / f"{name}.yaml" for name in ("cart", "search")]
    for file in files:
        file.write_text(shop.cli("capture", "--context", "sandbox", "--service", f"shop/{file.stem}"))
    return files


def test_a_canary_an_adoption_and_a_new_tag_make_no_revision_but_the_canarys(shop):
    """Two stories share each `up`, to save time: web's canary, and the adoption and tagging of cart and search."""
    cart, search = capture_two_of_kubectls_services(shop)
    assert yaml.safe_load(cart.read_text())["spec"]["template"]["spec"].keys() == {"containers", "volumes"}
    shop.release(2, 90, 10)
    assert not re.search(r"was set to .* by|would delete it", shop.ship())
    assert split(shop) == {"web-v1": 90, "web-v2": 10}

    for file in (cart, search):
        file.write_text(file.read_text() + "  traffic: [{latestRevision: true, percent: 100, tag: live}]\n")
    shop.release(2, 0, 100)
    assert "web-v1 90% → 0%, web-v2 10% → 100%" in shop.ship()
    assert split(shop) == {"web-v1": 0, "web-v2": 100}
    assert (shop.revisions("cart"), shop.revisions("search")) == (["cart-v1"], ["search-00001"])

    shop.release(1)
    shop.ship()
    assert (split(shop), shop.revisions()) == ({"web-v1": 100}, ["web-v1", "web-v2"])


@pytest.mark.parametrize(
    ("addition", "refusal"),
    [
        ("      timeoutSeconds: 20\n", "is still named web-v1"),
        ("  traffic: [{revisionName: web-v7, percent: 100}]\n", "references the revision web-v7"),
    ],
)
def test_what_knative_would_refuse_or_never_finish_is_refused_first(shop, addition, refusal):
    before = shop.service_file.read_text()
    shop.service_file.write_text(before + addition)
    try:
        assert refusal in shop.cli("diff", expect=2)
    finally:
        shop.service_file.write_text(before)


def test_a_domain_that_another_namespace_holds_is_refused(shop):
    claim = {"apiVersion": "networking.internal.knative.dev/v1alpha1", "kind": "ClusterDomainClaim"}
    claim |= {"metadata": {"name": "blog.example.org"}, "spec": {"namespace": "default"}}
    shop.project.kubectl("create", "-f", "-", stdin=json.dumps(claim))
    before = shop.project.stack_file.read_text()
    shop.configure(domains={"blog.example.org": {"service": "shop/web"}})
    output = shop.cli("diff", expect=2)
    shop.project.stack_file.write_text(before)
    assert "The namespace default has claimed the domain blog.example.org" in output


def test_a_cluster_issuer_needs_cert_manager_and_then_gives_https_urls(shop):
    project = shop.project
    file = yaml.safe_load((project.folder / "Pulumi.yaml").read_text())
    file["config"]["knative-stack:tls"] = {"value": {"clusterIssuer": "own"}}
    (project.folder / "Pulumi.yaml").write_text(yaml.safe_dump(file))
    shop.configure(domains={DOMAIN: {"service": "shop/web"}})
    assert "cert-manager" in shop.cli("diff", expect=2)
    install_cert_managers_crds(project)
    assert "there is no ClusterIssuer/own" in shop.cli("diff", expect=2)
    (project.folder / "apps" / "issuer.yaml").write_text(ISSUER)
    with simulated_issuing(project):
        shop.ship()
        outputs = shop.outputs()
        assert (outputs["urls"]["shop/web"], outputs["domains"][DOMAIN]) == (f"https://{HOST}", f"https://{DOMAIN}")
        shop.pulumi("preview", "--diff", "--expect-no-changes")
    asked = [certificate["spec"] for certificate in items(project, "certificates.cert-manager.io", "-n", "shop")]
    assert {HOST, DOMAIN} <= {name for spec in asked for name in spec["dnsNames"]}
    assert {(spec["issuerRef"]["kind"], spec["issuerRef"]["name"]) for spec in asked} == {("ClusterIssuer", "own")}


def test_no_output_record_or_state_has_a_secrets_value(shop):
    assert shop.leaks() == []
