"""The workloads whose running pods keep the old value of something that the change alters or deletes."""

from knative_stack.changes import Action
from knative_stack.forecast.planned import PlannedChange
from knative_stack.kinds import kind_of
from knative_stack.kinds.references import keys_of, uses_of
from knative_stack.kube.objects import CONFIG_MAP, SECRET, ObjectRef
from knative_stack.kube.paths import changes_template


def left_behind(facts: PlannedChange) -> dict[ObjectRef, list[ObjectRef]]:
    """Return, for each changed ConfigMap or Secret of the user's, the workloads that use it and do not restart."""
    changes, live = facts.changes, facts.live.objects
    keys = {
        ref: keys_of(live[ref]) if change.action == Action.DELETE else change.data_keys
        for ref, change in changes.objects.items()
        if ref.type in (CONFIG_MAP, SECRET) and ref in live and ref not in facts.desired.release.objects
    }
    declared = [(ref, obj) for ref, obj in facts.desired.objects.items() if kind_of(ref).rolls and ref in live]
    readers: dict[ObjectRef, set[ObjectRef]] = {}
    for name, obj in [*declared, *changes.undeclared_consumers] if keys else ():
        if name in changes.rolls.reasons or changes_template(field.path for field in changes.fields(name)):
            continue
        for use in uses_of(obj):
            if any(map(use.covers, keys.get(use.reference.target, ()))):
                readers.setdefault(use.reference.target, set()).add(name)
    return {source: sorted(names) for source, names in readers.items()}
