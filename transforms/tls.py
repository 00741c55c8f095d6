"""HTTPS at the gateway: one certificate for every Service, or one for each from cert-manager."""

from knative_stack.config import StackConfig
from knative_stack.errors import Key, Problem, found
from knative_stack.knative.ingress.kourier import INGRESS_CONTROLLER, INGRESS_SETTINGS
from knative_stack.knative.serving.names import config_map
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.certificates import CERTIFICATE_KEY
from knative_stack.kube.objects import SECRET, ObjectRef, Objects, digest, to_yaml
from knative_stack.kube.paths import Item, Path, container, get
from knative_stack.transforms.transform import Declared, Transform

NETWORK = config_map("config-network")
CERT_MANAGER = config_map("config-certmanager")

SCHEME: Path = ("data", "default-external-scheme")
HTTP_PROTOCOL: Path = ("data", "http-protocol")
EXTERNAL_TLS: Path = ("data", "external-domain-tls")
ISSUER: Path = ("data", "issuerRef")
# Where the shared certificate's namespace and name go: in config-kourier, or in an old Kourier's environment.
SECRET_KEYS: tuple[Path, Path] = (("data", "certs-secret-namespace"), ("data", "certs-secret-name"))
SECRET_VARIABLES: tuple[Path, Path] = (
    (*container("controller"), "env", Item("name", "CERTS_SECRET_NAMESPACE"), "value"),
    (*container("controller"), "env", Item("name", "CERTS_SECRET_NAME"), "value"),
)
CERTIFICATE_MARK: Path = ("metadata", "annotations", "knative-stack-certificate")

_CERT_MANAGER_CLASS = "cert-manager.certificate.networking.knative.dev"


def serve_https(config: StackConfig, objects: Objects, version: str) -> Declared:
    """The settings that `tls` stands for."""
    if not config.tls:
        return
    if config.tls.secret:
        yield from _one_certificate(shared_certificate(config.tls.secret), objects, version)
    if config.tls.cluster_issuer:
        yield from _issued_certificates(config.tls.cluster_issuer, config, objects, version)
    if config.tls.redirect:
        yield Transform(("tls", "redirect"), NETWORK, {HTTP_PROTOCOL: "Redirected"})


def shared_certificate(key: str) -> ObjectRef:
    """The Secret that `tls.secret` names."""
    namespace, _, name = key.partition("/")
    return ObjectRef(*SECRET, namespace, name)


def has_secret_keys(version: str | None) -> bool:
    """Whether that release's Kourier takes the certificate from config-kourier, and not only from its environment."""
    return Settings(INGRESS_SETTINGS.name, {}, version).setting("certs-secret-name") is not None


def issuer_setting(name: str) -> str:
    """The text of config-certmanager's `issuerRef` for a ClusterIssuer."""
    return to_yaml({"kind": "ClusterIssuer", "name": name})


def _one_certificate(secret: ObjectRef, objects: Objects, version: str) -> Declared:
    cause: Key = ("tls", "secret")
    if has_secret_keys(version):
        target, (namespace, name) = INGRESS_SETTINGS, SECRET_KEYS
    else:
        target, (namespace, name) = INGRESS_CONTROLLER, SECRET_VARIABLES
    yield Transform(cause, target, {namespace: secret.namespace, name: secret.name})
    yield Transform(cause, NETWORK, {SCHEME: "https"})
    # Kourier does not watch this Secret. It reads it again at any change of config-kourier, which is written after the
    # Secret. The digest is of the public certificate, or under `secrets` of its stand-in, and never of the key.
    if certificate := get(objects.get(secret), ("data", CERTIFICATE_KEY)):
        yield Transform(cause, INGRESS_SETTINGS, {CERTIFICATE_MARK: digest(certificate)[:16]})


def _issued_certificates(issuer: str, config: StackConfig, objects: Objects, version: str) -> Declared:
    cause: Key = ("tls", "clusterIssuer")
    if CERT_MANAGER not in objects:
        yield Problem(cause, f"{version} has no {CERT_MANAGER.name}, so it cannot use cert-manager. Use tls.secret.")
        return
    certificate_class = config.config_maps.get(NETWORK.name, {}).get("certificate-class", _CERT_MANAGER_CLASS)
    if certificate_class != _CERT_MANAGER_CLASS:
        message = f"found {found(certificate_class)}, with which tls.clusterIssuer would issue nothing. Remove the key."
        yield Problem(("configMaps", NETWORK.name, "certificate-class"), message)
    yield Transform(cause, CERT_MANAGER, {ISSUER: issuer_setting(issuer)})
    yield Transform(cause, NETWORK, {EXTERNAL_TLS: "Enabled"})
