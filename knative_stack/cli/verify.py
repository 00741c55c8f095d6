"""`knative-stack verify`."""

import sys
import time

import click

from knative_stack.cli.diff import review_stack
from knative_stack.cli.shared import say, stack_option
from knative_stack.errors import count


@click.command()
@stack_option
@click.option(
    "--wait", type=click.IntRange(0), default=0, metavar="SECONDS", help="Try again for this long until it passes."
)
def verify(name: str | None, wait: int) -> None:
    """Check that nothing differs, that everything is ready, and that what runs is what is declared."""
    from knative_stack.checks.health import health_problems
    from knative_stack.report import as_text

    deadline = time.monotonic() + wait
    while True:
        plan = review_stack(name)
        problems = list(health_problems(plan.facts))
        code = max(plan.report.exit_code, bool(problems))
        if code != 1 or time.monotonic() >= deadline:
            break
        time.sleep(1)
    say(as_text(plan.report))
    for problem in problems:
        say(f"  Not as declared: {problem}")
    verified = f"Verified: {count(len(plan.facts.desired.objects), 'object')} are as declared, and ready."
    say("Not verified." if code else verified)
    sys.exit(code)
