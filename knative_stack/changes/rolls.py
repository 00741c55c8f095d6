"""Which pods must be replaced to take up a changed value of a ConfigMap or a Secret.

The write that changes a key also gives it a new **token**, in an annotation of the same object. A workload's template
lists the tokens that its pods have taken up, so a new one rolls it. An `up` that is cut off between the two leaves the
roll to the next. A token is made from earlier tokens alone, so it tells nothing of a value.
"""

import contextlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import StackConfig
from knative_stack.desired import Desired
from knative_stack.desired.secrets import as_comparable
from knative_stack.kinds import kind_of
from knative_stack.kinds.references import DATA_FIELDS, uses_of
from knative_stack.knative.serving.names import KNATIVE_SERVICE, NETWORK, REVISION, REVISION_LABEL, SERVICE_LABEL
from knative_stack.knative.serving.service_defaults import keeps_its_revision
from knative_stack.knative.serving.traffic import named_revisions
from knative_stack.kube.bookkeeping import CHANGED_KEYS, TAKEN_UP, is_redeclared, own_template_annotations
from knative_stack.kube.objects import CONFIG_MAP, SECRET, Obj, ObjectRef, Objects, annotations, digest, labels
from knative_stack.kube.paths import POD_METADATA, Path, get
from knative_stack.transforms.tls import EXTERNAL_TLS

ON_TEMPLATE: Path = (*POD_METADATA, "annotations", TAKEN_UP)
ON_REVISION: Path = ("metadata", "annotations", TAKEN_UP)
_TOKEN_LENGTH = 8


class Reading(NamedTuple):
    """The keys of one ConfigMap or Secret that a workload takes in when a pod starts."""

    source: ObjectRef
    covers: Callable[[str], bool]
    # Whether a pod starts without the source.
    optional: bool = False


@dataclass
class Rolls:
    # For each declared object, the restart annotations that it is written with, by their paths.
    annotations: dict[ObjectRef, dict[Path, str]] = field(default_factory=dict)
    # For each routed revision that is restarted in place: the tokens that its pods have, and those that they get.
    revisions: dict[ObjectRef, tuple[str, str]] = field(default_factory=dict)
    # For each workload or revision that restarts, the keys that it takes up.
    reasons: dict[ObjectRef, list[str]] = field(default_factory=dict)
    # The ConfigMaps and Secrets with a changed key that something running has read.
    sources: set[ObjectRef] = field(default_factory=set)


def sources_that_differ(desired: Desired, live: Snapshot) -> Objects:
    """The declared ConfigMaps and Secrets that are missing, or that have other data."""
    return {
        ref: wanted
        for ref, wanted in desired.objects.items()
        if ref.type in (CONFIG_MAP, SECRET) and _data(as_comparable(live.objects.get(ref, {}), wanted)) != _data(wanted)
    }


def plan_rolls(
    desired: Desired, live: Snapshot, config: StackConfig, changed: Mapping[ObjectRef, Collection[str]]
) -> Rolls:
    """The rolls of a change that alters these keys of each source."""
    workloads = {ref: obj for ref, obj in desired.objects.items() if kind_of(ref).rolls}
    running = {ref: live.objects[ref] for ref in workloads if ref in live.objects} | _own_revisions(desired, live)
    sources = {ref: obj for ref, obj in desired.objects.items() if ref.type in (CONFIG_MAP, SECRET)}
    tokens = {ref: _tokens_on(live.objects.get(ref)) for ref in sources}
    renewed = _renew(desired, live, running, changed)
    rolls = Rolls(sources={ref for ref, keys in renewed.items() if keys})
    for ref in sources:
        tokens[ref] |= renewed.get(ref, {})
        if tokens[ref]:
            rolls.annotations[ref] = {
                ("metadata", "annotations", CHANGED_KEYS): json.dumps(tokens[ref], sort_keys=True)
            }
    redeclared = {ref: keys for ref, keys in renewed.items() if is_redeclared(live.objects.get(ref), sources[ref])}

    def new_restart_annotation(ref: ObjectRef, obj: Obj, among: Mapping[ObjectRef, Mapping[str, str]]) -> str | None:
        """Return a new restart annotation if the pods started before one of these changes, and None otherwise."""
        readings = list(_readings(desired, ref, obj))
        lacking = _tokens_read(readings, among).items()
        known = _tokens_of_pods(ref, running.get(ref), live).split(",")
        reasons = [
            f"{source}'s {key}" for (source, key), token in lacking if token not in known and _asks(config, source, key)
        ]
        if reasons and ref in running:
            rolls.reasons[ref] = reasons
        return ",".join(sorted(set(_tokens_read(readings, tokens).values()))) if reasons else None

    for ref, wanted in workloads.items():
        current = running.get(ref, {})
        annotations_by_path = own_template_annotations(current)
        # A named revision asks for a new name when the config changes. A value that is only put back restarts it.
        is_kept = ref.type == KNATIVE_SERVICE and keeps_its_revision(current, wanted)
        if annotation := new_restart_annotation(ref, wanted, redeclared if is_kept else tokens):
            annotations_by_path[ON_TEMPLATE] = annotation
        rolls.annotations[ref] = annotations_by_path
        for revision in named_revisions(wanted) if ref.type == KNATIVE_SERVICE else ():
            if revision in running and (annotation := new_restart_annotation(revision, running[revision], tokens)):
                rolls.revisions[revision] = _tokens_of_pods(revision, running[revision], live), annotation
    return rolls


def _renew(
    desired: Desired, live: Snapshot, running: Objects, changed: Mapping[ObjectRef, Collection[str]]
) -> dict[ObjectRef, dict[str, str]]:
    """A new token for each changed key that something running has read."""
    readers: dict[ObjectRef, list[tuple[Obj, Reading]]] = {}
    for ref, obj in running.items():
        for reading in _readings(desired, ref, obj):
            # No pod has started without a source that it needs.
            if reading.source in changed and (reading.source in live.objects or reading.optional):
                readers.setdefault(reading.source, []).append((obj, reading))
    renewed = {}
    for source, pairs in readers.items():
        earlier = [_tokens_on(live.objects.get(source)), sorted({_taken_up(obj) for obj, _ in pairs} - {""})]
        token = digest([source, earlier])[:_TOKEN_LENGTH]
        renewed[source] = {key: token for key in changed[source] if any(reading.covers(key) for _, reading in pairs)}
    return renewed


def _readings(desired: Desired, ref: ObjectRef, obj: Obj) -> Iterator[Reading]:
    """Knative watches most of its own settings, so of those only the ones that it reads at start count."""
    for use in uses_of(obj):
        if not (ref in desired.release.objects and use.reference.target in desired.release.objects):
            yield Reading(use.reference.target, use.covers, use.optional)
    for setting in desired.startup_settings if ref in desired.release.objects else ():
        if ref in setting.deployments:
            yield Reading(setting.config_map, setting.covers)


def _asks(config: StackConfig, source: ObjectRef, key: str) -> bool:
    """Whether the config wants a restart for this key. `tls.clusterIssuer` would do nothing without one."""
    turns_tls_on = bool(config.tls and config.tls.cluster_issuer) and (source, key) == (NETWORK, EXTERNAL_TLS[-1])
    return config.restart_on_change or turns_tls_on


def _tokens_read(
    readings: list[Reading], tokens: Mapping[ObjectRef, Mapping[str, str]]
) -> dict[tuple[ObjectRef, str], str]:
    return {
        (reading.source, key): token
        for reading in readings
        for key, token in sorted(tokens.get(reading.source, {}).items())
        if reading.covers(key)
    }


def _own_revisions(desired: Desired, live: Snapshot) -> Objects:
    """The revisions that the gate has seen of the declared Services."""
    return {
        ref: obj
        for ref, obj in live.others.items()
        if ref.type == REVISION
        and ObjectRef(*KNATIVE_SERVICE, ref.namespace, labels(obj).get(SERVICE_LABEL, "")) in desired.objects
    }


def _tokens_on(source: Obj | None) -> dict[str, str]:
    """What a live source's annotation says. A damaged one says nothing."""
    with contextlib.suppress(ValueError, TypeError):
        if source:
            return {
                key: str(token) for key, token in dict(json.loads(annotations(source).get(CHANGED_KEYS, "{}"))).items()
            }
    return {}


def _tokens_of_pods(ref: ObjectRef, running: Obj | None, live: Snapshot) -> str:
    """Return the tokens that all pods of a workload have. A Revision's own annotation may not have reached them."""
    if ref.type != REVISION or not running:
        return _taken_up(running)
    of_service = live.service_pods.get(f"{ref.namespace}/{labels(running).get(SERVICE_LABEL)}", [])
    tokens = [set(pod.taken_up.split(",")) for pod in of_service if pod.labels.get(REVISION_LABEL) == ref.name]
    # A revision that is scaled to zero starts its next pod with the current values.
    return ",".join(sorted(set.intersection(*tokens))) if tokens else _taken_up(running)


def _taken_up(running: Obj | None) -> str:
    return str(get(running, ON_TEMPLATE) or get(running, ON_REVISION) or "")


def _data(source: Obj) -> list[Obj]:
    return [source.get(name) or {} for name in DATA_FIELDS]
