"""The ingresses. Each has a folder here, and nothing else names one."""

from collections.abc import Collection

from knative_stack.knative.ingress.kourier import KOURIER
from knative_stack.knative.model import Ingress

# The first is the default.
INGRESSES = [KOURIER]


def ingress_among(options: Collection[str | None]) -> Ingress:
    """The ingress that one of these names stands for, or else the default."""
    return next((ingress for ingress in INGRESSES if ingress.name in options), INGRESSES[0])
