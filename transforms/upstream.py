"""What upstream's objects need whatever the config says: no run-time fields, and Jobs that a stack can keep."""

from knative_stack.errors import Key
from knative_stack.knative.catalog import runtime_fields
from knative_stack.kube.objects import Obj, ObjectRef, Objects
from knative_stack.kube.paths import differences, get
from knative_stack.kube.quantity import canonical_quantities
from knative_stack.transforms.transform import RUN_TIME, Declared, Transform


def undeclare_runtime_fields(objects: Objects) -> Declared:
    """Upstream ships skeletons that Knative's webhook rewrites; declaring them would be a permanent diff."""
    for ref, obj in objects.items():
        for path in runtime_fields(obj):
            if get(obj, path) is not None:
                yield Transform(RUN_TIME, ref, {path: None})


def keep_job(cause: Key, ref: ObjectRef) -> Transform:
    """The Job keeps its fixed name and stays once it has finished. Were it to expire, the next `up` would rerun it."""
    return Transform(cause, ref, {("metadata", "generateName"): None, ("spec", "ttlSecondsAfterFinished"): None})


def write_quantities_as_stored(cause: Key, ref: ObjectRef, job: Obj) -> Transform:
    """`1` for `1000m`. A Job's template cannot change, so any difference in it would replace the Job."""
    stored = canonical_quantities(ref, job)
    return Transform(cause, ref, {path: get(stored, path) for path, _ in differences(job, stored)})
