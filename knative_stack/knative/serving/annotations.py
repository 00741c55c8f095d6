"""The annotations by which one Service overrides a setting, in every spelling that Knative reads."""

from typing import Any, NamedTuple

from knative_stack.knative.serving import names
from knative_stack.knative.settings.forms import DURATION, INT32, NUMBER, QUANTITY, STRING, Form
from knative_stack.kube.objects import Obj

_SCALING = "autoscaling.knative.dev"
_SIDECAR = "queue.sidecar.serving.knative.dev"


class Annotation(NamedTuple):
    # The annotation's keys in order of precedence.
    spellings: tuple[str, ...]
    form: Form

    def key(self, metadata: Obj | None) -> str | None:
        """Return the spelling that takes effect in this metadata, or None if it has none."""
        given = (metadata or {}).get("annotations") or {}
        return next((key for key in self.spellings if key in given), None)

    def read(self, metadata: Obj | None) -> Any:
        """Return the value, or None if there is none that Knative can parse."""
        if not metadata or not (key := self.key(metadata)):
            return None
        try:
            return self.form.read(str(metadata["annotations"][key]))
        except ValueError:
            return None


INGRESS_CLASS = Annotation(("networking.knative.dev/ingress.class", "networking.knative.dev/ingress-class"), STRING)
ROLLOUT_DURATION = Annotation(("serving.knative.dev/rollout-duration", "serving.knative.dev/rolloutDuration"), DURATION)

MIN_SCALE = Annotation((names.MIN_SCALE, f"{_SCALING}/minScale"), INT32)
MAX_SCALE = Annotation((names.MAX_SCALE, f"{_SCALING}/maxScale"), INT32)
INITIAL_SCALE = Annotation((f"{_SCALING}/initial-scale", f"{_SCALING}/initialScale"), INT32)
AUTOSCALER_CLASS = Annotation((f"{_SCALING}/class",), STRING)
METRIC = Annotation((f"{_SCALING}/metric",), STRING)

SIDECAR_PERCENTAGE = Annotation((f"{_SIDECAR}/resource-percentage", f"{_SIDECAR}/resourcePercentage"), NUMBER)


def sidecar_resource(resource: str, bound: str) -> Annotation:
    """Return the annotation for the queue-proxy's `request` or `limit` of a resource."""
    return Annotation((f"{_SIDECAR}/{resource}-resource-{bound}",), QUANTITY)
