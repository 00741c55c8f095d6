"""Checks of the objects that leave the stack: CRDs that still have objects, objects in use, and unused entries."""

from collections.abc import Iterator

from knative_stack.changes import Action, retention
from knative_stack.changes.cascade import owner_uids
from knative_stack.changes.consumers import PROTECTED_WHILE_IN_USE, search_around
from knative_stack.checks.findings import Facts, Finding, note, refuse, some
from knative_stack.checks.objects.data_loss import check_losses, losses_of
from knative_stack.checks.objects.namespaces import check_deleted_namespaces
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.desired import Desired
from knative_stack.knative.serving.names import DOMAIN_CLAIM, DOMAIN_MAPPING
from knative_stack.kube.objects import CRD, Listing, Obj, ObjectRef, to_yaml
from knative_stack.kube.paths import get


def lookups(desired: Desired, live: Snapshot) -> Listing:
    """Return the look-ups of the objects of each CRD that has left the config, and those that `retention` needs."""
    wanted = retention.lookups(desired)
    for ref, obj in live.objects.items():
        if ref.type == CRD and ref not in desired.objects:
            wanted |= kind_defined_by(obj)
    return wanted


def kind_defined_by(crd: Obj) -> Listing:
    """Return the look-up of all objects of the CRD's kind."""
    spec = crd["spec"]
    # The stored version comes first, since it needs no conversion webhook.
    served = [each["name"] for each in sorted(spec["versions"], key=lambda v: not v.get("storage")) if each["served"]]
    return {ObjectRef(spec["group"], spec["names"]["kind"], "", ""): f"{spec['group']}/{name}" for name in served[:1]}


def removals_line(facts: Facts, ref: ObjectRef, wish: str) -> str:
    """Return the line of config that gives the object this entry under `removals`."""
    return f"knative-stack:removals: {to_yaml({facts.changes.target(ref): wish}, inline=True).strip()}"


def check_removals(facts: Facts) -> Iterator[Finding]:
    """Check every deletion and replacement, and every entry of `removals`."""
    losses = list(losses_of(facts))
    yield from check_losses(facts, losses)
    yield from check_deleted_namespaces(facts)
    yield from _check_crds(facts)
    yield from _check_objects_in_use(facts)
    leaving = [ref for ref, change in facts.changes.objects.items() if change.is_removal]
    yield from _note_unused_entries(facts, [*leaving, *(loss.ref for loss in losses)])


def _note_unused_entries(facts: Facts, affected: list[ObjectRef]) -> Iterator[Finding]:
    used = {key for ref in affected for key in facts.changes.removal_keys(ref)}
    advice = {"delete": "Remove that, or it will allow a later loss of data.", "keep": "You can remove that."}
    for wish, next_step in advice.items():
        if keys := [key for key, value in facts.stack.config.removals.items() if value == wish and key not in used]:
            yield note(f"removals: nothing that leaves the stack matches {some(keys)}. {next_step}")


def _check_objects_in_use(facts: Facts) -> Iterator[Finding]:
    """Say which objects stay because they are in use. Refuse a deletion if the object's users cannot be listed."""
    for ref, users in facts.changes.in_use.items():
        yield note(
            f"{ref} has left the config, and stays while it is needed by {some(users)}. A later `up` removes it."
        )
    for ref, change in facts.changes.objects.items():
        if (
            change.action != Action.DELETE
            or ref.type not in PROTECTED_WHILE_IN_USE
            or facts.changes.wish(facts.stack, ref)
        ):
            continue
        if unread := sorted(each.kind for each in search_around([ref]).keys() & facts.live.forbidden):
            yield refuse(
                f"{ref} is deleted, and you may not list each {some(unread)} that could need it.\n"
                f"  Grant that, as docs/read-only-role.yaml does, or add: {removals_line(facts, ref, 'delete')}"
            )


def _check_crds(facts: Facts) -> Iterator[Finding]:
    """Refuse to delete a CRD, or to uninstall its controller, while objects of its kind remain."""
    kinds: Listing = {}
    for ref, crd in facts.live.objects.items():
        if ref.type == CRD and (facts.is_deleted(ref) or ref in facts.changes.withdrawn):
            kinds |= kind_defined_by(crd)
    if unread := sorted(kinds.keys() & facts.live.forbidden):
        yield refuse(
            f"You may not list {some(ref.kind for ref in unread)}, so it is not known which objects would be deleted "
            "with their CRDs.\n  Grant `list` on those kinds, as docs/read-only-role.yaml does for others."
        )
    known = facts.desired.objects | facts.live.others
    instances = {ref: obj for ref, obj in known.items() if ref._replace(namespace="", name="") in kinds}
    # An object whose owner is among these is deleted with that owner, so only the owner is checked.
    deleted = [obj for ref, obj in facts.live.objects.items() if facts.is_deleted(ref)]
    uids = {obj["metadata"].get("uid") for obj in [*instances.values(), *deleted]}
    remaining = [
        ref
        for ref, obj in instances.items()
        if not (facts.is_deleted(ref) or owner_uids(obj) & uids or _is_by_product(facts, ref, obj))
    ]
    if remaining:
        yield refuse(
            f"This change removes what these objects need, and does not delete them: {some(remaining)}.\n"
            "  Delete them first, while their controller still runs."
        )


def _is_by_product(facts: Facts, ref: ObjectRef, obj: Obj) -> bool:
    """Return whether Knative made the object for a namespace, or for a domain that this change deletes."""
    if ref.type == DOMAIN_CLAIM:
        return facts.is_deleted(ObjectRef(*DOMAIN_MAPPING, str(get(obj, ("spec", "namespace"))), ref.name))
    return any(owner["kind"] == "Namespace" for owner in obj["metadata"].get("ownerReferences", []))
