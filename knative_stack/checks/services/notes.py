"""What a change means for Knative Services, whoever deployed them."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, note, some, warn
from knative_stack.errors import count
from knative_stack.knative.serving.names import KNATIVE_SERVICE, VISIBILITY_LABEL
from knative_stack.knative.serving.routing import domain_selectors
from knative_stack.kube.objects import labels


def note_restarts(facts: Facts) -> Iterator[Finding]:
    """Yield a warning if a changed setting is one that Knative writes into the pods of every Service."""
    now, later = facts.restarting
    if not (now or later) or not facts.live.services:
        return
    running = facts.live.service_pods
    pods = count(sum(len(pods) for pods in running.values()), "running pod")
    if running:
        pods += f", of {some(running)}"
    message = f"Changing {some(now + later)} restarts the pods of every Knative Service: {pods}."
    if not now:
        message += "\n  Each restarts when Knative next looks at its revision: within ten hours, or at another change."
    yield warn(message)


def note_domain(facts: Facts) -> Iterator[Finding]:
    """Yield a note if Services are meant to be public, and Knative has no domain to publish them under."""
    public = [
        ref.key
        for ref, obj in facts.desired.objects.items()
        if ref.type == KNATIVE_SERVICE and VISIBILITY_LABEL not in labels(obj)
    ]
    domains = domain_selectors(facts.desired.objects)
    by_hand = any(ref.name == "config-domain" for ref, _, _ in facts.changes.undeclared)
    if public and not domains and not by_hand:
        yield note(
            f"With no domain, these Services are cluster-local: {some(public)}.\n"
            '  To publish them: knative-stack:configMaps: {config-domain: {apps.example.com: ""}}'
        )
