"""What a change means for events, in sentences of the impact."""

from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.changes.summary import Notice
from knative_stack.desired import Desired
from knative_stack.errors import some
from knative_stack.forecast.general_impact import FEW, Effect
from knative_stack.forecast.planned import PlannedChange
from knative_stack.knative.eventing.kinds import EVENTING_KINDS, SENDERS
from knative_stack.knative.eventing.names import (
    BROKER,
    CHANNEL,
    CONTROLLER,
    DISPATCHER,
    IN_MEMORY_CHANNEL,
    PING_ADAPTER,
    SINK_BINDING,
    config_map,
)
from knative_stack.knative.eventing.product import EVENT_CARRIERS
from knative_stack.knative.model import version_of
from knative_stack.kube.objects import Obj, ObjectRef, Objects
from knative_stack.kube.paths import get, within

_STORE_EVENTS = (BROKER, CHANNEL, IN_MEMORY_CHANNEL)
# The controller copies these settings to the ping adapter when it next reconciles a PingSource. These are key prefixes.
_IN_THE_ADAPTER = {
    config_map("config-logging"): ("zap-logger-config", "loglevel.pingsource", "klog-verbosity"),
    config_map("config-observability"): ("metrics-", "runtime-", "sink-", "tracing-"),
}


def has_events(desired: Desired) -> bool:
    """Return whether the stack installs Eventing, or declares objects for an Eventing that someone else installed."""
    return CONTROLLER in desired.objects or any(ref.type in SENDERS for ref in desired.objects)


def senders_after(facts: PlannedChange) -> Objects:
    """Return the objects that will send events, whoever deployed them, except those that a controller owns."""
    known = facts.live.others | facts.desired.objects
    return {
        ref: obj for ref, obj in known.items() if ref.type in SENDERS and not (facts.is_deleted(ref) or _is_made(obj))
    }


def _is_made(obj: Obj) -> bool:
    return any(owner.get("controller") for owner in get(obj, ("metadata", "ownerReferences")) or ())


def is_about_events(ref: ObjectRef) -> bool:
    """Return whether the object is of an Eventing kind, whose changes `effects_on_events` describes."""
    return ref.type in EVENTING_KINDS


def is_covered_by_eventing(facts: PlannedChange, ref: ObjectRef) -> bool:
    """Return whether `effects_on_events` already describes this object's deletion or restart."""
    if facts.is_deleted(ref) and not is_about_events(ref):
        return ref in facts.changes.withdrawn and facts.is_deleted(CONTROLLER)
    return is_about_events(ref) or ref in EVENT_CARRIERS


def effects_on_events(facts: PlannedChange) -> Iterator[Effect]:
    """Yield the effects of changes to Eventing's version, of restarts of its data plane, and of changed objects."""
    yield from _release(facts)
    yield from _restarts(facts)
    sentences: dict[Effect, list[ObjectRef]] = {}
    for ref in filter(is_about_events, facts.changes.objects):
        if effect := _effect(facts, ref):
            sentences.setdefault(effect, []).append(ref)
    for (notice, sentence), refs in sentences.items():
        yield Effect(notice, sentence.format(some((f"the {ref.kind} {ref.key}" for ref in refs), FEW)))


def _release(facts: PlannedChange) -> Iterator[Effect]:
    before, after = (version_of(side.objects.get(CONTROLLER)) for side in (facts.live, facts.desired))
    if facts.is_deleted(CONTROLLER):
        yield Effect(Notice.POSSIBLE, "Removes Knative Eventing, which delivers events.")
    elif facts.changes.action(CONTROLLER) == Action.CREATE:
        yield Effect(Notice.UNLIKELY, f"Installs Knative Eventing {after}, which delivers events.")
    elif before and after and before != after:
        yield Effect(Notice.UNLIKELY, f"Moves Knative Eventing, which delivers events, from {before} to {after}.")


def _effect(facts: PlannedChange, ref: ObjectRef) -> Effect | None:
    """Return the effect of the object's change, with {} for the object in its sentence, or None if it has none."""
    action = facts.changes.action(ref)
    is_changed = any(within(field.path, ("spec",)) for field in facts.changes.fields(ref))
    loss = " The events stored there are lost." if ref.type in _STORE_EVENTS else ""
    if action == Action.DELETE:
        return Effect(Notice.POSSIBLE, f"Deletes {{}}, through which no more events will flow.{loss}")
    if action == Action.REPLACE:
        return Effect(Notice.POSSIBLE, f"Deletes and re-creates {{}}. Events sent in between are not delivered.{loss}")
    if ref.type == SINK_BINDING and is_changed and facts.live.receipt:
        return Effect(Notice.POSSIBLE, "Tells programs where to send their events, which restarts them: {}.")
    if action == Action.CREATE:
        return Effect(Notice.UNLIKELY, "Adds a path for events: {}.")
    return (
        Effect(Notice.POSSIBLE, "Changes which events are delivered, or where they are sent: {}.")
        if is_changed
        else None
    )


def _restarts(facts: PlannedChange) -> Iterator[Effect]:
    changes = facts.changes.objects
    restarted = [ref for ref in EVENT_CARRIERS if ref in changes and changes[ref].restarts]
    has_new_settings = any(
        str(field.path[-1]).startswith(keys)
        for ref, keys in _IN_THE_ADAPTER.items()
        for field in facts.changes.fields(ref)
    )
    if has_new_settings and get(facts.live.objects.get(PING_ADAPTER), ("spec", "replicas")):
        restarted = list(dict.fromkeys([*restarted, PING_ADAPTER]))
    if not restarted:
        return
    live = facts.live.others | facts.live.objects
    sentence = f"Restarts the part of Knative that events pass through ({some(ref.name for ref in restarted)})."
    if not any(ref.type in SENDERS for ref in live):
        yield Effect(Notice.UNLIKELY, f"{sentence} Nothing sends events yet.")
        return
    yield Effect(Notice.POSSIBLE, f"{sentence} Events may be late or come twice, and a ping may be missed.")
    if DISPATCHER in restarted and any(ref.type == IN_MEMORY_CHANNEL for ref in live):
        yield Effect(
            Notice.POSSIBLE, "The in-memory channel loses its undelivered events, such as those it is retrying."
        )
