"""Leave undeclared what is written at run time."""

from knative_stack.knative.catalog import runtime_fields
from knative_stack.kube.objects import Objects
from knative_stack.kube.paths import get
from knative_stack.transforms.transform import RUN_TIME, Declared, Transform


def undeclare_runtime_fields(objects: Objects) -> Declared:
    """Upstream ships skeletons that Knative's webhook rewrites; declaring them would be a permanent diff."""
    for ref, obj in objects.items():
        for path in runtime_fields(obj):
            if get(obj, path) is not None:
                yield Transform(RUN_TIME, ref, {path: None})
