"""Whether an object that was written came out as the report said."""

from collections.abc import Iterator

from knative_stack.changes.changeset import Action, ObjectChange
from knative_stack.changes.deviations import Deviation, deviations
from knative_stack.changes.ownership import ownership
from knative_stack.desired.secrets import as_comparable
from knative_stack.kube.display import as_shown, masked, short_path
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import get


def surprises(change: ObjectChange, wanted: Obj, before: Obj | None, after: Obj | None) -> Iterator[str]:
    """A sentence for each way in which `after` is not what the change promised."""
    if after is None:
        yield f"{change.ref} is gone. Find out what deletes it, then run pulumi up again."
        return
    if before and change.action != Action.REPLACE and before["metadata"]["uid"] != after["metadata"]["uid"]:
        yield f"{change.ref} was deleted and made anew, which the report did not list."
    after = as_comparable(after, wanted)
    yield from altered_fields(change, wanted, after)
    for field in change.fields:
        was_to_go = field.addition and field.wanted is None and change.action != Action.CREATE
        if was_to_go and get(after, field.path) == field.live:
            holder = str(ownership(after, field.path)) or "the API server"
            yield f"{change.ref}: {short_path(field.path)} was to be removed, and {holder} keeps it."


def altered_fields(change: ObjectChange, wanted: Obj, stored: Obj) -> Iterator[str]:
    """A sentence for each declared value that the API server stored differently."""
    for deviation in deviations(stored, wanted):
        if not deviation.addition:
            found, declared = (
                as_shown(masked(change.ref, deviation.path, v)) for v in (deviation.live, deviation.wanted)
            )
            yield (
                f"{change.ref}: {short_path(deviation.path)} is {found}, not {declared}. {_changed_by(deviation)} "
                "Declare that value, or exempt the object; until then each `up` writes it again."
            )


def _changed_by(deviation: Deviation) -> str:
    """Admission changes a value on its way in, so the stack stays its manager."""
    if deviation.owner.ours or not deviation.owner.managers:
        return "An admission webhook or policy changes it."
    return f"{deviation.owner} changed it."
