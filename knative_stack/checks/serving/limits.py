"""Find objects that Knative's webhook would now reject, such as a Service whose timeout is above a new maximum.

Such an object is **stranded**: it keeps running, but any edit that does not also fix it is rejected. Some writes begin
with an edit of only the object's `managedFields`. The gate refuses those, and prints a command that fixes the object.
"""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from knative_stack.changes import Action
from knative_stack.checks.findings import Facts, Finding, refuse, some, warn
from knative_stack.knative.model import version_of
from knative_stack.knative.serving.limits import excesses
from knative_stack.knative.serving.names import KNATIVE_SERVICE, config_map
from knative_stack.knative.serving.product import CORE
from knative_stack.knative.serving.traffic import REVISION_NAME
from knative_stack.knative.settings.model import Consequence
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import Obj, ObjectRef, Objects
from knative_stack.kube.ownership import managers_of
from knative_stack.kube.paths import Path, get

# This is not one of kubectl's field managers, so that the gate does not mistake the repair for a hand edit.
_REPAIR_MANAGER = "knative-stack-repair"


def check_limits(facts: Facts) -> Iterator[Finding]:
    """Refuse a change that must write a stranded object, and warn of the other Services that it strands."""
    after = facts.config_maps_after
    newly_stranded: dict[str, list[str]] = {}
    for ref, wanted in facts.desired.objects.items():
        if ref.type == KNATIVE_SERVICE and (refusal := _refuse_service(facts, ref, wanted, after)):
            yield refusal
    for ref, service in facts.live.services.items():
        if ref in facts.changes.objects:
            continue
        for excess in excesses(service, after):
            if all(excess.path != earlier.path for earlier in excesses(service, facts.live.objects)):
                newly_stranded.setdefault(excess.limit, []).append(f"{ref} ({excess})")
    for limit, services in newly_stranded.items():
        yield warn(
            f"With {limit}, Knative will deny every edit of {some(services)} that does not also change that value. "
            "Their pods keep running. Change the value first, or keep the old setting."
        )
    yield from _refuse_config_maps(facts)


def _refuse_service(facts: Facts, ref: ObjectRef, wanted: Obj, after: Objects) -> Finding | None:
    """Return a refusal if this change writes the Service and Knative would reject the write, and otherwise None."""
    if ref not in facts.changes.objects:
        return None
    if declared := excesses(wanted, after):
        return refuse(
            f"{ref} declares {declared[0]}, which Knative denies with {declared[0].limit}. Change one of the two."
        )
    live = facts.live.services.get(ref, {})
    stranded = excesses(live, after)
    if live and not any(manager.is_person for manager in managers_of(live)):
        # No edit of `managedFields` comes first in this case, so the apply itself fixes each value that it changes.
        changed = [field.path for field in facts.changes.fields(ref)]
        stranded = [excess for excess in stranded if excess.path not in changed]
    if not stranded:
        return None
    values = {e.path: e.default if get(wanted, e.path) is None else get(wanted, e.path) for e in stranded}
    if get(live, REVISION_NAME):
        values[REVISION_NAME] = None  # Knative denies a changed template that keeps its name.
    reasons = " and ".join(f"{excess}, which Knative denies with {excess.limit}" for excess in stranded)
    return refuse(
        f"{ref} has {reasons}. The update would fail on the old value.\n"
        f"  Fix it with this command, which makes a new revision, and run `up` again:\n"
        f"  {_patch_command(facts, ref, values)}"
    )


def _refuse_config_maps(facts: Facts) -> Iterator[Finding]:
    """Refuse to update a ConfigMap whose live values Knative's webhook rejects.

    Such values can exist because a first install writes the ConfigMaps before the webhook runs.
    """
    if not any(webhook.is_answering(facts.live.objects) for webhook in CORE.webhooks if "" in webhook.groups):
        return
    for name in CORE.settings:
        ref = config_map(name)
        if facts.changes.action(ref) not in (Action.ADOPT, Action.CHANGE):
            continue
        version = version_of(facts.live.objects[ref])
        live = Settings.of(facts.live.objects, name, version)
        if values := _repair(live, Settings.of(facts.desired.objects, name).data, version):
            yield refuse(
                f"{ref} has settings that Knative denies ({some(sorted(_denied_keys(live) & live.data.keys()))}). "
                f"Pulumi's update would fail on the old values.\n  Fix it with this command, and run `up` again:\n"
                f"  {_patch_command(facts, ref, {('data', key): text for key, text in values.items()})}"
            )


def _denied_keys(given: Settings) -> set[str]:
    """Return the keys for which the webhook rejects the ConfigMap. A violated rule contributes all of its keys."""
    denied = set()
    for key in given.data:
        setting = given.setting(key)
        if setting and setting.if_wrong == Consequence.DENIED and given.fault(key):
            denied.add(key)
    for rule in given.broken_rules():
        if rule.if_wrong == Consequence.DENIED:
            for key in rule.keys:
                denied.update([key, *given.spellings(key)])
    return denied


def _repair(live: Settings, declared: dict[str, str], version: str | None) -> dict[str, str | None]:
    """Return the edits that make the webhook accept the ConfigMap: declared values, or None to remove a key."""
    repair: dict[str, str | None] = {}
    # Fixing one key can break a rule that it shares with another, which must then be fixed too.
    while keys := _denied_keys(Settings(live.name, live.data | repair, version)) - repair.keys():
        repair |= {key: declared.get(key) for key in sorted(keys)}
    return {key: text for key, text in repair.items() if text != live.data.get(key)}


def _patch_command(facts: Facts, ref: ObjectRef, values: dict[Path, Any]) -> str:
    patch: dict[Any, Any] = {}
    for path, value in values.items():
        parent = patch
        for step in path[:-1]:
            parent = parent.setdefault(step, {})
        parent[path[-1]] = value
    options = [f"--field-manager={_REPAIR_MANAGER}", "--type=merge", "-p", json.dumps(patch)]
    return f"{ref.kubectl('patch', facts.live.context)} {shlex.join(options)}"
