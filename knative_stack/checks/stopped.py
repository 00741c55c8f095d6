"""Deployments that someone scaled to zero. Their replicas are not declared, so `up` does not start them again."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, refuse, warn
from knative_stack.kube.knative import WEBHOOK
from knative_stack.kube.objects import DEPLOYMENT, ObjectRef
from knative_stack.kube.paths import get
from knative_stack.kube.runtime import REPLICAS


def stopped_deployments(facts: Facts) -> Iterator[ObjectRef]:
    for ref, wanted in facts.desired.objects.items():
        at_zero = ref.type == DEPLOYMENT and get(facts.live.objects.get(ref), REPLICAS) == 0
        if at_zero and get(wanted, REPLICAS) is None and all(f.path != REPLICAS for f in facts.changes.fields(ref)):
            yield ref


def check_stopped(facts: Facts) -> Iterator[Finding]:
    """An `up` waits for the webhook, and would wait in vain."""
    for ref in stopped_deployments(facts):
        yield (refuse if ref == WEBHOOK and facts.changes.objects else warn)(
            f"{ref} is scaled to zero, and neither `up` nor an HPA starts it again.\n"
            f"  To start it: kubectl scale deployment {ref.name} -n {ref.namespace} --replicas=1"
        )
