"""`knative-stack releases outdated`."""

import sys
from collections.abc import Iterator

import click

from knative_stack.cli.shared import Failure, for_every_stack, open_stack, open_store, say
from knative_stack.errors import StackError
from knative_stack.knative.catalog import PRODUCTS, named_release
from knative_stack.releases.lock import Lock
from knative_stack.releases.outdated import Newer, newer_than, published_versions


@click.command()
@click.option("--offline", is_flag=True, help="Look only in the lock, and not on GitHub or the mirror.")
def outdated(offline: bool) -> None:
    """For each stack, list the newer releases and the steps to them. It exits with 1 if there are any.

    It looks in the lock, and on GitHub or KNATIVE_STACK_MIRROR. GITHUB_TOKEN raises GitHub's rate limit.
    """
    stacks = for_every_stack(None, open_stack)
    errors = [stack.shown("not read") for stack in stacks if isinstance(stack, Failure)]
    configs = {stack.name: stack.config for stack in stacks if not isinstance(stack, Failure)}
    is_outdated = False
    for product in PRODUCTS:
        lock = open_store().of(product).lock
        versions = {name: config.versions[product] for name, config in configs.items() if product in config.versions}
        known = set(lock.versions)
        if versions and not offline:
            try:
                known |= published_versions(versions.values(), product)
            except StackError as error:
                errors.append(f"{error}\n  The list above is from the lock alone.")
        for name, version in versions.items():
            newer = newer_than(version, known)
            is_outdated |= bool(newer.patch or newer.steps)
            say("\n".join(_lines(name, version, newer, lock)))
    if errors:
        raise StackError("\n".join(errors))
    sys.exit(1 if is_outdated else 0)


def _lines(name: str, version: str, newer: Newer, lock: Lock) -> Iterator[str]:
    if not newer.patch and not newer.steps:
        yield f"{name} · {named_release(lock.product, version)} · no newer release was found"
        return
    yield f"{name} · {named_release(lock.product, version)}"
    if newer.patch:
        yield f"  Newer patch: {newer.patch}"
    if newer.steps:
        yield f"  Next minor:  {newer.steps[0]}"
    if len(newer.steps) > 1:
        yield f"  To the newest, with an `up` for each: {' → '.join([version, *newer.steps])}"
    for each in filter(None, [newer.patch, *newer.steps]):
        if each.endswith(".x"):
            yield f"  No release of {each} was found, and it cannot be skipped."
        elif each not in lock.versions:
            yield f"  Not locked yet: {lock.command('lock', each)}"
