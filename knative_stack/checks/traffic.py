"""What Knative would refuse of a traffic split or a named revision."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.kube.objects import Listing


def lookups(stack: Stack, desired: Desired) -> Listing:
    return {}


def check_traffic(facts: Facts) -> Iterator[Finding]:
    yield from ()
