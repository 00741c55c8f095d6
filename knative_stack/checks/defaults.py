"""Knative's controller applies today's defaults to every Service that it looks at, not only to new ones."""

from collections.abc import Iterator
from typing import Any

from knative_stack.checks.findings import Facts, Finding, some, warn
from knative_stack.kube.knative import config_map
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import Path, get
from knative_stack.kube.service_defaults import SERVICE_LINKS, service_defaults

_DEFAULTS = (config_map("config-defaults"), config_map("config-features"))


def warn_of_new_defaults(facts: Facts) -> Iterator[Finding]:
    """Name the Services that this `up` does not write, and that the changed defaults give a new revision."""
    if not any(map(facts.changes.alters, _DEFAULTS)):
        return
    affected = [
        ref.key
        for ref, service in facts.live.services.items()
        if ref not in facts.changes.objects
        and _filled_in(service, facts.live.objects) != _filled_in(service, facts.desired.objects)
    ]
    if affected:
        yield warn(
            f"The new defaults make a new revision of {some(affected)}.\n"
            "  That happens when Knative next looks at each: within ten hours, or when anything about it changes."
        )


def _filled_in(service: Obj, objects: dict[ObjectRef, Obj]) -> dict[Path, Any]:
    defaults = service_defaults(service, objects)
    return {path: value for path, value in defaults.items() if get(service, path) is None and path != SERVICE_LINKS}
