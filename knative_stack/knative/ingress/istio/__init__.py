"""Istio as the ingress: Knative's controller for it, a webhook, and two Gateways. Istio itself is the user's."""

from dataclasses import replace

from knative_stack.knative.model import Entrances, Ingress, Part, Webhook, crds_named
from knative_stack.knative.serving.names import SERVING_NAMESPACE, config_map
from knative_stack.knative.serving.product import controller_settings
from knative_stack.knative.settings.documents import document, is_host_name
from knative_stack.knative.settings.forms import Form
from knative_stack.knative.settings.model import Setting
from knative_stack.kube.objects import DEPLOYMENT, SECRET, SERVICE, WEBHOOK_KINDS, Obj, ObjectRef, service_at

_CONTROLLER = ObjectRef(*DEPLOYMENT, SERVING_NAMESPACE, "net-istio-controller")
_WEBHOOK = _CONTROLLER._replace(name="net-istio-webhook")
_MUTATING, _VALIDATING = WEBHOOK_KINDS
_SETTINGS = config_map("config-istio")
_LOCAL_GATEWAY = ObjectRef(*SERVICE, "istio-system", "knative-local-gateway")


def _are_gateways(listed: list[Obj] | None) -> bool:
    is_whole = all(each and each.get("name") and each.get("namespace") and each.get("service") for each in listed or [])
    return is_whole and (not listed or sum("labelSelector" not in each for each in listed) == 1)


_GATEWAYS = Form(
    "a list of gateways, each with a name, a namespace and a service, and all but one with a labelSelector",
    lambda text: document(text, [{"name": str, "namespace": str, "service": str, "labelSelector": {}}]),
    _are_gateways,
)
_HOST = Form("the host of a Service, such as istio-ingressgateway.istio-system.svc.cluster.local", str, is_host_name)


def _service(data: Obj, prefix: str, key: str, default: ObjectRef) -> ObjectRef | None:
    """The Service of the gateway for every route, by either way to write it. None where the list is left empty."""
    hosts = [host for name, host in sorted(data.items()) if name.startswith(prefix)]
    listed = _GATEWAYS.read(data[key]) if key in data else None
    if listed is not None:
        hosts = [each["service"] for each in listed if "labelSelector" not in each]
    return service_at(hosts[0]) if hosts else default if listed is None else None


def _configured(ingress: Ingress, data: Obj) -> Ingress:
    public = _service(data, "gateway.", "external-gateways", _LOCAL_GATEWAY._replace(name="istio-ingressgateway"))
    local = _service(data, "local-gateway.", "local-gateways", _LOCAL_GATEWAY)
    services = {service: "v1" for service in (public, local) if service}
    entrances = Entrances(public, local) if public and local else None
    return replace(ingress, needs=ingress.needs | services, entrances=entrances)


_PART = Part(
    name="net-istio",
    title="net-istio",
    repository="knative-extensions/net-istio",
    file="3-net-istio.yaml",
    landmark=_CONTROLLER,
    has_own_version=True,
    webhooks=(
        Webhook(ObjectRef(*_MUTATING, "", "webhook.istio.networking.internal.knative.dev"), _WEBHOOK),
        Webhook(ObjectRef(*_VALIDATING, "", "config.webhook.istio.networking.internal.knative.dev"), _WEBHOOK, ("",)),
    ),
    runtime_fields={ObjectRef(*SECRET, SERVING_NAMESPACE, "net-istio-webhook-certs"): (("data",),)},
    settings={
        _SETTINGS.name: (
            Setting("external-gateways", _GATEWAYS),
            Setting("local-gateways", _GATEWAYS),
            Setting("gateway.*", _HOST),
            Setting("local-gateway.*", _HOST),
        )
    },
    startup_settings=controller_settings(_CONTROLLER, _WEBHOOK),
)

ISTIO = Ingress(
    name="istio",
    title="Istio",
    class_name="istio.ingress.networking.knative.dev",
    part=_PART,
    needs=crds_named("networking.istio.io", "destinationrules", "gateways", "virtualservices")
    | crds_named("security.istio.io", "peerauthentications"),
    config_map=_SETTINGS,
    configure=_configured,
)
