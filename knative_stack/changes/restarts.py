"""Which pods a change restarts."""

from collections.abc import Iterable

from knative_stack.kube.knative import SERVING_NAMESPACE
from knative_stack.kube.objects import CONFIG_MAP, ObjectRef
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
    return any(within(path, ("spec", "template")) for path in paths)


def restarts_every_revision(ref: ObjectRef, path: Path) -> bool:
    keys = _IN_EVERY_POD.get(ref.name, ()) if ref.type == CONFIG_MAP and ref.namespace == SERVING_NAMESPACE else ()
    return path[0] == "data" and path[-1] != "_example" and str(path[-1]).startswith(keys)


def restarts_later(ref: ObjectRef) -> bool:
    return ref.name in _UNWATCHED
