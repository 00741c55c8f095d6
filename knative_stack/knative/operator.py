"""How to tell what the Knative Operator has installed."""

from knative_stack.kube.objects import Listing, Obj, ObjectRef
from knative_stack.kube.ownership import MANIFESTIVAL, Ownership
from knative_stack.kube.paths import Path

_GROUP = "operator.knative.dev"
# The resources that it installs Knative from, as look-ups of all of each kind.
INSTALLS: Listing = {
    ObjectRef(_GROUP, kind, "", ""): f"{_GROUP}/v1beta1" for kind in ("KnativeServing", "KnativeEventing")
}
# The annotation on each object that it has created.
MARK = "manifestival"
# The label that it gives to all that it installs.
PRODUCT_LABEL = "app.kubernetes.io/name"
# The name of its Deployment, and the label `name` of its pods.
OPERATOR = "knative-operator"


def is_install(ref: ObjectRef) -> bool:
    """Whether this is a KnativeServing or a KnativeEventing."""
    return ref._replace(namespace="", name="") in INSTALLS


def is_operators_mark(path: Path, owner: Ownership) -> bool:
    """Whether the Operator added this field for its own use. Nobody asked for it, so it is no hand edit."""
    is_mark = path in (("metadata", "annotations", MARK), ("metadata", "labels", PRODUCT_LABEL))
    return is_mark and any(manager.name.endswith(MANIFESTIVAL) for manager in owner.managers)


def installs_owning(live: Obj) -> list[ObjectRef]:
    """Those of the object's owners. Deleting one in the usual way deletes the object too."""
    metadata = live["metadata"]
    owners = metadata.get("ownerReferences", [])
    refs = [ObjectRef(_GROUP, owner["kind"], metadata.get("namespace", ""), owner.get("name", "")) for owner in owners]
    return list(filter(is_install, refs))
