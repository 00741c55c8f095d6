"""Whether a PersistentVolumeClaim has its volume, or can ever get one."""

from collections.abc import Mapping

from knative_stack.kube.objects import VOLUME, Listing, Obj, ObjectRef, annotations
from knative_stack.kube.paths import get
from knative_stack.kube.status import NotReady

STORAGE_CLASS = ("storage.k8s.io", "StorageClass")
# The look-ups of all StorageClasses and PVs, which are the two sources of a volume for a PVC.
SUPPLY: Listing = {ObjectRef(*STORAGE_CLASS, "", ""): "storage.k8s.io/v1", ObjectRef(*VOLUME, "", ""): "v1"}

_CLASS_NAME = ("spec", "storageClassName")
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"


def is_bound(pvc: Obj) -> bool:
    return bool(get(pvc, ("status", "phase")) == "Bound")


def pvc_readiness(pvc: Obj, supply: Mapping[ObjectRef, Obj]) -> NotReady | None:
    """Return why an unbound PVC is not ready, or None if it is only waiting for its first pod."""
    if get(pvc, ("status", "phase")) == "Lost":
        return NotReady("its volume is gone", final=True)
    if reason := why_never_bound(pvc, supply):
        return NotReady(reason, final=True)
    waits_for_a_pod = get(_class_of(pvc, supply), ("volumeBindingMode",)) == "WaitForFirstConsumer"
    return None if waits_for_a_pod and _SELECTED_NODE not in annotations(pvc) else NotReady("it has no volume yet")


def why_never_bound(pvc: Obj, supply: Mapping[ObjectRef, Obj]) -> str | None:
    """Return why the PVC can never be bound, or None if its StorageClass or a PV of that class exists."""
    name = get(pvc, _CLASS_NAME) or ""
    volumes = (obj for ref, obj in supply.items() if ref.type == VOLUME)
    if _class_of(pvc, supply) or any((get(volume, _CLASS_NAME) or "") == name for volume in volumes):
        return None
    if name:
        return f"there is no StorageClass {name}, and no PersistentVolume of that class"
    return "it has no StorageClass, and there is no PersistentVolume without one"


def _class_of(pvc: Obj, supply: Mapping[ObjectRef, Obj]) -> Obj | None:
    """Return the PVC's StorageClass, which is the default class if the PVC sets none, or None if it is missing."""
    name = get(pvc, _CLASS_NAME)
    for ref, obj in supply.items():
        is_chosen = annotations(obj).get(_DEFAULT_CLASS) == "true" if name is None else ref.name == name
        if ref.type == STORAGE_CLASS and is_chosen:
            return obj
    return None
