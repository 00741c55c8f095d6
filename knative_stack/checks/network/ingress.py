"""Whether the ingress has what it needs, and what changing it or its gateway means for those outside the cluster."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, refuse, some, warn
from knative_stack.errors import found
from knative_stack.knative.serving.annotations import INGRESS_CLASS
from knative_stack.knative.serving.names import config_map
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.paths import get
from knative_stack.transforms.gateway import SERVICE_TYPE

_NETWORK, _CLASS = "config-network", "ingress-class"


def check_ingress(facts: Facts) -> Iterator[Finding]:
    """Refuse to change the class of a Knative that is there, if the config leaves the ingress to its default."""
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
        f"  If that is meant, say so: knative-stack:ingress: {ours.name}\n"
        f"  If not, do not run this stack on this cluster: it installs {ours.title}, and no other ingress."
    )


def check_needs(facts: Facts) -> Iterator[Finding]:
    """Refuse an ingress that needs what is neither on the cluster nor declared."""
    ingress = facts.desired.release.ingress
    if missing := [ref for ref in ingress.needs if not facts.will_exist(ref) and not facts.is_forbidden(ref)]:
        yield refuse(f"{ingress.title} needs {some(missing)}, which the cluster does not have. Install that first.")


def check_gateway(facts: Facts) -> Iterator[Finding]:
    """Warn of the addresses and node ports that the live Service has, and gives up with its type."""
    gateway = facts.desired.release.ingress.gateway
    if not gateway or not (live := facts.live.objects.get(gateway.service)):
        return
    old_type, new_type = get(live, SERVICE_TYPE), get(facts.desired.objects.get(gateway.service), SERVICE_TYPE)
    if old_type == new_type:
        return
    lost = []
    # A Service of the type LoadBalancer has no load balancer until one has given it an address.
    entries = get(live, ("status", "loadBalancer", "ingress")) or []
    if entries:
        addresses = [str(entry.get("ip") or entry.get("hostname")) for entry in entries]
        lost.append(f"its load balancer at {' and '.join(addresses)}")
    if new_type not in ("NodePort", "LoadBalancer"):
        lost += [f"node port {port['nodePort']}" for port in get(live, ("spec", "ports")) if "nodePort" in port]
    if lost:
        yield warn(
            f"{gateway.service} gives up {', '.join(lost)}. Going back to {old_type} may not bring the same again."
        )


def check_gateway_namespace(facts: Facts) -> Iterator[Finding]:
    """A Service in another namespace has other addresses, so the gateway moves only if the config says where to."""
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
