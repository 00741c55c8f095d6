"""Where Pulumi's state and the report disagree. Only the program can read the state, so `diff` does not run this."""

import shlex
from collections.abc import Collection, Iterator
from typing import NamedTuple

from knative_stack.changes import Action
from knative_stack.checks.findings import Facts, Finding, refuse, warn
from knative_stack.kube.bookkeeping import INVENTORY, RECEIPT, RETAINED
from knative_stack.kube.objects import Listing, ObjectRef


class StateEntry(NamedTuple):
    urn: str
    api_version: str


# The stack's objects as Pulumi's state has them.
State = dict[ObjectRef, StateEntry]


def is_only_forgotten(ref: ObjectRef) -> bool:
    """Whether Pulumi's "delete" of this object costs nothing: it stays on the cluster, or is the gate's own note."""
    return ref.type in RETAINED or ref in (RECEIPT, INVENTORY)


def unlisted_in_state(facts: Facts, state: State) -> Listing:
    """The objects that Pulumi would delete if they exist, and that the report does not list."""
    return {
        ref: entry.api_version
        for ref, entry in state.items()
        if ref not in facts.desired.objects and ref not in facts.changes.objects and not is_only_forgotten(ref)
    }


def check_state(facts: Facts, state: State, unlisted: Collection[ObjectRef]) -> Iterator[Finding]:
    """A finding for each disagreement. `unlisted` are those of `unlisted_in_state` that exist on the cluster."""
    for ref in unlisted:
        yield refuse(unlisted_deletion(ref, state[ref].urn))
    for ref in sorted(facts.changes.lose_fields_on_any_write - state.keys()):
        yield refuse(unlisted_loss(ref))
    for ref, change in facts.changes.objects.items():
        if ref in state:
            continue
        if change.action == Action.REPLACE:
            yield refuse(
                f"{ref} must be replaced, and Pulumi's state does not have it.\n"
                "  First run `up` with the config that was last applied. Then make this change."
            )
        elif change.action == Action.DELETE:
            yield warn(impossible_deletion(ref, facts.live.context))


def unlisted_deletion(ref: ObjectRef, urn: str) -> str:
    return (
        f"Pulumi would delete {ref}, which its state has and the report does not list.\n"
        "  If that is meant: declare it again and run `up`, then take it out of the config. The report then lists it.\n"
        f"  If not, make Pulumi forget it: {forget_command(urn)}"
    )


def unlisted_loss(ref: ObjectRef) -> str:
    return (
        f"Pulumi would write {ref} to bring its state up to date, and so remove a hand edit, unlisted.\n"
        "  If that is meant: remove the edit with kubectl.\n"
        "  If not: declare it, as the warning about it says."
    )


def impossible_deletion(ref: ObjectRef, context: str) -> str:
    return (
        f"Pulumi cannot delete {ref}, since its state does not have it.\n"
        f"  To delete it: {ref.kubectl('delete', context)}"
    )


def forget_command(urn: str) -> str:
    """The command that makes Pulumi forget the object and its dependents. The next `up` takes those back unchanged."""
    return f"pulumi state delete --target-dependents --force --yes {shlex.quote(urn)}"
