"""What a change needs from the cluster: the objects that it names, and cert-manager."""

import json

import pytest

from knative_stack.checks.objects.references import check_references, lookups
from knative_stack.desired import build
from knative_stack.knative.serving.names import config_map
from knative_stack.kube.objects import SECRET, ObjectRef
from knative_stack.steps.forerunners import answer_may_change
from tests.unit.cluster_model import cluster, edited, facts, pod
from tests.unit.gated_fields import container, service_with, volume

DB = ObjectRef(*SECRET, "default", "db")
PASSWORD = container(env=[{"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}])
INTERNAL_TLS = {"config-network": {"system-internal-tls": "Enabled"}}


def crd(plural, kind, group="cert-manager.io"):
    versions = [{"name": "v1", "served": True, "storage": True}]
    spec = {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": versions}
    metadata = {"name": f"{plural}.{group}"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": spec,
    }


CERT_MANAGER = [
    crd("certificaterequests", "CertificateRequest"),
    crd("certificates", "Certificate"),
    crd("challenges", "Challenge", "acme.cert-manager.io"),
    crd("clusterissuers", "ClusterIssuer"),
    crd("issuers", "Issuer"),
]
ISSUER = {
    "apiVersion": "cert-manager.io/v1",
    "kind": "ClusterIssuer",
    "metadata": {"name": "knative-selfsigned-issuer"},
}


def secret(name="db", namespace="default", **data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "data": data}


@pytest.fixture
def manifests(tmp_path):
    def write(*objects):
        (tmp_path / "objects.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
        return [str(tmp_path / "objects.yaml")]

    return write


@pytest.fixture
def said(stack_of, release):
    """The findings on a cluster that has `others`, of which the gate sees only those that it looks up."""

    def check(others=(), forbidden=(), live=None, **values):
        stack, live = stack_of(**values), live or cluster(stack_of(), release)
        wanted = lookups(stack, build(stack, release))
        live.others = {ObjectRef.of(obj): obj for obj in others if ObjectRef.of(obj) in wanted}
        live.forbidden = wanted.keys() & set(forbidden)
        return "\n".join(f"{f.level}: {f.message}" for f in check_references(facts(stack, release, live)))

    return check


def test_upstreams_own_references_are_not_followed(said):
    assert said() == ""


@pytest.mark.parametrize(
    ("fields", "missing"),
    [
        (PASSWORD, "Secret/default/db"),
        (container(envFrom=[{"configMapRef": {"name": "env"}}]), "ConfigMap/default/env"),
        (volume({"secret": {"secretName": "files"}}), "Secret/default/files"),
        (volume({"projected": {"sources": [{"configMap": {"name": "files"}}]}}), "ConfigMap/default/files"),
        ({"imagePullSecrets": [{"name": "pull"}]}, "Secret/default/pull"),
        ({"serviceAccountName": "robot"}, "ServiceAccount/default/robot"),
        ({"priorityClassName": "high"}, "PriorityClass/high"),
    ],
)
def test_what_is_neither_there_nor_declared_is_a_warning(said, manifests, fields, missing):
    assert said(manifests=manifests(service_with(fields))).startswith(
        f"warning: {missing} is neither on the cluster nor declared. It is needed by Service/default/sample."
    )


@pytest.mark.parametrize(
    ("declared", "advice"),
    [
        (secret("db-f7tbf8dm7t", password="eA=="), "If kustomize renamed it to db-f7tbf8dm7t, add a nameReference"),
        (secret("db-f7tbf8dm7t", "other", password="eA=="), "Create or declare it"),
        (secret("db-old", password="eA=="), "Create or declare it"),
        (secret("db", user="eA=="), "Create or declare it"),
    ],
)
def test_a_name_that_kustomize_did_not_follow_is_told_from_other_lacks(said, manifests, declared, advice):
    assert advice in said(manifests=manifests(service_with(PASSWORD), declared))


@pytest.mark.parametrize(
    "fields",
    [
        container(envFrom=[{"secretRef": {"name": "db", "optional": True}}]),
        {"serviceAccountName": "default", "priorityClassName": "system-cluster-critical"},
    ],
)
def test_what_is_optional_or_made_by_kubernetes_is_not(said, manifests, fields):
    assert said(manifests=manifests(service_with(fields))) == ""


def test_a_key_is_looked_for_in_live_and_declared_secrets(said, manifests):
    service = service_with(PASSWORD)
    assert said([secret(password="eA==")], manifests=manifests(service)) == ""
    assert said(manifests=manifests(service, secret(password="eA=="))) == ""
    assert "Secret/default/db has no key password" in said([secret(user="eA==")], manifests=manifests(service))
    assert "Secret/default/db has no key password" in said(manifests=manifests(service, secret(user="eA==")))


def test_a_forbidden_read_means_not_checked(said, manifests):
    note = said(forbidden=[DB], manifests=manifests(service_with(PASSWORD)))
    assert note == "note: Not checked, because you may not read them: Secret/default/db."


def test_a_secret_that_a_declared_certificate_makes_counts_as_declared(said, manifests):
    certificate = secret("cert") | {
        "apiVersion": "cert-manager.io/v1",
        "kind": "Certificate",
        "spec": {"secretName": "db"},
    }
    del certificate["data"]
    assert said(manifests=manifests(service_with(PASSWORD), certificate)) == ""


def test_deleting_what_a_declared_service_needs_is_refused(stack_of, release, said, manifests):
    service = service_with(PASSWORD)
    live = cluster(stack_of(manifests=manifests(secret(password="eA=="), service)), release)
    text = said(live=live, manifests=manifests(service))
    assert text.startswith("refused: This change deletes Secret/default/db. It is needed by Service/default/sample")
    assert said(live=live, manifests=manifests(service), removals={"Secret/default/db": "keep"}) == ""


def test_a_preview_excuses_a_service_whose_account_is_yet_to_be_created(stack_of, release, manifests):
    live, service = cluster(stack_of(), release), service_with({"serviceAccountName": "robot"})
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot", "namespace": "default"}}
    ref = ObjectRef.of(service)
    with_account = facts(stack_of(manifests=manifests(service, account)), release, live)
    assert answer_may_change(with_account, ref, with_account.changes.objects)
    without = facts(stack_of(manifests=manifests(service)), release, live)
    assert not answer_may_change(without, ref, without.changes.objects)


def test_the_pull_secrets_of_knatives_own_deployments_are_followed(said):
    warnings = said([secret("mirror", "knative-serving")], registry={"pullSecrets": ["mirror"]})
    assert warnings.startswith("warning: Secret/kourier-system/mirror is neither")
    assert "Secret/knative-serving/mirror" not in warnings


@pytest.mark.parametrize(
    "values",
    [
        {"configMaps": {"config-kourier": {"certs-secret-name": "c", "certs-secret-namespace": "knative-serving"}}},
        {"configMaps": {"config-kourier": {"cluster-cert-secret": "c"}}},
        {
            "workloads": {
                "net-kourier-controller": {
                    "env": {"CERTS_SECRET_NAME": "c", "CERTS_SECRET_NAMESPACE": "knative-serving"}
                }
            }
        },
    ],
)
def test_a_missing_certificate_that_would_freeze_every_route_is_refused(real, said, values):
    assert said(**values).startswith("refused: Secret/knative-serving/c is neither on the cluster nor declared.")
    assert said([secret("c", "knative-serving")], **values) == ""


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("system-internal-tls", "Enabled"),
        ("internal-encryption", True),
        ("cluster-local-domain-tls", "enabled"),
        ("external-domain-tls", "Enabled"),
        ("auto-tls", "Enabled"),
        ("autoTLS", "Enabled"),
        ("namespace-wildcard-cert-selector", "{}"),
    ],
)
def test_any_tls_switch_without_cert_manager_is_refused(said, key, value):
    settings = {"config-network": {key: value}}
    assert said(configMaps=settings).startswith(f"refused: config-network has {key}, which needs cert-manager")
    assert "issuers.cert-manager.io is neither" in said(CERT_MANAGER[:-1], configMaps=settings)
    assert "refused" not in said([*CERT_MANAGER, ISSUER], configMaps=settings)


def test_a_switch_that_is_off_needs_nothing(said):
    off = {"system-internal-tls": "Disabled", "internal-encryption": False, "namespace-wildcard-cert-selector": ""}
    assert said(configMaps={"config-network": off}) == ""


def test_a_switch_that_was_set_by_hand_is_refused_until_it_is_declared_off(stack_of, release, said):
    live, network = cluster(stack_of(), release), config_map("config-network")
    live.objects[network] = edited(live.objects[network], ("data", "system-internal-tls"), "Enabled")
    assert "needs cert-manager" in said(live=live)
    assert said(live=live, configMaps={"config-network": {"system-internal-tls": "Disabled"}}) == ""


def test_cert_manager_needs_its_controller_and_internal_tls_its_issuer(stack_of, release, said, manifests):
    assert "no pod of cert-manager runs" in said([*CERT_MANAGER, ISSUER], configMaps=INTERNAL_TLS)
    live = cluster(stack_of(), release)
    live.pods.append(pod("cert-manager-1", 10, labels={"app.kubernetes.io/name": "cert-manager"}))
    assert said([*CERT_MANAGER, ISSUER], live=live, configMaps=INTERNAL_TLS) == ""
    assert said(CERT_MANAGER, live=live, configMaps=INTERNAL_TLS).startswith(
        "refused: ClusterIssuer/knative-selfsigned"
    )
    declared = manifests(*CERT_MANAGER, ISSUER | {"spec": {"selfSigned": {}}})
    assert said(live=live, configMaps=INTERNAL_TLS, manifests=declared) == ""
