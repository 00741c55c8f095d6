"""Kourier, the ingress: a controller, and the Envoy gateway that it configures."""

from collections.abc import Mapping

from knative_stack.knative.part import Part, StartupSetting
from knative_stack.knative.serving.names import SERVING_NAMESPACE, config_map
from knative_stack.knative.serving.product import controller_settings
from knative_stack.kube.objects import CONFIG_MAP, DEPLOYMENT, SERVICE, Obj, ObjectRef
from knative_stack.kube.paths import Path, container, get

INGRESS_CLASS = "kourier.ingress.networking.knative.dev"
INGRESS_CONTROLLER = ObjectRef(*DEPLOYMENT, SERVING_NAMESPACE, "net-kourier-controller")
INGRESS_SETTINGS = config_map("config-kourier")

GATEWAY_NAMESPACE = "kourier-system"
GATEWAY = ObjectRef(*DEPLOYMENT, GATEWAY_NAMESPACE, "3scale-kourier-gateway")
GATEWAY_CONTAINER = "kourier-gateway"
GATEWAY_IMAGE: Path = (*container(GATEWAY_CONTAINER), "image")
GATEWAY_BOOTSTRAP = ObjectRef(*CONFIG_MAP, GATEWAY_NAMESPACE, "kourier-bootstrap")
# The Services in front of the gateway: one for public hosts, and one for cluster-local hosts.
GATEWAY_SERVICE = ObjectRef(*SERVICE, GATEWAY_NAMESPACE, "kourier")
INTERNAL_GATEWAY_SERVICE = ObjectRef(*SERVICE, GATEWAY_NAMESPACE, "kourier-internal")


def _exports(objects: Mapping[ObjectRef, Obj]) -> Obj:
    gateway = {
        "namespace": GATEWAY_SERVICE.namespace,
        "service": GATEWAY_SERVICE.name,
        "type": get(objects.get(GATEWAY_SERVICE), ("spec", "type")),
    }
    return {"ingressClass": INGRESS_CLASS, "gateway": gateway}


KOURIER = Part(
    name="kourier",
    title="Kourier",
    repository="knative-extensions/net-kourier",
    file="3-kourier.yaml",
    landmark=GATEWAY,
    has_own_version=True,
    namespaces=(SERVING_NAMESPACE, GATEWAY_NAMESPACE),
    startup_settings=(
        StartupSetting(GATEWAY_BOOTSTRAP, ("*",), (GATEWAY,)),
        *controller_settings(INGRESS_CONTROLLER),
    ),
    ingress_class=INGRESS_CLASS,
    exports=_exports,
)
