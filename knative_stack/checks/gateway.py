"""What a change to the gateway means for those outside the cluster."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, note, warn
from knative_stack.kube.knative import GATEWAY, GATEWAY_BOOTSTRAP, GATEWAY_SERVICE
from knative_stack.kube.paths import get
from knative_stack.transforms.gateway import SERVICE_TYPE


def check_gateway(facts: Facts) -> Iterator[Finding]:
    live, fields = facts.live.objects.get(GATEWAY_SERVICE), facts.changes.fields(GATEWAY_SERVICE)
    old, new = (get(service, SERVICE_TYPE) for service in (live, facts.desired.objects.get(GATEWAY_SERVICE)))
    if live and old != new:
        addresses = [e.get("ip") or e.get("hostname") for e in get(live, ("status", "loadBalancer", "ingress")) or []]
        lost = [f"its load balancer{''.join(f' at {a}' for a in addresses)}"] if old == "LoadBalancer" else []
        lost += [f"node port {field.live}" for field in fields if field.path[-1] == "nodePort" and not field.wanted]
        if lost:
            yield warn(
                f"{GATEWAY_SERVICE} gives up {', '.join(lost)}. Going back to {old} may not bring the same again."
            )
    rolls = GATEWAY in facts.changes.objects and facts.changes.objects[GATEWAY].restarts is not None
    bootstrap = any(field.path[0] == "data" for field in facts.changes.fields(GATEWAY_BOOTSTRAP))
    if bootstrap and GATEWAY in facts.live.objects and not rolls:
        yield note(f"Envoy reads {GATEWAY_BOOTSTRAP} only when it starts, and this change does not restart it.")
