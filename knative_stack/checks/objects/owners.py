"""Two owners of one object undo each other's changes, and either may delete it."""

from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.changes.owners import Owner, other_owner, other_stack
from knative_stack.checks.findings import Facts, Finding, refuse, some
from knative_stack.checks.objects.removals import removals_line
from knative_stack.errors import count
from knative_stack.knative.serving.names import RECEIPT
from knative_stack.kube.objects import ObjectRef


def check_owners(facts: Facts) -> Iterator[Finding]:
    """Refuse to write or delete what another tool manages."""
    label, live = facts.stack.label, facts.live
    declared: dict[Owner, list[ObjectRef]] = {}
    for ref, wanted in facts.desired.objects.items():
        if ref in live.objects and (owner := other_owner(live.objects[ref], wanted, label)):
            declared.setdefault(owner, []).append(ref)
    if live.receipt and live.receipt.stack != label and live.receipt.objects:
        declared.setdefault(other_stack(live.receipt.stack), []).append(RECEIPT)
    for owner, refs in declared.items():
        yield refuse(
            f"{_owns(owner)} {count(len(refs), 'object')}: {some(refs, 3)}.\n"
            f"  To hand them over: {owner.hand_over}. docs/adopting.md has the steps."
        )
    for ref, change in facts.changes.objects.items():
        if change.action == Action.DELETE and (owner := other_owner(live.objects[ref], None, label)):
            yield refuse(
                f"{_owns(owner)} {ref} now, and this change would delete it.\n"
                f"  To leave it to them: {removals_line(facts, ref, 'keep')}"
            )


def _owns(owner: Owner) -> str:
    return f"{owner.name[0].upper()}{owner.name[1:]} owns"
