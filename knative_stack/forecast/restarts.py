"""Which pods of Knative Services a change of Knative's settings restarts."""

from typing import Any, NamedTuple

from knative_stack.changes import Action
from knative_stack.changes.changeset import ChangeSet
from knative_stack.forecast.outlook import Outlook
from knative_stack.knative.serving.names import config_map
from knative_stack.knative.serving.service_defaults import SERVICE_LINKS, service_defaults
from knative_stack.kube.objects import Obj, ObjectRef, Objects
from knative_stack.kube.paths import Path, get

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
_DEFAULTS = (config_map("config-defaults"), config_map("config-features"))


def restarts_every_revision(ref: ObjectRef, path: Path) -> bool:
    """Whether the field is a setting that Knative writes into the pods of every revision."""
    if ref != config_map(ref.name) or path[0] != "data" or path[-1] == "_example":
        return False
    return str(path[-1]).startswith(_IN_EVERY_POD.get(ref.name, ()))


class RestartingSettings(NamedTuple):
    """The changed keys that restart the pods of every Knative Service."""

    at_once: list[str]
    # Within ten hours, when Knative next looks at each revision.
    later: list[str]


def restarting_settings(changes: ChangeSet) -> RestartingSettings:
    keys = RestartingSettings([], [])
    for ref, change in changes.objects.items():
        if change.action != Action.CREATE:
            group = keys.later if ref.name in _UNWATCHED else keys.at_once
            group += [str(field.path[-1]) for field in change.fields if restarts_every_revision(ref, field.path)]
    return keys


def reached_by_new_defaults(facts: Outlook) -> list[ObjectRef]:
    """The live Services that stay, and lack a field whose default this change alters."""
    if not any(map(facts.changes.alters, _DEFAULTS)):
        return []
    return [
        ref
        for ref, service in facts.live.services.items()
        if not facts.is_deleted(ref)
        and filled_in(service, facts.live.objects) != filled_in(service, facts.desired.objects)
    ]


def filled_in(service: Obj, objects: Objects) -> dict[Path, Any]:
    """The defaults that Knative gives the Service when it next looks at it, by the ConfigMaps in `objects`."""
    defaults = service_defaults(service, objects)
    return {path: value for path, value in defaults.items() if get(service, path) is None and path != SERVICE_LINKS}
