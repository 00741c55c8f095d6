"""Knative Services that a limit in the settings leaves beyond repair."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding


def check_limits(facts: Facts) -> Iterator[Finding]:
    yield from ()
