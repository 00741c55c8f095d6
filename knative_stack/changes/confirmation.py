"""Whether an object that was written came out as the report said."""

from collections.abc import Iterator

from knative_stack.changes.changeset import Action, ChangeSet
from knative_stack.changes.deviations import Deviation, deviations, is_stored_form
from knative_stack.desired.secrets import as_comparable
from knative_stack.kube.bookkeeping import is_redeclared
from knative_stack.kube.display import as_shown, masked, short_path
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.ownership import ownership
from knative_stack.kube.paths import get


def surprises(changes: ChangeSet, declared: Obj, before: Obj | None, after: Obj | None) -> Iterator[str]:
    """A sentence for each way in which `after` is not what the change promised."""
    change = changes.objects[ObjectRef.of(declared)]
    if after is None:
        yield f"{change.ref} does not exist. Run pulumi up again, without --target, or find out what deletes it."
        return
    if is_redeclared(after, declared):
        yield f"{change.ref} was not written. Run pulumi up again, without --target."
        return
    if before and change.action != Action.REPLACE and before["metadata"]["uid"] != after["metadata"]["uid"]:
        yield f"{change.ref} was deleted and made anew, which the report did not list."
    wanted = changes.as_written(declared, after)
    after = as_comparable(after, wanted)
    yield from altered_fields(wanted, after)
    for field in change.fields:
        was_to_go = field.addition and field.wanted is None and change.action != Action.CREATE
        # What nobody owns after the write, the cluster has filled in again, as it would in a new object.
        holder = ownership(after, field.path)
        if was_to_go and get(after, field.path) == field.live and holder.has_other_managers:
            yield f"{change.ref}: {short_path(field.path)} was to be removed, and {holder} keeps it."


def altered_fields(wanted: Obj, stored: Obj) -> Iterator[str]:
    """A sentence for each declared value that did not land."""
    ref = ObjectRef.of(wanted)
    for deviation in deviations(stored, wanted):
        if not deviation.addition and not is_stored_form(ref, deviation):
            found, declared = (as_shown(masked(ref, deviation.path, v)) for v in (deviation.live, deviation.wanted))
            yield f"{ref}: {short_path(deviation.path)} is {found}, not {declared}. {_cause(deviation)}"


def stored_forms(wanted: Obj, after: Obj) -> list[str]:
    """The fingerprints of what the cluster has just made of the declared values: left out, respelt or added to.

    Only these tell a later comparison that such a value was not removed by hand, and was never declared.
    """
    found = deviations(as_comparable(after, wanted), wanted)
    ours = [each for each in found if not each.addition or (each.in_atomic_value and each.owner.ours)]
    return sorted(each.fingerprint for each in ours if not each.foldable)


def _cause(deviation: Deviation) -> str:
    """What changes a value on its way in leaves the stack its manager."""
    if deviation.owner.managers and not deviation.owner.ours:
        return f"{deviation.owner} has set it. Declare that value, or stop what sets it."
    if deviation.live is None:
        return "The cluster does not store it: its feature may be off, or admission removes it. Stop declaring it."
    return "An admission webhook or policy changes it. Declare that value, or exempt the object."
