"""Pulumi's state, as far as the program must know it."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import pulumi

from knative_stack.checks.findings import Finding, warn
from knative_stack.cluster.snapshot import read_objects
from knative_stack.components.engine import is_refreshing
from knative_stack.errors import StackError, some
from knative_stack.gate import Plan
from knative_stack.knative.serving.names import INVENTORY, RECEIPT
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import get

SERVING = "knative-stack:index:KnativeServing"
PART = "knative-stack:index:Part"
CONFIG_FILE = "kubernetes:yaml:ConfigFile"
KEPT = "knative-stack:index:Kept"
# A URN has the types of a resource's ancestors. These are how those of our objects end.
IN_A_PART = f"{PART}${CONFIG_FILE}"
_OF_OBJECTS = (IN_A_PART, KEPT, f"knative-stack:index:KnativeService${CONFIG_FILE}")
RECEIPT_AND_INVENTORY = (RECEIPT, INVENTORY)


class StateEntry(NamedTuple):
    """One Kubernetes object in the state."""

    urn: str
    parent: str
    api_version: str
    # Whether Pulumi only forgets the object when the program no longer registers it.
    is_retained: bool


@dataclass(frozen=True)
class State:
    objects: dict[ObjectRef, StateEntry] = field(default_factory=dict)
    # The state's component resources, by URN.
    components: dict[str, Obj] = field(default_factory=dict)
    # Those of the objects that the provider no longer writes, and that exist once the steps have run.
    leaving: list[ObjectRef] = field(default_factory=list)


def export_command() -> list[str]:
    """Return the command that prints the running stack's state. The SDK has no function for that."""
    organization, stack = pulumi.get_organization(), pulumi.get_stack()
    # A file or bucket backend has the one organization "organization", and older ones take no qualified names.
    name = stack if organization == "organization" else f"{organization}/{pulumi.get_project()}/{stack}"
    return ["pulumi", "stack", "export", "--non-interactive", "--stack", name]


def export_resources(command: list[str]) -> list[Obj]:
    """Return the resources in the state. Raise if they cannot be read, since what Pulumi would do is then unknown."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return get(json.loads(done.stdout), ("deployment", "resources")) or []
    except subprocess.CalledProcessError as error:
        reason = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    except (OSError, ValueError) as error:
        reason = str(error)
    raise StackError(
        f"`pulumi stack export` failed, so the state cannot be compared with the report: {reason}\n"
        "  Nothing was written. Make that command work here, with `pulumi` on PATH, and try again."
    )


def state_of(plan: Plan, resources: list[Obj]) -> State:
    """Return the part of the exported state that concerns the plan's cluster."""
    facts = plan.facts
    known = facts.live.objects | facts.live.stored.config_maps
    objects = objects_of(resources, plan.context, {obj["metadata"]["uid"] for obj in known.values()})
    unknown = {ref: entry.api_version for ref, entry in objects.items() if ref not in known}
    existing = known.keys() | read_objects(plan.client, unknown).keys()
    if is_refreshing():
        # A preview's refresh is not stored, so the export may have objects that the engine has forgotten.
        objects = {ref: entry for ref, entry in objects.items() if ref in existing}
    leaving = [
        ref
        for ref in objects
        if ref not in RECEIPT_AND_INVENTORY and not is_provider_object(plan, ref) and not facts.is_deleted(ref)
        if ref in existing or ref in facts.desired.objects
    ]
    return State(objects, {each["urn"]: each for each in resources if not each.get("custom")}, leaving)


def is_provider_object(plan: Plan, ref: ObjectRef) -> bool:
    """Whether the object is one of the release's, which are Pulumi resources."""
    return ref in plan.facts.desired.objects and ref in plan.facts.desired.release.objects


def check_state(plan: Plan, state: State) -> Iterator[Finding]:
    """Warn of the objects that only the state knows of, as after the receipt was lost."""
    known = plan.facts.desired.objects.keys() | plan.facts.live.objects.keys()
    if unknown := [ref for ref in state.leaving if ref not in known and not state.objects[ref].is_retained]:
        yield warn(
            f"Pulumi's state has {some(unknown)}, which the stack neither declares nor finds among its objects. "
            "They stay as they are.\n  To manage one again, declare it. To delete one, use kubectl."
        )


def objects_of(resources: list[Obj], context: str, live_uids: set[str]) -> dict[ObjectRef, StateEntry]:
    """Return our objects among a state's resources, without those that the same program installs on other clusters."""
    ours = [resource for resource in resources if _is_ours(resource)]
    # A provider is this cluster's if it has its context or, after the context was renamed, one of its objects.
    providers = {f"{r['urn']}::{r.get('id')}" for r in resources if get(r, ("inputs", "context")) == context}
    providers |= {r["provider"] for r in ours if get(r, ("outputs", "metadata", "uid")) in live_uids}
    objects = {}
    for resource in ours:
        if resource["provider"] in providers:
            api_version, ref = identity(resource["type"], resource["id"])
            is_retained = bool(resource.get("retainOnDelete"))
            objects[ref] = StateEntry(resource["urn"], resource.get("parent", ""), api_version, is_retained)
    return objects


def identity(type_token: str, key: str) -> tuple[str, ObjectRef]:
    """Return the API version and the object, given such as `kubernetes:core/v1:Secret` and `namespace/name`."""
    _, api_version, kind = type_token.split(":")
    api_version = api_version.removeprefix("core/")
    namespace, _, name = key.rpartition("/")
    return api_version, ObjectRef(api_version.rpartition("/")[0], kind, namespace, name)


def _is_ours(resource: Obj) -> bool:
    ancestors = resource["urn"].split("::")[2].rpartition("$")[0]
    is_object = resource.get("custom") and resource["type"].startswith("kubernetes:")
    # One that is pending replacement has been deleted already.
    if not is_object or resource.get("pendingReplacement"):
        return False
    is_receipt_or_inventory = ancestors.endswith(SERVING) and resource["id"] in (RECEIPT.key, INVENTORY.key)
    return bool(is_receipt_or_inventory or ancestors.endswith(_OF_OBJECTS))
