"""What the API server, its controllers and kubectl add to an object, and `kubectl get` prints along with it."""

from knative_stack.knative.eventing.names import API_GROUPS
from knative_stack.kube.bookkeeping import PREFIXES, template_marks
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import put, put_all
from knative_stack.kube.runtime import SERVER_FIELDS, gathers_its_rules

_MORE_SERVER_FIELDS = ("deletionGracePeriodSeconds", "deletionTimestamp", "selfLink")
# Each of these holds a copy of the whole object, and so a Secret's values.
_COPIES = (
    "kapp.k14s.io/original",
    "kubectl.kubernetes.io/last-applied-configuration",
    "objectset.rio.cattle.io/applied",
)
# Knative's webhook refuses a write that changes or drops these, and fills them in itself.
_AUTHORS = tuple(
    f"{group}/{key}" for group in ("serving.knative.dev", *API_GROUPS) for key in ("creator", "lastModifier")
)
# How the keys start that controllers write. In a file that a person wrote, one of these is meant.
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
    """Whether the object was read from a cluster."""
    return any(obj["metadata"].get(field) for field in ("creationTimestamp", "resourceVersion", "uid"))


def as_declared(obj: Obj) -> Obj:
    """The object without its status and without the metadata that was added to it."""
    added: tuple[str, ...] = _COPIES + _AUTHORS
    if is_export(obj):
        added += _CONTROLLERS_KEYS + PREFIXES
        finalizers = obj["metadata"].get("finalizers") or []
        own = [name for name in finalizers if name not in _CONTROLLERS_FINALIZERS and not name.endswith(".knative.dev")]
        obj = put(obj, ("metadata", "finalizers"), own or None)
        obj = put_all(obj, dict.fromkeys(template_marks(obj)))
        if gathers_its_rules(obj):
            obj = put(obj, ("rules",), None)
    for field in ("labels", "annotations"):
        values = obj["metadata"].get(field) or {}
        kept = {key: value for key, value in values.items() if not key.startswith(added)}
        if kept != values:
            obj = put(obj, ("metadata", field), kept or None)
    return put_all(obj, dict.fromkeys([*SERVER_FIELDS, *(("metadata", field) for field in _MORE_SERVER_FIELDS)]))
