"""Knative's controller applies today's defaults to every Service and revision that it looks at, however old."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, some, warn
from knative_stack.forecast.restarts import filled_in
from knative_stack.knative.serving.service_defaults import keeps_its_revision
from knative_stack.kube.objects import ObjectRef


def warn_of_new_defaults(facts: Facts) -> Iterator[Finding]:
    """Name the Services that the changed defaults give a new revision, leave stuck, or restart."""
    reached = facts.given_new_defaults
    named = [ref for ref in reached if _keeps_revision_name(facts, ref)]
    if stuck := [ref.key for ref in named if _gains_a_default(facts, ref)]:
        yield warn(
            f"The new defaults leave {some(stuck)} stuck, because a revision that has a name cannot take them.\n"
            "  Knative then applies no change to it, not even of its traffic. Give the revision a new name."
        )
    if unwritten := [ref.key for ref in reached if ref not in named and ref not in facts.changes.objects]:
        yield warn(
            f"The new defaults make a new revision of {some(unwritten)}.\n"
            "  That happens when Knative next looks at each: within ten hours, or when anything about it changes."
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
