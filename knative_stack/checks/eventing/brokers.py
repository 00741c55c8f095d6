"""Whether a controller will exist for each Broker's class, and for each kind of channel that is used."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, refuse, some, warn
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.errors import found, nearest
from knative_stack.forecast.eventing import senders_after
from knative_stack.knative.catalog import how_to_add
from knative_stack.knative.eventing.links import broker_class, broker_config, channel_in, channel_of
from knative_stack.knative.eventing.names import BROKER, CHANNEL_BROKER_CLASS, CONTROLLER, IN_MEMORY_CHANNEL
from knative_stack.knative.eventing.product import CHANNEL_BROKER_ADDON, IN_MEMORY_CHANNEL_ADDON
from knative_stack.knative.model import Part
from knative_stack.kube.objects import CRD, Listing, Obj, ObjectRef, condition
from knative_stack.kube.paths import get

_EVERY_CRD = ObjectRef(*CRD, "", "")
_TYPO_LIKENESS = 0.85


def lookups(stack: Stack, desired: Desired) -> Listing:
    """Return the look-ups of the declared Brokers' ConfigMaps, and of all CRDs if another channel kind may be used."""
    if CONTROLLER not in desired.objects:
        return {}
    wanted: Listing = {}
    for ref, obj in desired.objects.items():
        config = broker_config(obj, desired.objects) if ref.type == BROKER else None
        if config and config not in desired.objects:
            wanted |= {config: "v1", _EVERY_CRD: "apiextensions.k8s.io/v1"}
        channel = channel_in(desired.objects.get(config, {})) if config else channel_of(obj, desired.objects)
        if channel and _type_of(channel) != IN_MEMORY_CHANNEL:
            wanted[_EVERY_CRD] = "apiextensions.k8s.io/v1"
    return wanted


def check_brokers(facts: Facts) -> Iterator[Finding]:
    """Refuse a declared object that no controller will reconcile, and the removal of a controller that is in use."""
    if CONTROLLER not in facts.desired.objects:
        return  # Whoever installed Eventing decides its classes and its defaults.
    users_by_lack: dict[str, list[ObjectRef]] = {}
    for ref, obj in senders_after(facts).items():
        for lack in _lacks(facts, ref, obj):
            users_by_lack.setdefault(lack, []).append(ref)
    for lack, users in users_by_lack.items():
        yield refuse(f"No event would pass through {some(users)}: {lack}")
    yield from _warn_of_unseen_classes(facts)


def _lacks(facts: Facts, ref: ObjectRef, obj: Obj) -> Iterator[str]:
    """Yield each thing that the object lacks, as the rest of a sentence, followed by the next step."""
    settings, is_declared = facts.config_maps_after, ref in facts.desired.objects
    channel = obj if ref.type == IN_MEMORY_CHANNEL else channel_of(_as_stored(facts, ref, obj), settings)
    if ref.type == BROKER:
        broker = _as_stored(facts, ref, obj)
        class_name = broker_class(broker, settings)
        if class_name != CHANNEL_BROKER_CLASS:
            if is_declared and nearest(str(class_name), [CHANNEL_BROKER_CLASS], _TYPO_LIKENESS):
                yield f'there is no class {found(class_name)}. Did you mean "{CHANNEL_BROKER_CLASS}"?'
            return
        yield from _lack_of_addon(facts, ref, CHANNEL_BROKER_ADDON, f"the class {class_name}")
        if not (config := broker_config(broker, settings)) or facts.is_forbidden(config):
            return
        holder = settings.get(config) or (None if facts.is_deleted(config) else facts.live.others.get(config))
        channel = channel_in(holder or {})
        if not channel and (is_declared or facts.is_deleted(config)):
            state = "has no channel-template-spec that specifies a channel" if holder else "will not exist"
            yield f"{config} {state}. Declare it with that key, or fix spec.config."
    if channel and _type_of(channel) == IN_MEMORY_CHANNEL:
        yield from _lack_of_addon(facts, ref, IN_MEMORY_CHANNEL_ADDON, "an InMemoryChannel")
    elif channel and is_declared and not _is_defined(facts, _type_of(channel)):
        yield f"the cluster has no {channel['kind']} in {channel['apiVersion']}. Install that channel, or use another."


def _as_stored(facts: Facts, ref: ObjectRef, obj: Obj) -> Obj:
    """Return the live object unless it is being replaced, because its class and channel are fixed at creation."""
    is_replaced = ref in facts.changes.objects and facts.changes.objects[ref].fixed
    return obj if is_replaced else facts.live.objects.get(ref, obj)


def _lack_of_addon(facts: Facts, user: ObjectRef, part: Part, what: str) -> Iterator[str]:
    is_our_concern = user in facts.desired.objects or facts.is_deleted(part.landmark)
    if is_our_concern and not facts.will_exist(part.landmark):
        yield f"{what} needs {part.title}, which will not be installed. {how_to_add(part)}"


def _type_of(channel: Obj) -> tuple[str, str]:
    return str(channel["apiVersion"]).rpartition("/")[0], channel["kind"]


def _is_defined(facts: Facts, kind: tuple[str, str]) -> bool:
    """Return whether a CRD will define the kind. If CRDs cannot be listed, assume that one does."""
    crds = facts.objects_after(CRD).values()
    defined = {(get(crd, ("spec", "group")), get(crd, ("spec", "names", "kind"))) for crd in crds}
    return kind in defined or facts.is_forbidden(_EVERY_CRD)


def _warn_of_unseen_classes(facts: Facts) -> Iterator[Finding]:
    """Warn of a Broker class that may have no controller. The only evidence of one is a Broker that has a status."""
    settings, live = facts.config_maps_after, facts.live.others | facts.live.objects
    served = {broker_class(obj, {}) for ref, obj in live.items() if ref.type == BROKER and condition(obj, "Ready")}
    for ref, obj in facts.desired.objects.items():
        class_name = broker_class(_as_stored(facts, ref, obj), settings) if ref.type == BROKER else CHANNEL_BROKER_CLASS
        if class_name not in served and not nearest(str(class_name), [CHANNEL_BROKER_CLASS], _TYPO_LIKENESS):
            yield warn(
                f"{ref} has the class {found(class_name)}, and no Broker of that class has ever been reconciled here. "
                "Unless its controller is installed, it never becomes ready and `up` fails."
            )
