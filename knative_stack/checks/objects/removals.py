"""What leaves the cluster. Data is never lost by omission, and nothing of others' goes with a CRD or a namespace."""

from collections.abc import Iterator

from knative_stack.changes import Action, ObjectChange
from knative_stack.changes.bystanders import HELD_KINDS, search_around
from knative_stack.changes.claims import claims_of, owner_uids
from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.cluster.pods import Pod
from knative_stack.cluster.removal import pods_mounting
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.knative.serving.names import DOMAIN_CLAIM, DOMAIN_MAPPING, KNATIVE_SERVICE, RECEIPT, SERVICE_LABEL
from knative_stack.kube.objects import (
    CLAIM,
    CRD,
    NAMESPACE,
    POD,
    SECRET,
    STATEFUL_SET,
    VOLUME,
    Listing,
    Obj,
    ObjectRef,
    to_yaml,
)
from knative_stack.kube.paths import get
from knative_stack.kube.runtime import REPLICAS
from knative_stack.kube.scheduling import selects
from knative_stack.kube.status import WORKLOADS

_EVERY_CLAIM = ObjectRef(*CLAIM, "", "")


def lookups(stack: Stack, desired: Desired, live: Snapshot) -> Listing:
    """Where objects leave the stack: the claims that they may own, and the objects of a CRD that may go."""
    dropped = {ref: obj for ref, obj in live.objects.items() if ref not in desired.objects}
    if not dropped:
        return {}
    wanted = {_EVERY_CLAIM: "v1", ObjectRef(*STATEFUL_SET, "", ""): "apps/v1"}
    for ref, obj in dropped.items():
        if ref.type == CRD:
            wanted |= kind_defined_by(obj)
    return wanted


def kind_defined_by(crd: Obj) -> Listing:
    """The look-up of all objects of the CRD's kind."""
    spec = crd["spec"]
    # The stored version comes first, since it needs no conversion webhook.
    served = [each["name"] for each in sorted(spec["versions"], key=lambda v: not v.get("storage")) if each["served"]]
    return {ObjectRef(spec["group"], spec["names"]["kind"], "", ""): f"{spec['group']}/{name}" for name in served[:1]}


def check_removals(facts: Facts) -> Iterator[Finding]:
    """Refuse to lose data that `removals` does not give up, or that a pod is using."""
    used: set[str] = set()
    for ref, change in facts.changes.objects.items():
        if change.is_removal:
            used |= {facts.changes.target(ref), ref.qualified}
        if loss := _loss(facts, change):
            used |= {facts.changes.target(ref), ref.qualified}
            yield _judge_loss(facts, change, loss)
        if change.action == Action.DELETE and ref.type == NAMESPACE:
            yield from _check_namespace(facts, ref)
        if change.action == Action.DELETE and ref.is_custom and _EVERY_CLAIM in facts.live.forbidden:
            yield note(f"Whether {ref} owns claims was not checked, because you may not list them.")
    yield from _check_crds(facts)
    yield from _check_holders(facts)
    for target, wish in facts.stack.config.removals.items():
        if target not in used:
            advice = "Remove it, or it will let a later loss go." if wish == "delete" else "You can remove it."
            yield note(f"removals: {target} is not leaving the stack. {advice}")


def _check_holders(facts: Facts) -> Iterator[Finding]:
    """Say what stays for now. Refuse a deletion where what may need the object cannot be seen."""
    for ref, holders in facts.changes.held.items():
        yield note(
            f"{ref} has left the config, and stays while it is needed by {some(holders)}. A later `up` removes it."
        )
    for ref in filter(facts.is_deleted, facts.changes.objects):
        unread = sorted(each.kind for each in search_around([ref]).keys() & facts.live.forbidden)
        if unread and ref.type in HELD_KINDS and not facts.changes.wish(facts.stack, ref):
            yield refuse(
                f"{ref} is deleted, and you may not list each {some(unread)} that could need it.\n"
                f"  Grant that, as docs/read-only-role.yaml does, or add: {removals_line(facts, ref, 'delete')}"
            )


def _loss(facts: Facts, change: ObjectChange) -> str | None:
    """How the change loses stored data, as the rest of a sentence about the object. A Secret is no such store."""
    if change.loses_data and change.ref.type != SECRET:
        return "is deleted" if change.action == Action.DELETE else "must be replaced"
    policy = get(facts.desired.objects.get(change.ref), ("spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"))
    for field in change.fields:
        if (
            policy == "Delete"
            and field.path == REPLICAS
            and (field.live or 0) > (1 if field.wanted is None else field.wanted)
        ):
            return "is scaled down, which deletes claims"
    return None


def _judge_loss(facts: Facts, change: ObjectChange, loss: str) -> Finding:
    ref = change.ref
    if users := _pods_left_mounting(facts, change):
        return refuse(
            f"{ref} {loss}, and that cannot be while {some(users)} mounts it.\n"
            "  Stop those pods first, with an `up` of its own, or put back what the config had."
        )
    if holders := _claims_left_bound(facts, change):
        return refuse(
            f"{ref} {loss}, and that cannot be while it is bound to {some(holders)}.\n  Delete the claim first."
        )
    if facts.changes.wish(facts.stack, ref) == "delete":
        return warn(f"{ref} {loss}, and the data is lost, as `removals` allows.")
    other_way = (
        f"To leave it running: {removals_line(facts, ref, 'keep')}"
        if change.is_removal
        else "To keep it: undo the change."
    )
    give_up = removals_line(facts, ref, "delete")
    return refuse(f"{ref} {loss}, and the data would be lost.\n  To give it up: {give_up}\n  {other_way}")


def removals_line(facts: Facts, ref: ObjectRef, wish: str) -> str:
    return f"knative-stack:removals: {to_yaml({facts.changes.target(ref): wish}, inline=True).strip()}"


def _pods_left_mounting(facts: Facts, change: ObjectChange) -> list[Pod]:
    """The pods that mount a claim which goes with the object, and that are not gone by then."""
    if change.action not in (Action.DELETE, Action.REPLACE):
        return []
    live = facts.live
    # Deletions come in order, workloads first. A replacement comes before them all.
    leaving = [ref for ref in live.objects if change.is_removal and facts.is_deleted(ref)]
    going = [live.objects[ref] for ref in [change.ref, *leaving]]
    claims = claims_of(live.objects[change.ref], live.others)
    mounting = [pod for claim in claims for pod in pods_mounting(claim, live.pods)]
    return [pod for pod in mounting if not any(_runs(obj, pod) for obj in going)]


def _claims_left_bound(facts: Facts, change: ObjectChange) -> list[ObjectRef]:
    """The claim of a volume, unless it is deleted first. Kubernetes would hold the volume until it is."""
    live = facts.live.objects[change.ref]
    if change.ref.type != VOLUME or get(live, ("status", "phase")) != "Bound":
        return []
    return [claim for claim in claims_of(live, {}) if not (change.is_removal and facts.is_deleted(claim))]


def _runs(workload: Obj, pod: Pod) -> bool:
    ref = ObjectRef.of(workload)
    if ref.namespace != pod.namespace:
        return False
    if ref.type == KNATIVE_SERVICE:
        return pod.labels.get(SERVICE_LABEL) == ref.name
    if ref.type in WORKLOADS:
        return selects(get(workload, ("spec", "selector")) or {}, pod.labels)
    return ref.type == POD and ref.name == pod.name


def _check_namespace(facts: Facts, namespace: ObjectRef) -> Iterator[Finding]:
    staying = [*facts.desired.objects, *(r for r, c in facts.changes.objects.items() if c.action == Action.KEEP)]
    if inside := [ref for ref in [RECEIPT, *staying] if ref.namespace == namespace.name]:
        yield refuse(f"{namespace} is deleted, and would take {some(inside)} with it. Take it out of `removals`.")


def _check_crds(facts: Facts) -> Iterator[Finding]:
    """Refuse while objects that are not deleted need a CRD that is, or a controller that is uninstalled."""
    kinds: Listing = {}
    for ref, crd in facts.live.objects.items():
        if ref.type == CRD and (facts.is_deleted(ref) or ref in facts.changes.withdrawn):
            kinds |= kind_defined_by(crd)
    if unread := sorted(kinds.keys() & facts.live.forbidden):
        yield refuse(f"You may not list {some(ref.kind for ref in unread)}, so what would go with them is not known.")
    known = facts.desired.objects | facts.live.others
    instances = {ref: obj for ref, obj in known.items() if ref._replace(namespace="", name="") in kinds}
    # An object goes with its owner, and that is judged in its place. Knative makes some for each namespace.
    deleted = [obj for ref, obj in facts.live.objects.items() if facts.is_deleted(ref)]
    uids = {obj["metadata"].get("uid") for obj in [*instances.values(), *deleted]}
    remaining = [
        ref
        for ref, obj in instances.items()
        if not (facts.is_deleted(ref) or owner_uids(obj) & uids or _is_by_product(facts, ref, obj))
    ]
    if remaining:
        yield refuse(
            f"This change takes away what these objects need, and does not delete them: {some(remaining)}.\n"
            "  Delete them first, while their controller still runs."
        )


def _is_by_product(facts: Facts, ref: ObjectRef, obj: Obj) -> bool:
    """Whether Knative made the object for a namespace, or for a domain that this change deletes."""
    if ref.type == DOMAIN_CLAIM:
        return facts.is_deleted(ObjectRef(*DOMAIN_MAPPING, str(get(obj, ("spec", "namespace"))), ref.name))
    return any(owner["kind"] == "Namespace" for owner in obj["metadata"].get("ownerReferences", []))
