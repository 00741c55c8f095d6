"""Removing an operator that is in use: a small imitation of cert-manager, whose webhook is never called."""

import pytest

from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import POD_METADATA, put
from tests.cluster.stacks import as_list
from tests.e2e.apps import ANY_FIELDS, custom_kind, template

HTTPS = {"tls": {"clusterIssuer": "ca"}}
ISSUER = {"apiVersion": "cert-manager.io/v1", "kind": "ClusterIssuer", "metadata": {"name": "ca"}, "spec": {"ca": {}}}


@pytest.fixture
def parts(stack):
    """The operator's objects by name, as installed by the stack."""
    kinds = [(kind, "cert-manager.io/v1") for kind in ("Certificate", "CertificateRequest", "Issuer", "ClusterIssuer")]
    crds = {
        kind: custom_kind(kind, group, schema=ANY_FIELDS)
        for kind, group in [*kinds, ("Challenge", "acme.cert-manager.io/v1")]
    }
    crds["ClusterIssuer"]["spec"]["scope"] = "Cluster"
    selector = {"app": "operator"}
    spec = {"replicas": 0, "selector": {"matchLabels": selector}, "template": template("operator")}
    controller = stack.thing("apps/v1", "Deployment", "operator", spec=spec)
    rule = {"apiGroups": ["cert-manager.io"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["*/*"]}
    webhook = {
        "name": "webhook.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": "webhook", "namespace": stack.namespace}},
        "objectSelector": {"matchExpressions": [{"key": "unchecked", "operator": "DoesNotExist"}]},
        "rules": [rule],
    }
    configuration = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    parts = crds | {
        "controller": put(controller, (*POD_METADATA, "labels", "app.kubernetes.io/name"), "cert-manager"),
        "service": stack.thing("v1", "Service", "webhook", spec={"selector": selector, "ports": [{"port": 443}]}),
        "webhook": configuration | {"metadata": {"name": "operator"}, "webhooks": [webhook]},
    }
    stack.up(*parts.values())
    stack.project.kubectl("wait", "--for=condition=Established", "-f", "-", stdin=as_list(crds.values()))
    yield parts
    stack.project.kubectl("delete", "-f", "-", stdin=as_list([parts["webhook"], *crds.values()]))


def certificate(stack, name, **labels):
    return stack.create(stack.thing("cert-manager.io/v1", "Certificate", name, {"labels": labels}, spec={}))


def test_cert_manager_stays_while_https_needs_it_and_may_be_handed_over_whole(real, stack, parts):
    stack.create(ISSUER)
    stack.declare(*parts.values(), **HTTPS)
    assert stack.said("refused") == ""
    stack.declare(**HTTPS)
    assert "which tls.clusterIssuer needs. No certificate would be issued or renewed, so HTTPS" in stack.said("refused")
    stack.declare(removals={str(ObjectRef.of(obj)): "keep" for obj in parts.values()}, **HTTPS)
    assert (stack.said("refused"), stack.said("warning", "removals")) == ("", "")
    stack.declare()
    assert stack.said("refused") == ""


def test_cert_manager_stays_while_a_certificate_remains(stack, parts):
    theirs = certificate(stack, "theirs")
    stack.declare(uninstall=True)
    assert f"would never be renewed: {ObjectRef.of(theirs)}" in stack.said("refused")
    stack.declare()
    stack.follow(stack.said("refused"), "removals")
    assert stack.said("refused") == ""
    stack.project.kubectl("delete", "-f", "-", stdin=as_list([theirs]))
    stack.declare()
    assert (stack.said("refused"), stack.said("warning", "removals")) == ("", "")


def test_removing_a_webhook_or_its_server_names_the_objects_that_remain(stack, parts):
    def warning_without(name):
        stack.declare(*(obj for key, obj in parts.items() if key != name))
        return stack.said("warning", "removals")

    certificate(stack, "unchecked", unchecked="true")
    assert warning_without("webhook") == ""
    theirs = ObjectRef.of(certificate(stack, "theirs"))
    assert f"will no longer be validated: {theirs}." in warning_without("webhook")
    assert f"Changes to these objects will be rejected: {theirs}." in warning_without("service")
    assert f"This change deletes {ObjectRef.of(parts['controller'])}, the webhook of" in warning_without("controller")
    parts["webhook"] = put(parts["webhook"], ("metadata", "name"), "renamed")
    assert warning_without("nothing") == ""
    parts["webhook"] = put(parts["webhook"], ("metadata", "name"), "operator")
