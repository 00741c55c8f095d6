"""Which pods a change of settings restarts, and which keep values that they read only at startup.

A cluster does not show which values a running pod has read. So when `up` changes such a setting without restarting the
pods, it annotates the ConfigMap with each pod's start time and the values that the pod started with. Any other pod is
assumed to have the live values, unless `managedFields` shows that someone else wrote one after it started.
"""

import contextlib
import json
from typing import Any, NamedTuple

from knative_stack.changes import Action
from knative_stack.changes.changeset import ChangeSet
from knative_stack.cluster.pods import pods_of
from knative_stack.forecast.planned import PlannedChange
from knative_stack.knative.model import StartupSetting
from knative_stack.knative.serving.names import config_map
from knative_stack.knative.serving.service_defaults import SERVICE_LINKS, service_defaults
from knative_stack.knative.settings.reading import Settings
from knative_stack.knative.settings.startup import Values, readers, values_at_start
from knative_stack.kube.objects import Obj, ObjectRef, Objects, annotations
from knative_stack.kube.ownership import ownership
from knative_stack.kube.paths import Path, get

# Knative's controller writes these settings into the pods of every revision. These are the keys' prefixes.
_IN_EVERY_POD = {
    "config-defaults": ("enable-service-links",),
    "config-deployment": ("queue-sidecar-", "queueSidecar", "runtime-class-name", "default-affinity-type"),
    "config-features": ("autodetect-http2", "multi-container-probing", "queueproxy."),
    "config-logging": ("zap-logger-config", "loglevel.queueproxy"),
    "config-network": ("system-internal-tls", "internal-encryption"),
    "config-observability": ("",),
    "config-tracing": ("",),
}
# A change to these does not trigger a reconciliation, so it reaches each revision only at the next one.
_UNWATCHED = ("config-features", "config-logging", "config-tracing")
_DEFAULTS = (config_map("config-defaults"), config_map("config-features"))
STARTED_WITH = "knative-stack/started-with"
# Stands for the value that a key had before somebody changed it by hand.
_UNKNOWN = "unknown"


def restarts_every_revision(ref: ObjectRef, path: Path) -> bool:
    """Return whether the field is a setting that Knative writes into the pods of every revision."""
    if ref != config_map(ref.name) or path[0] != "data" or path[-1] == "_example":
        return False
    return str(path[-1]).startswith(_IN_EVERY_POD.get(ref.name, ()))


class RestartingSettings(NamedTuple):
    """The changed keys that restart the pods of every Knative Service."""

    at_once: list[str]
    # The keys that take effect when Knative next reconciles each revision, which is within ten hours.
    later: list[str]


def restarting_settings(changes: ChangeSet) -> RestartingSettings:
    keys = RestartingSettings([], [])
    for ref, change in changes.objects.items():
        if change.action != Action.CREATE:
            group = keys.later if ref.name in _UNWATCHED else keys.at_once
            group += [str(field.path[-1]) for field in change.fields if restarts_every_revision(ref, field.path)]
    return keys


def reached_by_new_defaults(facts: PlannedChange) -> list[ObjectRef]:
    """Return the Services that are not deleted and that omit a field whose default this change alters."""
    if not any(map(facts.changes.alters, _DEFAULTS)):
        return []
    return [
        ref
        for ref, service in facts.live.services.items()
        if not facts.is_deleted(ref)
        and filled_in(service, facts.live.objects) != filled_in(service, facts.desired.objects)
    ]


def filled_in(service: Obj, objects: Objects) -> dict[Path, Any]:
    """Return the defaults that Knative adds to the Service at its next reconciliation, given these ConfigMaps."""
    defaults = service_defaults(service, objects)
    return {path: value for path, value in defaults.items() if get(service, path) is None and path != SERVICE_LINKS}


def outdated_deployments(facts: PlannedChange) -> dict[ObjectRef, list[str]]:
    """Return the Deployments whose pods have outdated startup settings after the change, each with those keys."""
    after, outdated = facts.config_maps_after, dict[ObjectRef, list[str]]()
    for (source, deployment), settings in readers(facts.desired.startup_settings).items():
        if source in after and (keys := _outdated_keys(facts, deployment, settings, after[source])):
            outdated.setdefault(deployment, []).extend(f"{source.name}'s {key}" for key in keys)
    return outdated


def started_with_annotation(facts: PlannedChange, ref: ObjectRef) -> dict[str, str]:
    """Return the STARTED_WITH annotation for a ConfigMap, or nothing if no running pod is left with older values."""
    settings = _settings_in(facts, ref)
    if not settings or ref not in facts.live.objects or ref not in facts.changes.objects:
        return {}
    new = values_at_start(settings, facts.config_maps_after[ref], facts.desired.release.version_for(ref))
    older = {}
    for setting in settings:
        for deployment in setting.deployments:
            for start in _start_times(facts, deployment):
                if (values := _started_with(facts, ref, start)) != new:
                    older[start] = values
    return {STARTED_WITH: json.dumps(older, sort_keys=True)} if older else {}


def _settings_in(facts: PlannedChange, source: ObjectRef) -> list[StartupSetting]:
    return [setting for setting in facts.desired.startup_settings if setting.config_map == source]


def _outdated_keys(
    facts: PlannedChange, deployment: ObjectRef, settings: list[StartupSetting], after: Obj
) -> list[str]:
    """Return the keys of these settings for which a pod of the Deployment has a different value from `after`."""
    source = settings[0].config_map
    new = values_at_start(settings, after, facts.desired.release.version_for(source))
    outdated = set()
    for start in _start_times(facts, deployment):
        old = _started_with(facts, source, start)
        outdated |= {key for key in old | new if old.get(key) != new.get(key)}
    return sorted(key for key in outdated if any(setting.covers(key) for setting in settings))


def _start_times(facts: PlannedChange, deployment: ObjectRef) -> set[str]:
    """Return when each running pod's first container started, as sortable timestamps."""
    if deployment not in facts.live.objects or deployment not in facts.desired.objects:
        return set()
    times = set()
    for pod in pods_of(facts.live.objects[deployment], facts.live.pods):
        statuses = get(pod.whole, ("status", "containerStatuses")) or []
        if started := [time for status in statuses if (time := get(status, ("state", "running", "startedAt")))]:
            times.add(min(started))
    return times


def _started_with(facts: PlannedChange, source: ObjectRef, start: str) -> Values:
    """Return the values that a process which started at this time read from the ConfigMap."""
    if not (live := facts.live.objects.get(source)):
        return {}
    if start in (started_with := _parse_started_with(live)):
        return started_with[start]
    version = facts.desired.release.version_for(source)
    given = Settings.at(source, live.get("data") or {}, version)
    values = values_at_start(_settings_in(facts, source), live, version)
    # `kubectl apply` rewrites the release's own keys at every upgrade, so the time of that write proves no change.
    shipped = get(facts.desired.release.objects.get(source), ("data",)) or {}
    for key in values.keys() - shipped.keys():
        if _written_by_others_at(live, given.spellings(key)[0]) > start:
            values[key] = _UNKNOWN
    return values


def _parse_started_with(live: Obj) -> dict[str, Values]:
    """Return the parsed STARTED_WITH annotation of the ConfigMap. A malformed annotation counts as empty."""
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        return {start: dict(values) for start, values in json.loads(annotations(live).get(STARTED_WITH, "{}")).items()}
    return {}


def _written_by_others_at(live: Obj, key: str) -> str:
    """Return the earliest last-write time among the key's managers, or an empty string if the stack is one of them."""
    owner = ownership(live, ("data", key))
    return "" if owner.ours else min((manager.time for manager in owner.managers), default="")
