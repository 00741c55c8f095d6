"""Put the values of `secrets` into their objects. Only the program sees them."""

from knative_stack.gate import Plan
from knative_stack.kube.objects import Obj, ObjectRef


def with_values(ref: ObjectRef, obj: Obj, plan: Plan) -> Obj:
    return obj
