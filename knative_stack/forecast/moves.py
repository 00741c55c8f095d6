"""Which routes a change hands to another ingress."""

from dataclasses import dataclass, field

from knative_stack.cluster.snapshot import Snapshot
from knative_stack.desired import Desired
from knative_stack.forecast.planned import PlannedChange
from knative_stack.knative.ingress import INGRESSES
from knative_stack.knative.model import Ingress
from knative_stack.knative.serving.annotations import INGRESS_CLASS
from knative_stack.knative.serving.names import (
    DOMAIN_MAPPING,
    DOMAIN_MAPPING_API_VERSION,
    INGRESS,
    INGRESS_API_VERSION,
    KNATIVE_SERVICE,
    NETWORK,
    ROUTE,
    SERVICE_API_VERSION,
)
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import Listing, Obj, ObjectRef, controller_of
from knative_stack.kube.paths import get

LOOKUPS: Listing = {
    ObjectRef(*INGRESS, "", ""): INGRESS_API_VERSION,
    ObjectRef(*ROUTE, "", ""): SERVICE_API_VERSION,
    ObjectRef(*DOMAIN_MAPPING, "", ""): DOMAIN_MAPPING_API_VERSION,
}


@dataclass
class Moves:
    # The new class of each Knative Ingress object that is handed over. It has the name of its Service or domain.
    moving: dict[ObjectRef, str] = field(default_factory=dict)
    # The Ingress objects that do not move because they set their own class, each with that class.
    staying: dict[ObjectRef, str] = field(default_factory=dict)
    # The Ingress objects whose class changes while their app is being deleted.
    ending: list[ObjectRef] = field(default_factory=list)
    # The ingresses whose parts are deleted.
    replaced: list[Ingress] = field(default_factory=list)


def changes_the_ingress(desired: Desired, live: Snapshot) -> bool:
    """Return whether the live cluster or the receipt has a different ingress from the config.

    Both are checked, because an interrupted `up` may have changed the class without finishing the handover.
    """
    ingress = desired.release.ingress
    if NETWORK not in desired.objects or NETWORK not in live.objects:
        return False
    has_another_part = any(
        each.part is not ingress.part and each.part and each.part.landmark in live.objects for each in INGRESSES
    )
    last = get(live.receipt.config, ("ingress", "class")) if live.receipt else None
    classes = {Settings.of(live.objects, NETWORK.name)["ingress-class"], last or ingress.class_name}
    return has_another_part or classes != {ingress.class_name}


def lookups(desired: Desired, live: Snapshot) -> Listing:
    apps = (ref for ref in desired.objects if ref.type in (KNATIVE_SERVICE, DOMAIN_MAPPING) and ref in live.objects)
    changes_one = any(_own_class(desired.objects[ref]) != _own_class(live.objects[ref]) for ref in apps)
    return LOOKUPS if changes_one or live.stored.handovers or changes_the_ingress(desired, live) else {}


def moves_of(facts: PlannedChange) -> Moves:
    moves, default = Moves(), facts.desired.release.ingress.class_name
    is_switch = changes_the_ingress(facts.desired, facts.live)
    moves.replaced = [each for each in INGRESSES if each.part and facts.is_deleted(each.part.landmark)]
    for ref, obj in facts.live.others.items():
        owner = controller_of(obj) if ref.type == INGRESS else None
        app = owner and _app_of(facts, owner)
        if not app:
            continue
        own = _own_class_after(facts, app)
        may_be_half_moved = ref in facts.live.stored.handovers or (is_switch and own in (None, default))
        if facts.is_deleted(app):
            moves.ending += [ref] if is_switch and not own else []
        elif (own or default) != _own_class(obj) or may_be_half_moved:
            moves.moving[ref] = own or default
        elif own and is_switch:
            moves.staying[ref] = own
    return moves


def _app_of(facts: PlannedChange, owner: ObjectRef) -> ObjectRef | None:
    """Return the Knative Service, standalone Route or DomainMapping behind the `owner` of an Ingress object.

    Return None for any other owner, since an ingress controller may also create Ingress objects for itself.
    """
    if owner.type not in (ROUTE, DOMAIN_MAPPING) or owner not in facts.live.others:
        return None
    service = controller_of(facts.live.others[owner])
    return service if service and service.type == KNATIVE_SERVICE else owner


def _own_class_after(facts: PlannedChange, app: ObjectRef) -> str | None:
    live = facts.live.services.get(app) or facts.live.others.get(app)
    names_the_class = [each for each in facts.changes.fields(app) if each.path[-1] in INGRESS_CLASS.spellings]
    return _own_class(facts.desired.objects[app] if names_the_class else live)


def _own_class(obj: Obj | None) -> str | None:
    return INGRESS_CLASS.read(get(obj, ("metadata",))) or None
