"""Who uses a Secret that changes."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding


def check_secrets(facts: Facts) -> Iterator[Finding]:
    yield from ()
