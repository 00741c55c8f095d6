"""What a change of Knative's settings means for Knative Services, whoever deployed them."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, note, some, warn
from knative_stack.errors import count
from knative_stack.forecast.restarts import filled_in
from knative_stack.knative.serving.names import KNATIVE_SERVICE, VISIBILITY_LABEL
from knative_stack.knative.serving.routing import domain_selectors
from knative_stack.knative.serving.service_defaults import keeps_its_revision
from knative_stack.kube.objects import ObjectRef, labels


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
        message += (
            "\n  Each restarts when Knative next reconciles its revision: within ten hours, or at another change."
        )
    yield warn(message)


def note_domain(facts: Facts) -> Iterator[Finding]:
    """Yield a note if Services are meant to be public, and Knative has no domain to publish them under."""
    public = [
        ref.key
        for ref, obj in facts.desired.objects.items()
        if ref.type == KNATIVE_SERVICE and VISIBILITY_LABEL not in labels(obj)
    ]
    domains = domain_selectors(facts.desired.objects)
    by_hand = any(ref.name == "config-domain" for ref in facts.changes.hand_edits)
    if public and not domains and not by_hand:
        yield note(
            f"With no domain, these Services are cluster-local: {some(public)}.\n"
            '  To publish them: knative-stack:configMaps: {config-domain: {apps.example.com: ""}}'
        )


def warn_of_new_defaults(facts: Facts) -> Iterator[Finding]:
    """Warn of the Services that get a new revision, become stuck, or restart because of changed defaults.

    Knative's controller applies the current defaults to every Service and revision that it reconciles, however old.
    """
    reached = facts.given_new_defaults
    named = [ref for ref in reached if _keeps_revision_name(facts, ref)]
    if stuck := [ref.key for ref in named if _gains_a_default(facts, ref)]:
        yield warn(
            f"The new defaults leave {some(stuck)} stuck, "
            "because they cannot be applied to an explicitly named revision.\n"
            "  Knative then applies no change to it, not even of its traffic. Give the revision a new name."
        )
    if unwritten := [ref.key for ref in reached if ref not in named and ref not in facts.changes.objects]:
        yield warn(
            f"The new defaults make a new revision of {some(unwritten)}.\n"
            "  That happens when Knative next reconciles each: within ten hours, or when anything about it changes."
        )
    if reached:
        yield warn(
            f"The new defaults can restart the pods of {some(ref.key for ref in reached)}.\n"
            "  Knative also gives them to each running revision that has no such value, within ten hours."
        )


def _keeps_revision_name(facts: Facts, ref: ObjectRef) -> bool:
    live = facts.live.services[ref]
    return keeps_its_revision(live, facts.desired.objects.get(ref, live))


def _gains_a_default(facts: Facts, ref: ObjectRef) -> bool:
    return any(value is not None for value in filled_in(facts.live.services[ref], facts.desired.objects).values())
