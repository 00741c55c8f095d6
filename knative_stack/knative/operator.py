"""Recognise what the Knative Operator has installed."""

from knative_stack.kube.objects import Listing, Obj, ObjectRef
from knative_stack.kube.ownership import MANIFESTIVAL, Ownership
from knative_stack.kube.paths import Path

_GROUP = "operator.knative.dev"
# The kinds from which the Operator installs Knative. An empty name means that every object of the kind is listed.
INSTALLS: Listing = {
    ObjectRef(_GROUP, kind, "", ""): f"{_GROUP}/v1beta1" for kind in ("KnativeServing", "KnativeEventing")
}
# The annotation on each object that the Operator has created.
OWNER_ANNOTATION = "manifestival"
# The label that the Operator puts on everything that it installs.
PRODUCT_LABEL = "app.kubernetes.io/name"
# The name of the Operator's Deployment, which is also the value of its pods' `name` label.
OPERATOR = "knative-operator"


def is_install(ref: ObjectRef) -> bool:
    """Return whether this is a KnativeServing or a KnativeEventing."""
    return ref._replace(namespace="", name="") in INSTALLS


def is_operators_metadata(path: Path, owner: Ownership) -> bool:
    """Return whether this is a label or annotation that the Operator added for its own use, and so not a hand edit."""
    is_ownership_key = path in (("metadata", "annotations", OWNER_ANNOTATION), ("metadata", "labels", PRODUCT_LABEL))
    return is_ownership_key and any(manager.name.endswith(MANIFESTIVAL) for manager in owner.managers)


def installs_owning(live: Obj) -> list[ObjectRef]:
    """Return the KnativeServing and KnativeEventing owners of the object. Deleting one cascades to the object."""
    metadata = live["metadata"]
    owners = metadata.get("ownerReferences", [])
    refs = [ObjectRef(_GROUP, owner["kind"], metadata.get("namespace", ""), owner.get("name", "")) for owner in owners]
    return list(filter(is_install, refs))
