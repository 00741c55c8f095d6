"""Where Pulumi's state and the report disagree. Only the program can read the state, so `diff` does not run this."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from knative_stack.changes import Action
from knative_stack.checks.findings import Facts, Finding, refuse
from knative_stack.checks.objects.removals import removals_line
from knative_stack.knative.serving.names import INVENTORY
from knative_stack.kube.bookkeeping import RETAINED
from knative_stack.kube.objects import Listing, ObjectRef


class StateEntry(NamedTuple):
    urn: str
    api_version: str
    # Whether Pulumi's "delete" only forgets it.
    is_retained: bool = False


@dataclass(frozen=True)
class State:
    """The stack as Pulumi's state has it."""

    objects: dict[ObjectRef, StateEntry] = field(default_factory=dict)
    # Those of the objects that are kept, and that exist.
    kept: list[ObjectRef] = field(default_factory=list)
    # By name, whether each of the components that once guarded against `destroy` is protected.
    guards: dict[str, bool] = field(default_factory=dict)


def undeclared_in_state(facts: Facts, objects: dict[ObjectRef, StateEntry]) -> Listing:
    """The objects that the state has and the config does not, other than those whose deletion is listed."""
    return {
        ref: entry.api_version
        for ref, entry in objects.items()
        if ref not in facts.desired.objects and ref != INVENTORY and not facts.is_deleted(ref)
    }


def is_kept(facts: Facts, ref: ObjectRef) -> bool:
    """Whether the object has left the config and stays, for good or while something needs it."""
    is_kept_by_uninstall = facts.changes.action(ref) == Action.KEEP and ref.type not in RETAINED
    return facts.changes.wish(facts.stack, ref) == "keep" or is_kept_by_uninstall or ref in facts.changes.held


def check_state(
    facts: Facts, objects: dict[ObjectRef, StateEntry], existing: Collection[ObjectRef]
) -> Iterator[Finding]:
    """Refuse each deletion that the report lacks. `existing` are those of `undeclared_in_state` that are live."""
    for ref in existing:
        if not objects[ref].is_retained and not is_kept(facts, ref):
            yield refuse(
                f"Pulumi would delete {ref}, which its state has and the report does not list.\n"
                "  To go on with it, declare it in the stack's config. To delete it, take it out again after an `up`.\n"
                f"  To leave it as it is, outside the stack: {removals_line(facts, ref, 'keep')}"
            )
