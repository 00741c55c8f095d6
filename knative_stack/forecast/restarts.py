"""Which pods a change restarts."""

from collections.abc import Iterable

from knative_stack.knative.serving.names import config_map
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import Path, within

# Knative's controller writes these settings into the pods of every revision. By ConfigMap, how the keys start.
_IN_EVERY_POD = {
    "config-defaults": ("enable-service-links",),
    "config-deployment": ("queue-sidecar-", "queueSidecar", "runtime-class-name", "default-affinity-type"),
    "config-features": ("autodetect-http2", "multi-container-probing", "queueproxy."),
    "config-logging": ("zap-logger-config", "loglevel.queueproxy"),
    "config-network": ("system-internal-tls", "internal-encryption"),
    "config-observability": ("",),
    "config-tracing": ("",),
}
# A change to these does not wake the controller. It reaches a revision at its next reconciliation.
_UNWATCHED = ("config-features", "config-logging", "config-tracing")


def changes_template(paths: Iterable[Path]) -> bool:
    """Whether any of the paths is in a pod template, so that changing it replaces the pods."""
    return any(within(path, ("spec", "template")) for path in paths)


def restarts_every_revision(ref: ObjectRef, path: Path) -> bool:
    """Whether the field is a setting that Knative writes into the pods of every revision."""
    if ref != config_map(ref.name) or path[0] != "data" or path[-1] == "_example":
        return False
    return str(path[-1]).startswith(_IN_EVERY_POD.get(ref.name, ()))


def restarts_later(ref: ObjectRef) -> bool:
    """Whether a change of this ConfigMap reaches a revision only at its next reconciliation."""
    return ref.name in _UNWATCHED
