"""Whether the user may make every request that the steps need."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from knative_stack.changes import Action
from knative_stack.checks.findings import Finding, refuse
from knative_stack.cluster.client import Client
from knative_stack.cluster.connection import CONNECTIONS
from knative_stack.gate import Plan
from knative_stack.knative.serving.names import INVENTORY, RECEIPT
from knative_stack.kube.objects import CRD, ObjectRef, to_yaml
from knative_stack.steps import Step, Verb
from knative_stack.steps.webhooks import plural_of

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Access(NamedTuple):
    """One kind of request, in the terms of RBAC."""

    namespace: str
    group: str
    resource: str
    verb: str
    name: str = ""


def check_permissions(plan: Plan) -> Iterator[Finding]:
    """Refuse a change that needs a permission which the user lacks, and list the RBAC rules that would grant it."""
    client = plan.client
    if not plan.steps or _is_allowed(client, Access("", "*", "*", "*")):
        return
    needed = {access for step in plan.steps for access in _needed_by(plan, step)}
    needed |= {_access(plan, ref, verb) for ref in (INVENTORY, RECEIPT) for verb in ("create", "patch")}
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        # One question for a whole resource spares one for each object. A role may also name the objects.
        general = list({access._replace(name="") for access in needed})
        granted = dict(zip(general, pool.map(partial(_is_allowed, client), general), strict=True))
        doubtful = sorted(access for access in needed if not granted[access._replace(name="")])
        answers = pool.map(partial(_is_allowed, client), doubtful)
        missing = [access for access, is_allowed in zip(doubtful, answers, strict=True) if not is_allowed]
    if missing:
        rules = "\n  ".join(_rules(missing))
        yield refuse(
            f'The user of the context "{plan.context}" may not make this change. Grant these RBAC rules:\n  {rules}'
        )


def _needed_by(plan: Plan, step: Step) -> Iterator[Access]:
    ref, action = step.ref, plan.facts.changes.action(step.ref)
    if step.verb == Verb.DELETE or action == Action.REPLACE:
        yield _access(plan, ref, "delete")
    if step.verb != Verb.DELETE:
        yield _access(plan, ref, "patch")
    if action in (Action.CREATE, Action.REPLACE):
        yield _access(plan, ref, "create")
    elif step.verb == Verb.APPLY and (ref.type == CRD or plan.facts.changes.objects[ref].removed_paths):
        yield _access(plan, ref, "update")  # The provider updates a CRD with a PUT, and a removal is tried with one.
    if step.verb == Verb.HAND_OVER:
        access = _access(plan, ref, "patch")
        yield access._replace(resource=f"{access.resource}/status")


def _access(plan: Plan, ref: ObjectRef, verb: str) -> Access:
    known = plan.facts.live.others.get(ref)
    served = plan.client.resource(known["apiVersion"], ref.kind) if known else None
    return Access(ref.namespace, ref.group, served["name"] if served else plural_of(plan.facts, ref), verb, ref.name)


def _is_allowed(client: Client, access: Access) -> bool:
    resource, _, subresource = access.resource.partition("/")
    attributes = access._asdict() | {"resource": resource, "subresource": subresource}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview"}
    answer = client.request("POST", _REVIEWS, review | {"spec": {"resourceAttributes": attributes}})
    return bool(answer["status"].get("allowed"))


def _rules(missing: list[Access]) -> Iterator[str]:
    """Yield the rules as YAML, under a line for the ClusterRole and one for each namespace's Role."""
    verbs: dict[str, dict[tuple[str, str], set[str]]] = {}
    for access in missing:
        verbs.setdefault(access.namespace, {}).setdefault((access.group, access.resource), set()).add(access.verb)
    for namespace, by_resource in verbs.items():
        yield f"# In a Role of the namespace {namespace}:" if namespace else "# In a ClusterRole:"
        for (group, resource), own in by_resource.items():
            rule = {"apiGroups": [group], "resources": [resource], "verbs": sorted(own)}
            yield f"- {to_yaml(rule, inline=True).strip()}"
