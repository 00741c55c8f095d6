"""The claims whose data goes when an object is deleted."""

from collections.abc import Mapping

from knative_stack.kube.objects import CLAIM, NAMESPACE, VOLUME, Obj, ObjectRef
from knative_stack.kube.paths import get


def claims_of(live: Obj, known: Mapping[ObjectRef, Obj]) -> list[ObjectRef]:
    """The claim that the object is or is bound to, or those of the `known` objects that it has or owns."""
    ref = ObjectRef.of(live)
    if ref.type == CLAIM:
        return [ref]
    if ref.type == VOLUME:
        bound = get(live, ("spec", "claimRef"))
        return [ObjectRef(*CLAIM, bound.get("namespace", ""), bound.get("name", ""))] if bound else []
    if ref.type == NAMESPACE:
        return [other for other in known if other.type == CLAIM and other.namespace == ref.name]
    return [other for other in _dependents(live, known) if other.type == CLAIM]


def _dependents(owner: Obj, known: Mapping[ObjectRef, Obj]) -> list[ObjectRef]:
    """What the garbage collector deletes after the owner, at any depth."""
    found: list[ObjectRef] = []
    owners = {owner["metadata"].get("uid")}
    while owners:
        owned = [ref for ref, obj in known.items() if ref not in found and owners & owner_uids(obj)]
        found += owned
        owners = {known[ref]["metadata"]["uid"] for ref in owned}
    return found


def owner_uids(obj: Obj) -> set[str]:
    return {owner["uid"] for owner in obj["metadata"].get("ownerReferences", [])}
