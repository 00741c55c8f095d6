"""Make upstream's one-off Jobs into objects that a stack can keep."""

from typing import Any

from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import Path, differences, get
from knative_stack.kube.quantity import canonical_quantities
from knative_stack.transforms.transform import Transform, declare


def keep_job(addon: str, ref: ObjectRef, job: Obj) -> Transform:
    """The Job keeps its fixed name and stays once it has finished. Were it to expire, the next `up` would rerun it."""
    claims: dict[Path, Any] = {("metadata", "generateName"): None, ("spec", "ttlSecondsAfterFinished"): None}
    # A Job's template cannot change, so `1000m` where the server answers `1` could make Pulumi replace the Job.
    canonical = canonical_quantities(ref, job)
    for path, _ in differences(job, canonical):
        claims[path] = get(canonical, path)
    return declare(("addons", addon), ref, claims)
