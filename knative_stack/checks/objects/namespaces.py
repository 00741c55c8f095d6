"""What is deleted with a namespace."""

from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.checks.findings import Facts, Finding, refuse, some, warn
from knative_stack.kinds import kind_of
from knative_stack.knative.serving.names import RECEIPT
from knative_stack.kube.objects import NAMESPACE, SERVICE, ObjectRef, targets_of


def check_deleted_namespaces(facts: Facts) -> Iterator[Finding]:
    """Refuse to delete a namespace that contains an object which must stay. Otherwise list what is deleted with it."""
    kept = [ref for ref, change in facts.changes.objects.items() if change.action == Action.KEEP]
    staying = [RECEIPT, *facts.desired.objects, *kept]
    for namespace in facts.changes.objects:
        if namespace.type != NAMESPACE or not facts.is_deleted(namespace):
            continue
        if inside := [ref for ref in staying if ref.namespace == namespace.name]:
            yield refuse(f"{namespace} is deleted, which would also delete {some(inside)}. Take it out of `removals`.")
        else:
            yield from _list_contents(facts, namespace)


def _list_contents(facts: Facts, namespace: ObjectRef) -> Iterator[Finding]:
    survey = facts.live.survey
    to_keep = f"To keep them, set {namespace} to `keep` under `removals`."
    contents = sorted(
        ref for ref in survey.objects if ref.namespace == namespace.name and _is_worth_listing(facts, ref)
    )
    if contents:
        lines = "".join(f"\n    {name}" for name in sorted(targets_of(contents).values()))
        yield warn(
            f"Deleting {namespace} also deletes these objects, which the stack does not manage:{lines}\n  {to_keep}"
        )
    unread = sorted({ref.kind for ref in survey.unread if ref.namespace == namespace.name and not ref.name})
    if unknown := [*unread, *(f"the kinds of {api_version}" for api_version in sorted(survey.undiscovered))]:
        yield warn(
            f"Deleting {namespace} also deletes any objects of the kinds that you may not read, or that the cluster "
            f"could not list: {', '.join(unknown)}.\n  {to_keep}"
        )


def _is_worth_listing(facts: Facts, ref: ObjectRef) -> bool:
    """Return False for an object that the report lists anyway, that has an owner, or that Kubernetes created."""
    objects = facts.live.survey.objects
    if facts.is_deleted(ref) or objects[ref]["metadata"].get("ownerReferences"):
        return False
    if ref.type == ("", "Endpoints"):
        return ObjectRef(*SERVICE, ref.namespace, ref.name) not in objects
    return ref.name not in kind_of(ref).built_in_names
