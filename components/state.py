"""What the running Pulumi has and can do: its state, and resource hooks."""

import json
import subprocess
from dataclasses import replace

import pulumi
from pulumi.runtime.proto.resource_pb2 import SupportsFeatureRequest
from pulumi.runtime.settings import get_monitor

from knative_stack.checks.findings import note, warn
from knative_stack.checks.state import State, StateEntry, check_state, unlisted_in_state
from knative_stack.cluster.snapshot import read_objects
from knative_stack.gate import Plan
from knative_stack.kube.bookkeeping import INVENTORY, RECEIPT
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import get

# A URN has the types of a resource's ancestors. These are how those of our objects, and of the ledger, end.
_OUR_ANCESTORS = ("knative-stack:index:Part$kubernetes:yaml:ConfigFile", "knative-stack:index:KnativeServing")


def has_hooks() -> bool:
    """Whether the engine that runs this program has resource hooks."""
    monitor = get_monitor()
    return bool(monitor and monitor.SupportsFeature(SupportsFeatureRequest(id="resourceHooks")).hasSupport)


def export_command() -> list[str]:
    """The command that prints the running stack's state. No API of the SDK gives it."""
    organization, stack = pulumi.get_organization(), pulumi.get_stack()
    # A file or bucket backend has the one organization "organization", and older ones take no qualified names.
    name = stack if organization == "organization" else f"{organization}/{pulumi.get_project()}/{stack}"
    return ["pulumi", "stack", "export", "--non-interactive", "--stack", name]


def export_resources(command: list[str]) -> list[Obj] | str:
    """The resources in the state, or the reason why they cannot be read."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        # For a new stack, an older Pulumi prints a deployment that is null.
        return get(json.loads(done.stdout), ("deployment", "resources")) or []
    except subprocess.CalledProcessError as error:
        return str(error.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    except (OSError, ValueError) as error:
        return str(error)


def with_state(plan: Plan, resources: list[Obj] | str) -> Plan:
    """The plan with Pulumi's state, and with what the report must say of that and of this Pulumi."""
    state, findings = None, []
    if not has_hooks():
        findings.append(
            note("This Pulumi has no resource hooks, so it is not held to this report. Use 3.182 or later.")
        )
    if isinstance(resources, str):
        findings.append(
            warn(f"`pulumi stack export` failed, so the state was not compared with the report: {resources}")
        )
    else:
        state = state_of(resources, plan.context, {obj["metadata"]["uid"] for obj in plan.facts.live.objects.values()})
        # A refusal can mean another cluster or another owner, and then the state is beside the point.
        if plan.report.exit_code != 2:
            unlisted = read_objects(plan.client, unlisted_in_state(plan.facts, state))
            findings += check_state(plan.facts, state, unlisted)
    named = [finding.model_copy(update={"check": "state"}) for finding in findings]
    return replace(plan, state=state, report=plan.report.model_copy(update={"findings": plan.report.findings + named}))


def state_of(resources: list[Obj], context: str, live_uids: set[str]) -> State:
    """Our objects among a state's resources, without those that the same program installs on other clusters."""
    ours = [resource for resource in resources if _is_ours(resource)]
    # A provider is this cluster's if it has its context or, after the context was renamed, one of its objects.
    providers = {f"{r['urn']}::{r.get('id')}" for r in resources if get(r, ("inputs", "context")) == context}
    providers |= {r["provider"] for r in ours if get(r, ("outputs", "metadata", "uid")) in live_uids}
    ours = [resource for resource in ours if resource["provider"] in providers]
    state: State = {}
    for resource in ours:
        api_version, kind = api_version_and_kind(resource["type"])
        namespace, _, name = resource["id"].rpartition("/")
        state[ObjectRef(api_version.rpartition("/")[0], kind, namespace, name)] = StateEntry(
            resource["urn"], api_version
        )
    return state


def api_version_and_kind(type_token: str) -> tuple[str, str]:
    """`("v1", "Secret")` for `kubernetes:core/v1:Secret`."""
    _, api_version, kind = type_token.split(":")
    return api_version.removeprefix("core/"), kind


def _is_ours(resource: Obj) -> bool:
    ancestors = resource["urn"].split("::")[2].rpartition("$")[0]
    is_object = resource.get("custom") and resource["type"].startswith("kubernetes:")
    # One that is pending replacement has been deleted already.
    if not is_object or resource.get("pendingReplacement"):
        return False
    in_a_part, in_the_component = (ancestors.endswith(types) for types in _OUR_ANCESTORS)
    return bool(in_a_part or (in_the_component and resource["id"] in (RECEIPT.key, INVENTORY.key)))
