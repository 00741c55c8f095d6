"""After its last write, `up` reads the objects again and says what is not as reported."""

from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.changes.confirmation import surprises
from knative_stack.checks.state import impossible_deletion
from knative_stack.cluster.snapshot import api_versions, read_objects
from knative_stack.errors import StackError
from knative_stack.gate import Plan


def not_as_reported(plan: Plan) -> Iterator[str]:
    """A sentence for each difference between the cluster and what the report promised."""
    facts = plan.facts
    written = {ref: obj for ref, obj in facts.desired.objects.items() if ref in facts.changes.objects}
    try:
        plan.client.forget_kinds()
        after = read_objects(plan.client, api_versions(written))
    except StackError as error:
        yield f"The result could not be compared with the report. Run knative-stack verify. {error}"
        return
    for ref, change in facts.changes.objects.items():
        if change.action != Action.DELETE:
            yield from surprises(change, written[ref], facts.live.objects.get(ref), after.get(ref))
        # Pulumi deletes after the program has ended, and fails if it cannot. But it never tries what its state lacks.
        elif plan.state is not None and ref not in plan.state:
            yield impossible_deletion(ref, plan.context)
