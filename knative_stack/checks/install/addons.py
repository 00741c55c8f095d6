"""Add-ons that are installed and undeclared, or needed and missing, and the Jobs that an `up` will run."""

from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.checks.findings import Facts, Finding, note, some, warn
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.desired.addons import asks_for, missing_addons
from knative_stack.knative.catalog import addons_key, how_to_add
from knative_stack.knative.model import Part, version_of
from knative_stack.kube.objects import Listing, ObjectRef


def lookups(stack: Stack, desired: Desired) -> Listing:
    """Return the look-up of one object of each undeclared add-on, which shows whether someone else has installed it."""
    return {part.landmark: part.landmark_api_version for part in missing_addons(desired) if not part.jobs}


def check_addons(facts: Facts) -> Iterator[Finding]:
    """Report add-ons that are outdated, missing or declared under manifests, and the Jobs that `up` will run."""
    for part in missing_addons(facts.desired):
        is_stacks_own = part.landmark in facts.live.objects
        if part.landmark in facts.live.others and not is_stacks_own:
            yield from _warn_if_left_behind(facts, part)
        elif part.landmark not in facts.live.forbidden or is_stacks_own:
            yield from _warn_of_services_without_autoscaler(facts, part)
    for release in facts.desired.release.by_product:
        for part in release.product.parts:
            yield from _point_out_copy_in_manifests(facts, part)
            if part.caveat and facts.changes.action(part.landmark) in (Action.CREATE, Action.ADOPT):
                yield note(part.caveat)
    for job in facts.desired.jobs:
        yield from _note_run(facts, job)


def _warn_if_left_behind(facts: Facts, part: Part) -> Iterator[Finding]:
    """Warn if an add-on that someone else installed has another version than the stack's Knative."""
    installed, target = version_of(facts.live.others[part.landmark]), _version_for(facts, part)
    if installed != target:
        yield warn(
            f"{part.landmark} is {part.title}, which this stack does not declare. It stays at "
            f"{installed or 'its unknown version'}, beside Knative {target}.\n"
            f"  To adopt it and keep it at the stack's version, add {part.addon} to {addons_key(part)}."
        )


def _warn_of_services_without_autoscaler(facts: Facts, part: Part) -> Iterator[Finding]:
    """Warn of undeclared Services that need the missing add-on. `knative-stack check` covers the declared ones."""
    users = [
        ref.key
        for ref, service in facts.live.services.items()
        if ref not in facts.live.objects and asks_for(service, part)
    ]
    if users:
        yield warn(
            f"These Knative Services ask for {part.title}, which will not be installed: {some(users)}.\n"
            f"  Their new revisions will not become Ready. {how_to_add(part)}"
        )


def _point_out_copy_in_manifests(facts: Facts, part: Part) -> Iterator[Finding]:
    if part.addon and part.landmark in facts.desired.causes:
        is_of_this_version = version_of(facts.desired.objects.get(part.landmark)) == _version_for(facts, part)
        finding = note if is_of_this_version else warn
        yield finding(
            f"{part.landmark} comes from manifests, so version, registry, workloads and kubernetesMinVersion do "
            f"not apply to it.\n  Put {part.addon} in {addons_key(part)}, in place of its file."
        )


def _version_for(facts: Facts, part: Part) -> str:
    return next(each.version for each in facts.desired.release.by_product if part in each.product.parts)


def _note_run(facts: Facts, job: ObjectRef) -> Iterator[Finding]:
    change = facts.changes.objects.get(job)
    if change and change.action == Action.CREATE:
        title = facts.desired.release.owners[job].title
        yield note(f"After the rollouts, `up` runs {title} as {job}, and waits until it has finished.")
