"""Pulumi's state, as far as the gate must know it."""

import json
import subprocess
from dataclasses import replace

import pulumi

from knative_stack.checks.objects.state import State, StateEntry, check_state, is_kept, undeclared_in_state
from knative_stack.cluster.snapshot import read_objects
from knative_stack.errors import StackError
from knative_stack.gate import Plan
from knative_stack.knative.serving.names import INVENTORY, RECEIPT
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import get

GUARD = "knative-stack:index:Guard"
KEPT = "knative-stack:index:Kept"
# A URN has the types of a resource's ancestors. These are how those of our objects end.
IN_A_PART = "knative-stack:index:Part$kubernetes:yaml:ConfigFile"
_OF_OBJECTS = (IN_A_PART, KEPT, "knative-stack:index:KnativeService$kubernetes:yaml:ConfigFile")
_OF_THE_LEDGER = "knative-stack:index:KnativeServing"


def export_command() -> list[str]:
    """The command that prints the running stack's state. No API of the SDK gives it."""
    organization, stack = pulumi.get_organization(), pulumi.get_stack()
    # A file or bucket backend has the one organization "organization", and older ones take no qualified names.
    name = stack if organization == "organization" else f"{organization}/{pulumi.get_project()}/{stack}"
    return ["pulumi", "stack", "export", "--non-interactive", "--stack", name]


def export_resources(command: list[str]) -> list[Obj]:
    """The resources in the state. Raises if they cannot be read, since what Pulumi would delete is then unknown."""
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


def with_state(plan: Plan, resources: list[Obj]) -> Plan:
    """The plan with Pulumi's state, and with what the report must say of that."""
    # A refusal can mean another cluster or another owner, and then the state is beside the point.
    if plan.report.exit_code == 2:
        return plan
    facts = plan.facts
    objects = objects_of(resources, plan.context, {obj["metadata"]["uid"] for obj in facts.live.objects.values()})
    undeclared = read_objects(plan.client, undeclared_in_state(facts, objects))
    guards = {r["urn"].rpartition("::")[2]: bool(r.get("protect")) for r in resources if r["type"] == GUARD}
    state = State(objects, [ref for ref in undeclared if is_kept(facts, ref)], guards)
    return replace(plan, state=state).with_findings("state", check_state(facts, objects, undeclared))


def objects_of(resources: list[Obj], context: str, live_uids: set[str]) -> dict[ObjectRef, StateEntry]:
    """Our objects among a state's resources, without those that the same program installs on other clusters."""
    ours = [resource for resource in resources if _is_ours(resource)]
    # A provider is this cluster's if it has its context or, after the context was renamed, one of its objects.
    providers = {f"{r['urn']}::{r.get('id')}" for r in resources if get(r, ("inputs", "context")) == context}
    providers |= {r["provider"] for r in ours if get(r, ("outputs", "metadata", "uid")) in live_uids}
    objects = {}
    for resource in ours:
        if resource["provider"] in providers:
            api_version, ref = identity(resource["type"], resource["id"])
            objects[ref] = StateEntry(resource["urn"], api_version, bool(resource.get("retainOnDelete")))
    return objects


def identity(type_token: str, key: str) -> tuple[str, ObjectRef]:
    """The API version and the object, given such as `kubernetes:core/v1:Secret` and `namespace/name`."""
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
    is_ledger = ancestors.endswith(_OF_THE_LEDGER) and resource["id"] in (RECEIPT.key, INVENTORY.key)
    return bool(is_ledger or ancestors.endswith(_OF_OBJECTS))
