"""The order of one `up`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from knative_stack.changes import Action
from knative_stack.desired.stages import Stage
from knative_stack.forecast.facts import Facts
from knative_stack.kube.objects import ObjectRef
from knative_stack.steps import deletions
from knative_stack.steps.model import Step, Verb
from knative_stack.steps.writes import INVENTORY_NAMESPACE, Position, WriteOrder


def plan_steps(facts: Facts) -> list[Step]:
    """Return every step of the change, in order. Each object that the report lists has exactly one."""
    waves = [wave for wave in _waves(facts) if wave]
    return [replace(step, wave=number) for number, wave in enumerate(waves, 1) for step in wave]


def _waves(facts: Facts) -> Iterator[list[Step]]:
    in_the_way = deletions.in_the_way(facts)
    harmless = [ref for ref in deletions.harmless(facts) if ref not in in_the_way]
    others = [ref for ref in facts.deleted if ref not in in_the_way and ref not in harmless]
    orphaned = [ref for ref, change in facts.changes.objects.items() if change.action == Action.KEEP]

    # The inventory ConfigMap is written before any other step, and needs its namespace.
    if INVENTORY_NAMESPACE in facts.changes.objects and INVENTORY_NAMESPACE in facts.desired.objects:
        yield [Step(Verb.APPLY, INVENTORY_NAMESPACE)]
    yield [Step(Verb.DELETE, ref, reason=reason) for ref, reason in in_the_way.items()]
    yield from _writes(facts)
    yield [Step(Verb.HAND_OVER, ref) for ref in (*facts.moves.moving, *facts.moves.ending)]
    yield [Step(Verb.ORPHAN, ref) for ref in orphaned] + [Step(Verb.DELETE, ref) for ref in harmless]
    successors = deletions.possible_successors(facts, others)
    for group, crds in deletions.in_order(facts, others):
        yield [Step(Verb.DELETE, ref, needs_ready=successors, needs_finalized=crds) for ref in group]


def _writes(facts: Facts) -> Iterator[list[Step]]:
    """Yield the waves of the applies and the restarts."""
    order, changes = WriteOrder(facts), facts.changes
    written: list[ObjectRef] = [ref for ref in facts.desired.objects if ref in changes.objects]
    placed: list[tuple[Position, Step]] = [
        (order.position(ref), Step(Verb.APPLY, ref, needs_ready=order.needs_ready(ref), reason=order.reason(ref)))
        for ref in written
        if ref != INVENTORY_NAMESPACE
    ]
    # A revision is restarted once the new values are there, and before a Service can move traffic to it.
    sources = [position for position, step in placed if step.ref in changes.rolls.sources]
    stage, depth = max([(Stage.RESTARTS, 0), *sources])
    placed += [((stage, depth + 1), Step(Verb.RESTART, ref)) for ref in changes.rolls.revisions]
    for _, wave in groupby(sorted(placed, key=lambda pair: pair[0]), key=lambda pair: pair[0]):
        yield [step for _, step in wave]
