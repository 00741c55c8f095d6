"""A change may destroy data only where `removals` says so, and never while a pod is using it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from knative_stack.changes import Action, ObjectChange
from knative_stack.changes.cascade import Cascade, cascade_of
from knative_stack.changes.finalizers import destructive_finalizers
from knative_stack.changes.retention import pvcs_deleted_by_scaling, reclaims_released_volume
from knative_stack.checks.findings import Facts, Finding, refuse, some, warn
from knative_stack.cluster.pods import Pod
from knative_stack.cluster.removal import pods_mounting
from knative_stack.knative.serving.names import KNATIVE_SERVICE, SERVICE_LABEL
from knative_stack.kube.bookkeeping import FIELD_MANAGER, STACK_LABEL
from knative_stack.kube.objects import NAMESPACE, POD, PVC, SECRET, VOLUME, Obj, ObjectRef, labels, to_yaml
from knative_stack.kube.paths import get
from knative_stack.kube.scheduling import selects
from knative_stack.kube.status import WORKLOADS

_FINALIZER_ADVICE = (
    "A finalizer lets a controller destroy the resource that an object represents, "
    "such as a Kafka topic or a cloud database."
)


class Loss(NamedTuple):
    """One way in which the change to an object destroys data, or may do so."""

    # The object that needs an entry under `removals`.
    ref: ObjectRef
    # A whole sentence about it.
    description: str
    # What else the reader should know. It is printed once for all losses that share it.
    advice: str = ""
    # If set, the deletion could not finish, and this is the refusal to print. No `removals` entry overrides it.
    obstacle: str = ""


def losses_of(facts: Facts) -> Iterator[Loss]:
    """Yield every loss that the change causes, whether or not `removals` allows it."""
    cascade = cascade_of(facts.changes, facts.live)
    for ref, change in facts.changes.objects.items():
        if change.action in (Action.DELETE, Action.REPLACE):
            yield from _losses_of_deletion(facts, change, cascade)
        if change.is_removal:
            continue
        if pvcs := pvcs_deleted_by_scaling(ref, facts.desired, facts.live, facts.changes):
            yield Loss(ref, f"{ref} removes replicas, and `whenScaled: Delete` then deletes {some(pvcs)}.")
        if reclaims_released_volume(ref, facts.live, facts.changes):
            yield Loss(ref, f"{ref} has no PVC any more, so its new reclaim policy erases its data at once.")


def check_losses(facts: Facts, losses: Iterable[Loss]) -> Iterator[Finding]:
    """Warn of the losses that `removals` allows. Refuse all the others at once, with the entries that they need."""
    allowed, refused = [], []
    for loss in losses:
        if loss.obstacle:
            yield refuse(loss.obstacle)
        elif facts.changes.wish(facts.stack, loss.ref) == "delete":
            allowed.append(loss)
        else:
            refused.append(loss)
    if allowed:
        yield warn(
            "\n  ".join(["This change can lose data, as `removals` allows:", *(loss.description for loss in allowed)])
        )
    if not refused:
        return
    refs = list(dict.fromkeys(loss.ref for loss in refused))
    lines = [loss.description for loss in refused]
    lines += dict.fromkeys(loss.advice for loss in refused if loss.advice)
    lines.append(f"To allow the loss:{removals_config(facts, refs, 'delete')}")
    if len({ref.kind for ref in refs}) < len(refs):
        commonest = max((ref.kind for ref in refs), key=[ref.kind for ref in refs].count)
        lines.append(f"One entry can cover every object of a kind, as `{commonest}/*: delete` does.")
    if any(facts.is_deleted(ref) for ref in refs):
        lines.append("To leave a deleted object running outside the stack, write `keep` in place of its `delete`.")
    if not all(facts.is_deleted(ref) for ref in refs):
        lines.append("To keep the data of an object that is still declared, undo the change to it.")
    yield refuse("\n  ".join(lines))


def removals_config(facts: Facts, refs: Sequence[ObjectRef], wish: str) -> str:
    """Return what follows a colon in a message: the whole `removals` section, with entries for these objects added."""
    entries = facts.stack.config.removals | {facts.changes.target(ref): wish for ref in refs}
    if len(entries) == 1:
        return f" knative-stack:removals: {to_yaml(entries, inline=True).strip()}"
    block = to_yaml({"knative-stack:removals": entries}).splitlines()
    comment = ["# Use this in place of the section that you have."] if facts.stack.config.removals else []
    return "".join(f"\n    {line}" for line in [*comment, *block])


def _losses_of_deletion(facts: Facts, change: ObjectChange, cascade: Cascade) -> Iterator[Loss]:
    ref = change.ref
    event = f"{ref} is deleted" if change.action == Action.DELETE else f"{ref} must be replaced"
    pvcs = cascade.pvcs_deleted_with(ref)
    # The report says that a Secret's data is lost, but a Secret needs no entry.
    if pvcs or (change.loses_data and ref.type != SECRET):
        where = f" It is stored in {some(pvcs)}, which Kubernetes then deletes." if pvcs else ""
        obstacle = _obstacle(facts, change, pvcs)
        description = f"{event}, and the data would be lost.{where}"
        yield Loss(ref, description, obstacle=obstacle and f"{event}, {obstacle}")
    elif unread := _unread_links(facts, ref):
        yield Loss(
            ref,
            f"{event}, and whether it owns a PVC is not known, because you may not read {some(unread)}.",
            "With `get` and `list` on those kinds, only an object that does own a PVC needs an entry.",
        )
    if _was_created_by_a_failed_up(facts, ref):
        return
    known = facts.live.survey.objects
    if names := destructive_finalizers(facts.live.objects[ref]):
        yield Loss(ref, f"{event}, and has the finalizer {some(names)}.", _FINALIZER_ADVICE)
    for dependent in cascade.deleted_with(ref):
        if names := destructive_finalizers(facts.live.objects.get(dependent) or known[dependent]):
            yield Loss(ref, f"{event}, and owns {dependent}, which has the finalizer {some(names)}.", _FINALIZER_ADVICE)


def _unread_links(facts: Facts, ref: ObjectRef) -> list[str]:
    """Return the kinds that could not be read, and through which this custom resource may own a PVC."""
    if not ref.is_custom:
        return []
    # Only owners are read by name.
    links = [each for each in facts.live.survey.unread if each.name or each.type == PVC]
    return sorted({each.kind for each in links if not ref.namespace or each.namespace in ("", ref.namespace)})


def _was_created_by_a_failed_up(facts: Facts, ref: ObjectRef) -> bool:
    """Return whether the stack created the object after its last completed `up`. Deleting it then needs no entry.

    The receipt also lacks an object that a failed `up` adopted, and that may hold years of data. So the stack's write
    must also be the one that created the object. Without a receipt nothing is exempt, since it may have been lost.
    """
    live, receipt = facts.live.objects[ref], facts.live.receipt
    if not receipt or receipt.stack != facts.stack.label or ref in receipt.objects:
        return False
    metadata = live["metadata"]
    creators = {
        entry["manager"]
        for entry in metadata.get("managedFields", [])
        # A controller may add its finalizer and a status within the same second.
        if entry["manager"] == FIELD_MANAGER or entry.get("fieldsV1", {}).keys() - {"f:metadata", "f:status"}
        if "time" in entry and entry["time"] <= metadata["creationTimestamp"]
    }
    return creators == {FIELD_MANAGER} and labels(live).get(STACK_LABEL) == facts.stack.label


def _obstacle(facts: Facts, change: ObjectChange, owned_pvcs: list[ObjectRef]) -> str:
    """Return why the deletion could not finish or contradicts the config, as the rest of a sentence, or ""."""
    ref, live = change.ref, facts.live.objects[change.ref]
    staying = [pvc for pvc in owned_pvcs if pvc in facts.desired.objects or facts.changes.action(pvc) == Action.KEEP]
    if staying and ref.type != NAMESPACE:
        patch = """--type=merge -p '{"metadata":{"ownerReferences":null}}'"""
        commands = "".join(f"\n    {pvc.kubectl('patch', facts.live.context)} {patch}" for pvc in staying)
        return (
            f"and Kubernetes would then delete {some(staying)}, which the config keeps.\n"
            f"  To keep the data, remove the PVC's owner first:{commands}"
        )
    bound = _pvc_bound_to(live)
    if pods := _pods_left_mounting(facts, change, [ref] if ref.type == PVC else [*bound, *owned_pvcs]):
        return (
            f"but that is not possible while {some(pods)} mounts it.\n"
            "  Stop those pods first, in a separate `up`, or undo the change to the config."
        )
    if bound and not (change.is_removal and facts.is_deleted(bound[0])):
        return f"but that is not possible while it is bound to {bound[0]}.\n  Delete the PVC first."
    return ""


def _pvc_bound_to(live: Obj) -> list[ObjectRef]:
    """Return the PVC of a bound PV. Kubernetes does not finish deleting the PV until that is gone."""
    if ObjectRef.of(live).type != VOLUME or get(live, ("status", "phase")) != "Bound":
        return []
    pvc = get(live, ("spec", "claimRef")) or {}
    return [ObjectRef(*PVC, pvc.get("namespace", ""), pvc.get("name", ""))]


def _pods_left_mounting(facts: Facts, change: ObjectChange, pvcs: list[ObjectRef]) -> list[Pod]:
    """Return the pods that mount one of the PVCs, and that are not deleted before it or with it."""
    live = facts.live
    # A namespace's pods are deleted with it, and an operator stops the pods of its custom resource.
    if change.ref.type == NAMESPACE or change.ref.is_custom:
        return []
    # Workloads are deleted before PVCs. A replacement happens before any deletion, so their pods still run then.
    deleted = [ref for ref in live.objects if change.is_removal and facts.is_deleted(ref)]
    workloads = [live.objects[ref] for ref in [change.ref, *deleted]]
    mounting = [pod for pvc in pvcs for pod in pods_mounting(pvc, live.pods)]
    return [pod for pod in mounting if not any(_runs(workload, pod) for workload in workloads)]


def _runs(workload: Obj, pod: Pod) -> bool:
    ref = ObjectRef.of(workload)
    if ref.namespace != pod.namespace:
        return False
    if ref.type == KNATIVE_SERVICE:
        return pod.labels.get(SERVICE_LABEL) == ref.name
    if ref.type in WORKLOADS:
        return selects(get(workload, ("spec", "selector")) or {}, pod.labels)
    return ref.type == POD and ref.name == pod.name
