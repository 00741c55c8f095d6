"""Check that this is the right cluster, and that no other tool manages the objects.

Two tools that manage one object undo each other's changes, and either may delete it.
"""

from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.changes.owners import THE_OPERATOR, Owner, other_owner, other_stack
from knative_stack.checks.findings import Facts, Finding, Level, refuse, some
from knative_stack.checks.objects.operator import check_operator
from knative_stack.checks.objects.removals import removals_line
from knative_stack.errors import count
from knative_stack.knative.serving.names import RECEIPT
from knative_stack.kube.objects import ObjectRef


def check_cluster(facts: Facts) -> Iterator[Finding]:
    """Refuse a cluster whose UID is not the config's. A kubeconfig context is only a name, and may point anywhere."""
    expected, live = facts.stack.config.cluster.uid, facts.live
    if expected is None:
        yield Finding(
            level=Level.BLOCK,
            message=f'cluster.uid is not set, and `up` needs it. Context "{live.context}" reaches {live.uid}.\n'
            f"  If that is the right cluster, add under knative-stack:cluster:\n    uid: {live.uid}",
        )
    elif expected != live.uid:
        yield refuse(
            f'This is another cluster. cluster.uid is {expected}, and context "{live.context}" reaches {live.uid}.\n'
            "  Check the kubeconfig, and any tunnel. If the cluster was rebuilt, change cluster.uid."
        )


def check_owners(facts: Facts) -> Iterator[Finding]:
    """Refuse to write or delete what another tool manages."""
    label, live = facts.stack.label, facts.live
    declared: dict[Owner, list[ObjectRef]] = {}
    for ref, wanted in facts.desired.objects.items():
        if ref in live.objects and (owner := other_owner(live.objects[ref], wanted, label)):
            declared.setdefault(owner, []).append(ref)
    if live.receipt and live.receipt.stack != label and live.receipt.objects:
        declared.setdefault(other_stack(live.receipt.stack), []).append(RECEIPT)
    yield from check_operator(facts, declared.pop(THE_OPERATOR, []))
    for owner, refs in declared.items():
        yield refuse(
            f"{_owns(owner)} {count(len(refs), 'object')}: {some(refs, 3)}.\n"
            f"  To hand them over (docs/adopting.md has the steps): {owner.hand_over}"
        )
    for ref, change in facts.changes.objects.items():
        if change.action == Action.DELETE and (owner := other_owner(live.objects[ref], None, label)):
            yield refuse(
                f"{_owns(owner)} {ref} now, and this change would delete it.\n"
                f"  To leave it to them: {removals_line(facts, ref, 'keep')}"
            )


def _owns(owner: Owner) -> str:
    return f"{owner.name[0].upper()}{owner.name[1:]} owns"
