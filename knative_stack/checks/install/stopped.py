"""Deployments that someone scaled to zero. Their replicas are not declared, so `up` does not start them again."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, refuse, warn
from knative_stack.kube.objects import DEPLOYMENT, ObjectRef
from knative_stack.kube.paths import get
from knative_stack.kube.runtime import REPLICAS


def stopped_deployments(facts: Facts) -> Iterator[ObjectRef]:
    """The declared Deployments that are at zero replicas, and that the next `up` would leave there."""
    for ref, wanted in facts.desired.objects.items():
        if ref.type != DEPLOYMENT or get(facts.live.objects.get(ref), REPLICAS) != 0:
            continue
        declares_replicas = get(wanted, REPLICAS) is not None
        up_resets_replicas = any(field.path == REPLICAS for field in facts.changes.fields(ref))
        if not declares_replicas and not up_resets_replicas:
            yield ref


def check_stopped(facts: Facts) -> Iterator[Finding]:
    """Warn of each. A stopped webhook refuses any change, since the `up` would wait for it in vain."""
    webhooks = {webhook.deployment for webhook in facts.desired.webhooks}
    for ref in stopped_deployments(facts):
        message = (
            f"{ref} is scaled to zero, and neither `up` nor an HPA starts it again.\n"
            f"  To start it: {ref.kubectl('scale', facts.live.context)} --replicas=1"
        )
        yield refuse(message) if ref in webhooks and facts.changes.objects else warn(message)
