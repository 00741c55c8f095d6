"""What a change to the gateway's Service means for those outside the cluster."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, warn
from knative_stack.knative.ingress.kourier import GATEWAY_SERVICE
from knative_stack.kube.paths import get
from knative_stack.transforms.gateway import SERVICE_TYPE


def check_gateway(facts: Facts) -> Iterator[Finding]:
    """Warn of the addresses and node ports that the live Service has, and gives up with its type."""
    live, wanted = facts.live.objects.get(GATEWAY_SERVICE), facts.desired.objects.get(GATEWAY_SERVICE)
    if not live:
        return
    old_type, new_type = get(live, SERVICE_TYPE), get(wanted, SERVICE_TYPE)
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
            f"{GATEWAY_SERVICE} gives up {', '.join(lost)}. Going back to {old_type} may not bring the same again."
        )
