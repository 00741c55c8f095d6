"""Read back what was written, before the deletions and the receipt."""

from knative_stack.changes.confirmation import stored_forms, surprises
from knative_stack.cluster.snapshot import api_versions, read_objects
from knative_stack.errors import StackError
from knative_stack.gate import Plan
from knative_stack.kube.status import removes_itself


def confirm(plan: Plan) -> dict[str, list[str]]:
    """Read back what was written, and raise unless it is as reported. Return the receipt's `stored_forms`."""
    facts = plan.facts
    written = {ref: obj for ref, obj in facts.desired.objects.items() if ref in facts.changes.objects}
    plan.client.forget_kinds()
    after = read_objects(plan.client, api_versions(written))
    problems: list[str] = []
    for ref, wanted in written.items():
        if ref in after or not removes_itself(wanted):
            problems += surprises(facts.changes, wanted, facts.live.objects.get(ref), after.get(ref))
    if problems:
        raise StackError("\n".join(f"Not as reported: {sentence}" for sentence in problems))
    forms = {
        facts.changes.target(ref): stored_forms(facts.changes.as_written(written[ref], obj), obj)
        for ref, obj in after.items()
    }
    return {name: fingerprints for name, fingerprints in (plan.receipt.stored_forms | forms).items() if fingerprints}
