"""Settings that a Deployment reads only when it starts."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding


def check_restarts(facts: Facts) -> Iterator[Finding]:
    yield from ()
