"""The ingresses. Each has a folder here, and nothing else names one."""

from collections.abc import Collection

from knative_stack.knative.ingress.contour import CONTOUR
from knative_stack.knative.ingress.gateway_api import GATEWAY_API
from knative_stack.knative.ingress.istio import ISTIO
from knative_stack.knative.ingress.kourier import KOURIER
from knative_stack.knative.model import Ingress

# One that needs no file. The config gives its class, and its Services if it has any.
BARE_CLASS = Ingress("class", "the ingress", "")
# The first is the default.
INGRESSES = [KOURIER, ISTIO, CONTOUR, GATEWAY_API, BARE_CLASS]


def ingress_among(options: Collection[str | None]) -> Ingress:
    """The ingress that one of these names stands for, or else the default."""
    return next((ingress for ingress in INGRESSES if ingress.name in options), INGRESSES[0])
