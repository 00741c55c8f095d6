"""Contour as the ingress: Knative's controller for it. The two Contours, external and internal, are the user's."""

from dataclasses import replace

from knative_stack.knative.model import Entrances, Ingress, Part, crds_named
from knative_stack.knative.serving.names import SERVING_NAMESPACE, config_map
from knative_stack.knative.serving.product import controller_settings
from knative_stack.knative.settings.documents import ANY_KEY, NAMESPACED_NAME, document, is_namespaced_name
from knative_stack.knative.settings.forms import DURATION, Form
from knative_stack.knative.settings.model import Consequence, Setting
from knative_stack.kube.objects import DEPLOYMENT, SERVICE, Obj, ObjectRef
from knative_stack.kube.paths import get

_CONTROLLER = ObjectRef(*DEPLOYMENT, SERVING_NAMESPACE, "net-contour-controller")
_SETTINGS = config_map("config-contour")
_DEFAULT_ENVOYS = {"ExternalIP": "contour-external/envoy", "ClusterLocal": "contour-internal/envoy"}


def _envoys(text: str) -> Obj:
    return {
        name: get(entry, ("service",)) for name, entry in (document(text, {ANY_KEY: {"service": str}}) or {}).items()
    }


_VISIBILITY = Form(
    "ExternalIP and ClusterLocal, each with a class, and a service as namespace/name",
    _envoys,
    lambda envoys: envoys.keys() == _DEFAULT_ENVOYS.keys() and all(map(is_namespaced_name, envoys.values())),
)
_TIMEOUT = Form(f"infinity, or {DURATION.expected}", lambda text: text if text == "infinity" else DURATION.read(text))
_CORS = Form(
    "a policy with the lists allowOrigin and allowMethods",
    lambda text: document(text, {"allowOrigin": [str], "allowMethods": [str]}),
    lambda policy: get(policy, ("allowOrigin",)) and get(policy, ("allowMethods",)),
)
_FORMS = {
    "cors-policy": _CORS,
    "default-tls-secret": NAMESPACED_NAME,
    "timeout-policy-idle": _TIMEOUT,
    "timeout-policy-response": _TIMEOUT,
    "visibility": _VISIBILITY,
}


def _configured(ingress: Ingress, data: Obj) -> Ingress:
    envoys = _VISIBILITY.read(data["visibility"]) if "visibility" in data else _DEFAULT_ENVOYS
    public, local = (ObjectRef(*SERVICE, *envoys[name].split("/")) for name in _DEFAULT_ENVOYS)
    return replace(ingress, needs=ingress.needs | {public: "v1", local: "v1"}, entrances=Entrances(public, local))


_PART = Part(
    name="net-contour",
    title="net-contour",
    repository="knative-extensions/net-contour",
    file="3-net-contour.yaml",
    landmark=_CONTROLLER,
    has_own_version=True,
    settings={_SETTINGS.name: tuple(Setting(key, form, if_wrong=Consequence.EXITS) for key, form in _FORMS.items())},
    startup_settings=controller_settings(_CONTROLLER),
)

CONTOUR = Ingress(
    name="contour",
    title="Contour",
    class_name="contour.ingress.networking.knative.dev",
    part=_PART,
    needs=crds_named("projectcontour.io", "httpproxies", "tlscertificatedelegations"),
    config_map=_SETTINGS,
    configure=_configured,
)
