"""Claims that can never be bound."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, warn
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.desired import Desired
from knative_stack.kube.objects import CLAIM, STATEFUL_SET, VOLUME, Listing, Obj, ObjectRef
from knative_stack.kube.paths import get
from knative_stack.kube.storage import STORAGE_CLASS, SUPPLY, is_bound, why_never_bound


def lookups(desired: Desired, live: Snapshot) -> Listing:
    return SUPPLY if any(_claims_to_bind(desired, live)) else {}


def check_claims(facts: Facts) -> Iterator[Finding]:
    """It is a warning, since a controller that this change installs may make the class."""
    claims = list(_claims_to_bind(facts.desired, facts.live))
    if not claims or SUPPLY.keys() & facts.live.forbidden:
        return
    supply = facts.objects_after(STORAGE_CLASS) | facts.objects_after(VOLUME)
    for ref, claim in claims:
        if reason := why_never_bound(claim, supply):
            yield warn(f"{ref} can never become ready, and `up` will fail at it: {reason}. Mend storageClassName.")


def _claims_to_bind(desired: Desired, live: Snapshot) -> Iterator[tuple[ObjectRef, Obj]]:
    """Each declared claim that has no volume, and those that a new StatefulSet will make, after the declared object."""
    for ref, obj in desired.objects.items():
        if ref.type == CLAIM and not is_bound(live.objects.get(ref, {})):
            yield ref, obj
        elif ref.type == STATEFUL_SET and ref not in live.objects and get(obj, ("spec", "replicas")) != 0:
            yield from ((ref, claim) for claim in get(obj, ("spec", "volumeClaimTemplates")) or [])
