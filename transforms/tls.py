"""HTTPS at the gateway: one certificate for every Service, or one for each from cert-manager."""

from knative_stack.config import StackConfig
from knative_stack.errors import Key, Problem, found
from knative_stack.knative.model import Ingress
from knative_stack.knative.serving.names import NETWORK, config_map
from knative_stack.kube.certificates import CERTIFICATE_KEY
from knative_stack.kube.objects import SECRET, ObjectRef, Objects, digest, to_yaml
from knative_stack.kube.paths import Path, get
from knative_stack.transforms.transform import Declared, Transform

CERT_MANAGER = config_map("config-certmanager")

SCHEME: Path = ("data", "default-external-scheme")
HTTP_PROTOCOL: Path = ("data", "http-protocol")
EXTERNAL_TLS: Path = ("data", "external-domain-tls")
ISSUER: Path = ("data", "issuerRef")
CERTIFICATE_DIGEST: Path = ("metadata", "annotations", "knative-stack-certificate")

_CERT_MANAGER_CLASS = "cert-manager.certificate.networking.knative.dev"


def serve_https(config: StackConfig, ingress: Ingress, objects: Objects) -> Declared:
    """Yield the transforms for the settings under `tls`, and any problems with them."""
    if not config.tls:
        return
    if config.tls.secret:
        yield from _one_certificate(shared_certificate(config.tls.secret), ingress, objects, config.version)
    if config.tls.cluster_issuer:
        yield from _issued_certificates(config.tls.cluster_issuer, config, objects)
    if config.tls.redirect and not ingress.part:
        message = (
            f"not every ingress redirects when Knative asks, and Traefik does not. Set that in {ingress.title} itself."
        )
        yield Problem(("tls", "redirect"), message)
    elif config.tls.redirect:
        yield Transform(("tls", "redirect"), NETWORK, {HTTP_PROTOCOL: "Redirected"})


def shared_certificate(key: str) -> ObjectRef:
    """Return a reference to the Secret in `tls.secret`, which is given as `namespace/name`."""
    namespace, _, name = key.partition("/")
    return ObjectRef(*SECRET, namespace, name)


def issuer_setting(name: str) -> str:
    """Return the value of config-certmanager's `issuerRef` for a ClusterIssuer."""
    return to_yaml({"kind": "ClusterIssuer", "name": name})


def _one_certificate(secret: ObjectRef, ingress: Ingress, objects: Objects, version: str) -> Declared:
    cause: Key = ("tls", "secret")
    if not (fields := next(iter(ingress.certificate_fields_in(version)), None)):
        advice = "Use tls.clusterIssuer, or give the proxy its certificate where that is installed."
        yield Problem(cause, f"{ingress.title} takes no certificate from the stack. {advice}")
        return
    yield Transform(cause, fields.holder, {fields.namespace: secret.namespace, fields.name: secret.name})
    yield Transform(cause, NETWORK, {SCHEME: "https"})
    # The ingress does not watch this Secret. So annotate its ConfigMap, which is written after the Secret, to make it
    # reload. The digest is of the public certificate, or of its placeholder under `secrets`, and never of the private
    # key.
    if ingress.config_map and (certificate := get(objects.get(secret), ("data", CERTIFICATE_KEY))):
        yield Transform(cause, ingress.config_map, {CERTIFICATE_DIGEST: digest(certificate)[:16]})


def _issued_certificates(issuer: str, config: StackConfig, objects: Objects) -> Declared:
    cause: Key = ("tls", "clusterIssuer")
    if CERT_MANAGER not in objects:
        message = f"{config.version} has no {CERT_MANAGER.name}, so it cannot use cert-manager. Use tls.secret."
        yield Problem(cause, message)
        return
    certificate_class = config.config_maps.get(NETWORK.name, {}).get("certificate-class", _CERT_MANAGER_CLASS)
    if certificate_class != _CERT_MANAGER_CLASS:
        message = f"found {found(certificate_class)}, with which tls.clusterIssuer would issue nothing. Remove the key."
        yield Problem(("configMaps", NETWORK.name, "certificate-class"), message)
    yield Transform(cause, CERT_MANAGER, {ISSUER: issuer_setting(issuer)})
    yield Transform(cause, NETWORK, {EXTERNAL_TLS: "Enabled"})
