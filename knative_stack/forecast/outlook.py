"""What the cluster will hold once the change is made, of the stack's objects and of others'."""

from knative_stack.changes import Action
from knative_stack.checks.findings import Facts
from knative_stack.kube.objects import ObjectRef, Objects


def is_deleted(facts: Facts, ref: ObjectRef) -> bool:
    """Whether this change deletes the object."""
    return facts.changes.action(ref) == Action.DELETE


def is_forbidden(facts: Facts, ref: ObjectRef) -> bool:
    """Whether the gate asked for the object, or for all of its kind, and was not allowed to see it."""
    lookups = (ref, ref._replace(name=""), ref._replace(namespace="", name=""))
    return any(lookup in facts.live.forbidden for lookup in lookups)


def objects_after(facts: Facts, kind: tuple[str, str]) -> Objects:
    """The objects of the kind that are declared, and those of others that the gate has seen and that stay."""
    known = facts.live.others | facts.live.services | facts.desired.objects
    return {ref: obj for ref, obj in known.items() if ref.type == kind and not is_deleted(facts, ref)}
