"""The Gateway API as the ingress: Knative's controller for it, and a webhook. The Gateways are the user's."""

from dataclasses import replace

from knative_stack.knative.model import Entrances, Ingress, Part, Webhook, crds_named
from knative_stack.knative.serving.names import SERVING_NAMESPACE, config_map
from knative_stack.knative.serving.product import controller_settings
from knative_stack.knative.settings.documents import document, is_namespaced_name
from knative_stack.knative.settings.forms import Form
from knative_stack.knative.settings.model import Setting
from knative_stack.kube.objects import DEPLOYMENT, SECRET, SERVICE, WEBHOOK_KINDS, Obj, ObjectRef

_GROUP = "gateway.networking.k8s.io"
_CONTROLLER = ObjectRef(*DEPLOYMENT, SERVING_NAMESPACE, "net-gateway-api-controller")
_WEBHOOK = _CONTROLLER._replace(name="net-gateway-api-webhook")
_CONFIGURATION = ObjectRef(*WEBHOOK_KINDS[1], "", "config.webhook.gateway-api.networking.internal.knative.dev")
_SETTINGS = config_map("config-gateway")
_DEFAULTS = {
    "external-gateways": {"gateway": "istio-system/knative-gateway", "service": "istio-system/istio-ingressgateway"},
    "local-gateways": dict.fromkeys(("gateway", "service"), "istio-system/knative-local-gateway"),
}


def _is_gateway(entry: Obj | None) -> bool:
    if not entry or not entry.get("class"):
        return False
    return is_namespaced_name(entry.get("gateway")) and is_namespaced_name(entry.get("service") or entry["gateway"])


_GATEWAYS = Form(
    "a list of one entry, with a class, a gateway as namespace/name, and perhaps a service in that form",
    lambda text: document(text, [{"class": str, "gateway": str, "service": str}]) or [],
    lambda listed: len(listed) <= 1 and all(map(_is_gateway, listed)),
)


def _configured(ingress: Ingress, data: Obj) -> Ingress:
    entries = [next(iter(_GATEWAYS.read(data.get(key, ""))), default) for key, default in _DEFAULTS.items()]
    gateways = {ObjectRef(_GROUP, "Gateway", *each["gateway"].split("/")): f"{_GROUP}/v1" for each in entries}
    public, local = (
        ObjectRef(*SERVICE, *each["service"].split("/")) if each.get("service") else None for each in entries
    )
    services = {service: "v1" for service in (public, local) if service}
    entrances = Entrances(public, local) if public and local else None
    return replace(ingress, needs=ingress.needs | gateways | services, entrances=entrances)


_PART = Part(
    name="net-gateway-api",
    title="net-gateway-api",
    repository="knative-extensions/net-gateway-api",
    file="3-net-gateway-api.yaml",
    landmark=_CONTROLLER,
    has_own_version=True,
    webhooks=(Webhook(_CONFIGURATION, _WEBHOOK, ("",)),),
    runtime_fields={ObjectRef(*SECRET, SERVING_NAMESPACE, "net-gateway-api-webhook-certs"): (("data",),)},
    settings={_SETTINGS.name: tuple(Setting(key, _GATEWAYS) for key in _DEFAULTS)},
    startup_settings=controller_settings(_CONTROLLER, _WEBHOOK),
)

GATEWAY_API = Ingress(
    name="gatewayApi",
    title="the Gateway API",
    class_name="gateway-api.ingress.networking.knative.dev",
    part=_PART,
    needs=crds_named(_GROUP, "gateways", "httproutes", "referencegrants"),
    config_map=_SETTINGS,
    configure=_configured,
)
