"""How to tell what the Knative Operator has installed."""

from knative_stack.kube.objects import Listing, Obj, ObjectRef

_GROUP = "operator.knative.dev"
# The resources that it installs Knative from, as look-ups of all of each kind.
INSTALLS: Listing = {
    ObjectRef(_GROUP, kind, "", ""): f"{_GROUP}/v1beta1" for kind in ("KnativeServing", "KnativeEventing")
}
# The annotation on each object that it has created.
MARK = "manifestival"
# The name of its Deployment, and the label `name` of its pods.
OPERATOR = "knative-operator"


def is_install(ref: ObjectRef) -> bool:
    """Whether this is a KnativeServing or a KnativeEventing."""
    return ref._replace(namespace="", name="") in INSTALLS


def installs_owning(live: Obj) -> list[ObjectRef]:
    """Those of the object's owners. Deleting one in the usual way deletes the object too."""
    metadata = live["metadata"]
    owners = metadata.get("ownerReferences", [])
    refs = [ObjectRef(_GROUP, owner["kind"], metadata.get("namespace", ""), owner.get("name", "")) for owner in owners]
    return list(filter(is_install, refs))
