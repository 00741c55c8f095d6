"""Whether the ingress has its prerequisites, and how changing it or its gateway affects external clients."""

import contextlib
from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.errors import found
from knative_stack.forecast import moves
from knative_stack.knative.ingress import INGRESSES
from knative_stack.knative.serving.annotations import INGRESS_CLASS
from knative_stack.knative.serving.names import config_map
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import Obj, to_yaml
from knative_stack.kube.paths import get
from knative_stack.transforms.gateway import SERVICE_TYPE

_NETWORK, _CLASS = "config-network", "ingress-class"


def check_ingress(facts: Facts) -> Iterator[Finding]:
    """Refuse to change an existing install's ingress class unless the config chooses the ingress explicitly."""
    config, ref = facts.stack.config, config_map(_NETWORK)
    if ref not in facts.live.objects or ref not in facts.desired.objects:
        return
    live, wanted = Settings.of(facts.live.objects, _NETWORK), Settings.of(facts.desired.objects, _NETWORK)
    is_chosen = config.ingress or Settings(_NETWORK, config.config_maps.get(_NETWORK, {})).spellings(_CLASS)
    if is_chosen or live[_CLASS] == wanted[_CLASS]:
        return
    default = "" if live.spellings(_CLASS) else f", Knative's default while {ref.name} has no {_CLASS}"
    moved = [ref.key for ref, service in facts.live.services.items() if not INGRESS_CLASS.read(service["metadata"])]
    those = f"the routes of {some(moved)}" if moved else "every route that sets no class of its own"
    ours = facts.desired.release.ingress
    yield refuse(
        f"The cluster's ingress class is {found(live[_CLASS])}{default}. "
        f"This change would move {those} to {ours.title}, which has other addresses.\n"
        f"  If you intend that, set: knative-stack:ingress: {ours.name}\n"
        f"  To keep the current class: knative-stack:ingress: {_choice_of(live[_CLASS])}"
    )


def _choice_of(class_name: str) -> str:
    """Return the value of `ingress` that selects this class."""
    names = (each.name for each in INGRESSES if each.class_name == class_name)
    return next(names, to_yaml({"class": class_name}, inline=True).strip())


def check_needs(facts: Facts) -> Iterator[Finding]:
    """Refuse an ingress whose prerequisites are neither on the cluster nor declared."""
    ingress = facts.desired.release.ingress
    if unread := [ref for ref in ingress.needs if facts.is_forbidden(ref)]:
        yield note(f"Not checked, because you may not read them: {some(unread)}.")
    if missing := [ref for ref in ingress.needs if not facts.will_exist(ref) and ref not in unread]:
        place = f"configMaps.{ingress.config_map.name}" if ingress.config_map else "ingress"
        other_name = f" If it has another name, set that name under {place}." if missing[-1].namespace else ""
        yield refuse(
            f"The cluster lacks what Knative needs from {ingress.title}: {some(missing)}.\n"
            f"  The stack does not install the proxy or mesh. Install that first.{other_name}"
        )


def check_moves(facts: Facts) -> Iterator[Finding]:
    """Say how the routes that change ingress are reached, and refuse to delete an ingress that a route still uses."""
    moving, staying = facts.moves.moving, facts.moves.staying
    if unread := sorted(moves.LOOKUPS.keys() & facts.live.forbidden):
        yield refuse(f"You may not list each {some(ref.kind for ref in unread)}, so it is not known which routes move.")
    for old in facts.moves.replaced:
        if stranded := [ref.key for ref, own in (staying | moving).items() if own == old.class_name]:
            yield refuse(
                f"This change deletes {old.title}, and these objects set it as their own ingress class: "
                f"{some(stranded)}.\n"
                f"  Remove their annotation {INGRESS_CLASS.spellings[-1]}, or give it another class."
            )
    by_way: dict[tuple[str, str], list[str]] = {}
    for ref, new in moving.items():
        by_way.setdefault((INGRESS_CLASS.read(facts.live.others[ref]["metadata"]), new), []).append(ref.key)
    for (old_class, new_class), routes in by_way.items():
        yield warn(_describe_move(facts, old_class, new_class, routes))
    if staying:
        yield note(
            f"These objects keep their own ingress class: {some(f'{ref.key} ({own})' for ref, own in staying.items())}."
        )


def _describe_move(facts: Facts, old_class: str, new_class: str, routes: list[str]) -> str:
    lines = [f"These routes move to {new_class}: {some(routes)}. Their host names stay."]
    if old_class != new_class:
        lines.append(f"Until they are ready there, send requests to {_entrance(facts, old_class)}.")
    lines.append(
        f"From then on, send them to {_entrance(facts, new_class)}. "
        "Point your DNS records or your proxy at that address."
    )
    lines += [
        f"{old.title} is deleted once the routes are ready, and its addresses then stop working."
        for old in facts.moves.replaced
    ]
    return "\n  ".join(lines)


def _entrance(facts: Facts, class_name: str) -> str:
    """Return the Service through which a class's routes are reached from outside, with any known addresses."""
    ingress = next(
        (each for each in (facts.desired.release.ingress, *INGRESSES) if each.class_name == class_name), None
    )
    with contextlib.suppress(ValueError):
        if ingress and ingress is not facts.desired.release.ingress:
            ingress = ingress.configured_by(facts.live.objects)
    if not ingress or not ingress.entrances:
        return f"the address of {class_name}"
    ref = ingress.entrances.public
    if ingress.gateway and (namespace := ingress.gateway.namespace_among(facts.live.objects)):
        ref = ref._replace(namespace=namespace)
    service = facts.live.objects.get(ref) or facts.live.others.get(ref)
    addresses = [*_load_balancer(service), *(get(service, ("spec", "externalIPs")) or [])]
    addresses += [
        f"node port {port['nodePort']}" for port in get(service, ("spec", "ports")) or [] if "nodePort" in port
    ]
    where = ", ".join(addresses) or get(service, ("spec", "clusterIP"))
    return f"{ref} ({where})" if where else str(ref)


def _load_balancer(service: Obj | None) -> list[str]:
    """Return the addresses of the Service's load balancer. There are none until one has been provisioned."""
    entries = get(service, ("status", "loadBalancer", "ingress")) or []
    return [str(entry.get("ip") or entry.get("hostname")) for entry in entries]


def check_gateway(facts: Facts) -> Iterator[Finding]:
    """Warn of the addresses and node ports that the gateway's Service loses when its type changes."""
    gateway = facts.desired.release.ingress.gateway
    if not gateway or not (live := facts.live.objects.get(gateway.service)):
        return
    old_type, new_type = get(live, SERVICE_TYPE), get(facts.desired.objects.get(gateway.service), SERVICE_TYPE)
    if old_type == new_type:
        return
    lost = []
    if addresses := _load_balancer(live):
        lost.append(f"its load balancer at {' and '.join(addresses)}")
    if new_type not in ("NodePort", "LoadBalancer"):
        lost += [f"node port {port['nodePort']}" for port in get(live, ("spec", "ports")) if "nodePort" in port]
    if lost:
        yield warn(
            f"{gateway.service} releases {', '.join(lost)}. Going back to {old_type} may give it different ones."
        )


def check_gateway_namespace(facts: Facts) -> Iterator[Finding]:
    """Refuse to move the gateway to another namespace unless the config says so, since its addresses would change."""
    gateway = facts.desired.release.ingress.gateway
    if not gateway or (old := gateway.namespace_among(facts.live.objects)) in (None, gateway.service.namespace):
        return
    new = gateway.service.namespace
    move = f"This change moves the gateway from {old} to {new}, where it has other addresses and node ports."
    if facts.stack.config.gateway.namespace:
        yield warn(f"{move} Requests to the old ones will fail.")
    else:
        yield refuse(
            f"{move}\n  To leave it where it is: knative-stack:gateway: {{namespace: {old}}}\n"
            f"  To move it: knative-stack:gateway: {{namespace: {new}}}"
        )
