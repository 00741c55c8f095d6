"""Strip the fields that the API server, controllers and kubectl add, so that an exported object can be declared."""

from knative_stack.knative.eventing.names import API_GROUPS
from knative_stack.kube.bookkeeping import PREFIXES, own_template_annotations
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import put, put_all
from knative_stack.kube.runtime import SERVER_FIELDS, gathers_its_rules

_MORE_SERVER_FIELDS = ("deletionGracePeriodSeconds", "deletionTimestamp", "selfLink")
# Each of these annotations contains a copy of the whole object, which would include a Secret's values.
_COPIES = (
    "kapp.k14s.io/original",
    "kubectl.kubernetes.io/last-applied-configuration",
    "objectset.rio.cattle.io/applied",
)
# Knative's webhook sets these annotations itself, and rejects a write that changes or removes them.
_AUTHORS = tuple(
    f"{group}/{key}" for group in ("serving.knative.dev", *API_GROUPS) for key in ("creator", "lastModifier")
)
# Prefixes of the labels and annotations that controllers write. They are removed only from exported objects, because in
# a hand-written file they are intentional.
_CONTROLLERS_KEYS = (
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "kubernetes.io/metadata.name",
    "kubernetes.io/service-account.uid",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
)
_CONTROLLERS_FINALIZERS = (
    "kubernetes.io/pv-protection",
    "kubernetes.io/pvc-protection",
    "service.kubernetes.io/load-balancer-cleanup",
)


def is_export(obj: Obj) -> bool:
    """Return whether the object was exported from a cluster."""
    return any(obj["metadata"].get(field) for field in ("creationTimestamp", "resourceVersion", "uid"))


def as_declared(obj: Obj) -> Obj:
    """Return the object without its status, and without the metadata that the cluster and tools added."""
    added: tuple[str, ...] = _COPIES + _AUTHORS
    if is_export(obj):
        added += _CONTROLLERS_KEYS + PREFIXES
        finalizers = obj["metadata"].get("finalizers") or []
        own = [name for name in finalizers if name not in _CONTROLLERS_FINALIZERS and not name.endswith(".knative.dev")]
        obj = put(obj, ("metadata", "finalizers"), own or None)
        obj = put_all(obj, dict.fromkeys(own_template_annotations(obj)))
        if gathers_its_rules(obj):
            obj = put(obj, ("rules",), None)
    for field in ("labels", "annotations"):
        values = obj["metadata"].get(field) or {}
        kept = {key: value for key, value in values.items() if not key.startswith(added)}
        if kept != values:
            obj = put(obj, ("metadata", field), kept or None)
    return put_all(obj, dict.fromkeys([*SERVER_FIELDS, *(("metadata", field) for field in _MORE_SERVER_FIELDS)]))
