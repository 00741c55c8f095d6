"""The rules of Serving's kinds."""

from knative_stack.knative.serving.annotations import Annotation
from knative_stack.knative.serving.names import (
    DOMAIN_CLAIM,
    DOMAIN_MAPPING,
    KNATIVE_SERVICE,
    SERVICE_API_VERSION,
    SERVING_NAMESPACE,
)
from knative_stack.knative.serving.service_defaults import derived_in_service
from knative_stack.knative.serving.traffic import tags
from knative_stack.knative.settings import forms
from knative_stack.kube.defaults import DefaultsTable, each_of
from knative_stack.kube.kinds import Kind
from knative_stack.kube.objects import SERVICE, Listing, Obj, ObjectRef, condition
from knative_stack.kube.paths import POD_SPEC, get
from knative_stack.kube.shapes import BOOLEAN, CONTAINER, INTEGER, METADATA, POD_SHAPE, STRING, Required
from knative_stack.kube.status import NotReady, explain, has_condition, is_observed

_CERTIFICATE = ("networking.internal.knative.dev", "Certificate")
# Every release has this Certificate, and nothing issues it unless system-internal-tls is on.
DORMANT_CERTIFICATE = ObjectRef(*_CERTIFICATE, SERVING_NAMESPACE, "routing-serving-certs")
NO_REASON_YET = "Knative gives no reason yet"
_NO_TLS = Annotation(("networking.knative.dev/disable-external-domain-tls",), forms.BOOLEAN)

_REVISION = POD_SHAPE | {
    "containers": Required([CONTAINER]),
    "containerConcurrency": INTEGER,
    "timeoutSeconds": INTEGER,
    "responseStartTimeoutSeconds": INTEGER,
    "idleTimeoutSeconds": INTEGER,
}
TRAFFIC_TARGET = {"revisionName": STRING, "latestRevision": BOOLEAN, "percent": INTEGER, "tag": STRING}
_SERVICE_SPEC = {"template": Required({"metadata": METADATA, "spec": Required(_REVISION)}), "traffic": [TRAFFIC_TARGET]}
_MAPPED = {"name": Required(STRING), "namespace": STRING, "kind": STRING}
# Knative fills in few of Kubernetes' defaults. Those that depend on settings or other fields are in
# service_defaults.py.
_SERVICE_DEFAULTS: DefaultsTable = {
    **each_of("spec", traffic=[{"percent": 100}]),
    **each_of("traffic", percent=0, latestRevision=lambda target: "revisionName" not in target),
    **each_of("tcpSocket", "httpGet", port=0),
    **each_of("ports", protocol="TCP", containerPort=0),
    **each_of("resourceFieldRef", divisor="0"),
    **each_of("volumeMounts", "persistentVolumeClaim", readOnly=False),
    **each_of("readinessProbe", successThreshold=1, tcpSocket={}),
    **each_of("containers", readinessProbe={}),
}


def knative_readiness(obj: Obj) -> NotReady | None:
    """Return why the object is not Ready, or None if it is.

    A Service's other conditions are checked too, because it can be Ready on an old revision while its newest has
    failed.
    """
    if not is_observed(obj) or not condition(obj, "Ready"):
        return NotReady("Knative's controller has not reconciled it yet")
    names = ["Ready"]
    if ObjectRef.of(obj).type == KNATIVE_SERVICE:
        names += ["ConfigurationsReady", "RoutesReady"]
    unmet = [condition(obj, name) for name in names if not has_condition(obj, name, "True")]
    if not unmet:
        return None
    reasons = dict.fromkeys(explain(state) for state in unmet if explain(state))
    failed = has_condition(obj, "Ready", "False") or has_condition(obj, "ConfigurationsReady", "False")
    return NotReady(" ".join(reasons) or NO_REASON_YET, failed)


def awaits_certificate(obj: Obj) -> bool:
    """Return whether a public host still has a plain HTTP URL.

    Knative reports Ready even while the certificate is pending, so the URL is the only sign.
    """
    ref, url = ObjectRef.of(obj), get(obj, ("status", "url")) or ""
    if ref.type not in (KNATIVE_SERVICE, DOMAIN_MAPPING) or _NO_TLS.read(obj["metadata"]):
        return False
    is_cluster_local = ref.type == KNATIVE_SERVICE and url == get(obj, ("status", "address", "url"))
    return url.startswith("http://") and not is_cluster_local


def _made_for(service: Obj) -> Listing:
    """Return the objects that Knative creates for a Service.

    They are a Route and a Configuration of the same name, and a Kubernetes Service for that name and for each tag.
    """
    ref = ObjectRef.of(service)
    names = [ref.name, *(f"{tag}-{ref.name}" for tag in tags(service))]
    made = {ref._replace(kind=kind): SERVICE_API_VERSION for kind in ("Route", "Configuration")}
    return made | {ObjectRef(*SERVICE, ref.namespace, name): "v1" for name in names}


SERVING_KINDS = {
    KNATIVE_SERVICE: Kind(
        pod=POD_SPEC,
        rolls=True,
        fields="spec",
        shape={"spec": Required(_SERVICE_SPEC)},
        defaults=_SERVICE_DEFAULTS,
        has_common_defaults=False,
        derived=derived_in_service,
        makes=_made_for,
        readiness=knative_readiness,
    ),
    DOMAIN_MAPPING: Kind(
        shape={"spec": Required({"ref": Required(_MAPPED), "tls": {"secretName": STRING}})}, readiness=knative_readiness
    ),
    DOMAIN_CLAIM: Kind(shape={"spec": Required({"namespace": Required(STRING)})}),
    _CERTIFICATE: Kind(readiness=knative_readiness, makes_secret=("spec", "secretName")),
}
