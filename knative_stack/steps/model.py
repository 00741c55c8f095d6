"""One step of an `up`."""

from dataclasses import dataclass
from enum import StrEnum

from knative_stack.kube.objects import ObjectRef


class Verb(StrEnum):
    # Create or update the object. If the report lists a replacement, the old object is deleted first.
    APPLY = "apply"
    DELETE = "delete"
    # Remove the stack's label, annotations and field manager, and leave the object running.
    ORPHAN = "orphan"
    # Restart the pods of a Knative Revision, so that they read a changed ConfigMap or Secret.
    RESTART = "restart"
    # Have another ingress controller take over a route.
    HAND_OVER = "hand over"


@dataclass(frozen=True)
class Step:
    verb: Verb
    ref: ObjectRef
    # A step starts when every step of a lower wave is done. The steps of one wave run in parallel.
    wave: int = 0
    # The objects that must also be ready before it starts.
    needs_ready: frozenset[ObjectRef] = frozenset()
    # The CRDs whose objects must all be gone before it starts, because it stops the controller that finalizes them.
    needs_finalized: frozenset[ObjectRef] = frozenset()
    # Why the step has this place, where that is not the usual one. The report shows it.
    reason: str = ""
