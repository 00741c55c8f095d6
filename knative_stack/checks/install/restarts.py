"""Deployments that must restart to take up a setting which they read only at start."""

import shlex
from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, note, some, warn
from knative_stack.kube.objects import ObjectRef


def check_restarts(facts: Facts) -> Iterator[Finding]:
    """Names the Deployments whose pods run with other values than the cluster will hold, and how to restart them."""
    restarting = {ref for ref, change in facts.changes.objects.items() if change.restarts is not None}
    rolled = {ref: keys for ref, keys in facts.outdated.items() if ref in restarting}
    waiting = {ref: keys for ref, keys in facts.outdated.items() if ref not in restarting}
    if rolled:
        yield note(f"This change restarts {_names(rolled)}, to take up what is read only at start: {_keys(rolled)}.")
    if waiting:
        is_new = any(facts.changes.fields(setting.config_map) for setting in facts.desired.startup_settings)
        commands = "\n  ".join(_restart_commands(facts, list(waiting)))
        yield warn(
            f"{_names(waiting)} must restart to take up what is read only at start: {_keys(waiting)}.\n"
            f"  {'After `up`, run' if is_new else 'Run'}:\n  {commands}"
        )


def _names(keys_by_deployment: dict[ObjectRef, list[str]]) -> str:
    return ", ".join(map(str, keys_by_deployment))


def _keys(keys_by_deployment: dict[ObjectRef, list[str]]) -> str:
    return some(dict.fromkeys(key for keys in keys_by_deployment.values() for key in keys))


def _restart_commands(facts: Facts, deployments: list[ObjectRef]) -> Iterator[str]:
    """One command for each namespace."""
    for namespace in dict.fromkeys(ref.namespace for ref in deployments):
        names = [f"deployment/{ref.name}" for ref in deployments if ref.namespace == namespace]
        yield shlex.join(["kubectl", "rollout", "restart", *names, "-n", namespace, "--context", facts.live.context])
