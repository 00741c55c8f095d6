"""Protect feature flags that are in use. Knative allows turning one off, and then rejects edits of its Services."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, refuse, some
from knative_stack.knative.serving.flags import FEATURES, SECURE_DEFAULTS, is_on, missing_flags
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import ObjectRef


def users_losing_flags(facts: Facts) -> dict[str, list[ObjectRef]]:
    """Return each flag that this change turns off, with the live Services that need it and are not deleted."""
    after = facts.config_maps_after
    users: dict[str, list[ObjectRef]] = {}
    for ref, service in facts.live.services.items():
        if facts.is_deleted(ref):
            continue
        for flag in missing_flags(service, after):
            if flag not in missing_flags(service, facts.live.objects):
                users.setdefault(flag, []).append(ref)
    return users


def check_flags(facts: Facts) -> Iterator[Finding]:
    """Refuse a change that leaves a Service without a feature flag that it needs.

    A declared Service may stop using a flag in the same change that turns it off, because `up` then writes the Services
    before config-features. That order means that the change cannot also turn on a flag that a Service needs, or change
    the secure pod defaults.
    """
    gains_a_flag, misses_defaults = _gains_a_flag(facts), _misses_secure_defaults(facts)
    for flag, users in users_losing_flags(facts).items():
        turned_off = flag if is_on(flag, facts.live.objects) else SECURE_DEFAULTS
        keep = _line_that_enables(flag)
        if others := [ref for ref in users if ref not in facts.desired.objects]:
            yield refuse(f"This change turns off {turned_off}, which {some(others)} requires.\n  To keep it on: {keep}")
        elif gains_a_flag or misses_defaults:
            also = "turns on another" if gains_a_flag else f"that update would still get the old {SECURE_DEFAULTS}"
            yield refuse(
                f"This change turns off {turned_off}, which {some(users)} needs until it is updated, and {also}.\n"
                f"  Keep it on for this one `up`: {keep}"
            )


def _gains_a_flag(facts: Facts) -> bool:
    """Return whether a declared Service needs a flag that is not on yet."""
    services = (obj for ref, obj in facts.desired.objects.items() if ref.type == KNATIVE_SERVICE)
    return any(missing_flags(service, facts.live.objects) for service in services)


def _misses_secure_defaults(facts: Facts) -> bool:
    """Return whether the secure defaults change. A Service written before the flags would then get the old ones."""
    before, after = (Settings.of(side, FEATURES) for side in (facts.live.objects, facts.config_maps_after))
    return bool(before[SECURE_DEFAULTS] != after[SECURE_DEFAULTS])


def _line_that_enables(flag: str) -> str:
    return f"knative-stack:configMaps: {{{FEATURES}: {{{flag}: enabled}}}}"
