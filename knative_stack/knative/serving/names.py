"""The names that Knative's releases fix."""

import re
from functools import cache

from knative_stack.kube.objects import CONFIG_MAP, DEPLOYMENT, Obj, ObjectRef
from knative_stack.kube.paths import get

SERVING_NAMESPACE = "knative-serving"
SERVICE_API_VERSION = "serving.knative.dev/v1"

VERSION_LABEL = "app.kubernetes.io/version"
SERVICE_LABEL = "serving.knative.dev/service"
REVISION_LABEL = "serving.knative.dev/revision"
VISIBILITY_LABEL = "networking.knative.dev/visibility"
MIN_SCALE = "autoscaling.knative.dev/min-scale"
MAX_SCALE = "autoscaling.knative.dev/max-scale"
MIN_VERSION_VARIABLE = "KUBERNETES_MIN_VERSION"
QUEUE_IMAGE_KEY = "queue-sidecar-image"
USER_CONTAINER = "user-container"

CONTROLLER = ObjectRef(*DEPLOYMENT, SERVING_NAMESPACE, "controller")
WEBHOOK = ObjectRef(*DEPLOYMENT, SERVING_NAMESPACE, "webhook")
QUEUE_IMAGE = ObjectRef("caching.internal.knative.dev", "Image", SERVING_NAMESPACE, "queue-proxy")


def config_map(name: str) -> ObjectRef:
    """One of the ConfigMaps in Serving's namespace."""
    return ObjectRef(*CONFIG_MAP, SERVING_NAMESPACE, name)


def version_of(obj: Obj | None) -> str | None:
    """The release that an object's label names, such as `v1.22.0`, or None if it names none."""
    version = get(obj, ("metadata", "labels", VERSION_LABEL))
    return f"v{version}" if re.fullmatch(r"\d+\.\d+\.\d+", str(version)) else None


def has_rules(configuration: Obj) -> bool:
    """Whether a running webhook has registered itself. Upstream's skeleton has rules too, but no certificate."""
    return all(hook.get("rules") and hook["clientConfig"].get("caBundle") for hook in configuration["webhooks"])


def example_settings(obj: Obj | None) -> dict[str, str]:
    """The keys that a ConfigMap's `_example` documents, each with the first word of its value."""
    return _example_settings(get(obj, ("data", "_example")) or "")


@cache
def _example_settings(example: str) -> dict[str, str]:
    return dict(re.findall(r"^([\w.-]+): *\"?([^\s\"]*)", example, re.MULTILINE))
