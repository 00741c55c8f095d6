"""Knative lets a feature flag that is in use be turned off, and then refuses every edit of those Services."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, refuse, some
from knative_stack.kube.knative import config_map
from knative_stack.kube.objects import KNATIVE_SERVICE, ObjectRef
from knative_stack.transforms.features import FEATURES, flags_used, is_on


def users_losing_flags(facts: Facts) -> dict[str, list[ObjectRef]]:
    """For each flag that this change turns off, the live Services that use it and are not deleted."""
    live, desired = facts.live.objects, facts.desired.objects
    # A flag that was set by hand, and that this change leaves alone, is not in the desired objects.
    changed = {field.path[-1] for field in facts.changes.fields(config_map(FEATURES))}
    users: dict[str, list[ObjectRef]] = {}
    for ref, service in facts.live.services.items():
        for flag in flags_used(service) if ref in desired or ref not in live else ():
            if flag in changed and is_on(flag, live) and not is_on(flag, desired):
                users.setdefault(flag, []).append(ref)
    return users


def check_flags(facts: Facts) -> Iterator[Finding]:
    """A declared Service can give a flag up if it is written before the flags are, but not also gain one."""
    live, desired = facts.live.objects, facts.desired.objects
    needed = {flag for ref, obj in desired.items() if ref.type == KNATIVE_SERVICE for flag in flags_used(obj)}
    gains = any(not is_on(flag, live) for flag in needed)
    for flag, users in users_losing_flags(facts).items():
        keep = f"knative-stack:configMaps: {{{FEATURES}: {{{flag}: enabled}}}}"
        if others := [ref for ref in users if ref not in desired]:
            yield refuse(
                f"This change turns off {flag}, which {some(others)} cannot do without.\n  To keep it on: {keep}"
            )
        elif gains:
            yield refuse(
                f"This change turns off {flag}, which {some(users)} needs until it is updated, and turns on another.\n"
                f"  Keep it on for this one `up`: {keep}"
            )
