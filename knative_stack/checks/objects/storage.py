"""PVCs that can never be bound, and PVCs that differ from their StatefulSet's template."""

import json
import re
import shlex
from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, some, warn
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.desired import Desired
from knative_stack.kube.objects import PVC, STATEFUL_SET, VOLUME, Listing, Obj, ObjectRef, Objects
from knative_stack.kube.paths import Path, get
from knative_stack.kube.quantity import is_quantity, value_of
from knative_stack.kube.storage import STORAGE_CLASS, SUPPLY, is_bound, why_never_bound

_TEMPLATES: Path = ("spec", "volumeClaimTemplates")
_SIZE: Path = ("spec", "resources", "requests", "storage")
_CLASS: Path = ("spec", "storageClassName")


def lookups(desired: Desired, live: Snapshot) -> Listing:
    """Return the look-ups of the PVCs of StatefulSets and, if a PVC needs binding, of StorageClasses and PVs."""
    wanted = {_pvcs_beside(ref): "v1" for ref in _stateful_sets(desired)}
    return wanted | (SUPPLY if any(_pvcs_to_bind(desired, live)) else {})


def check_storage_classes(facts: Facts) -> Iterator[Finding]:
    """Warn of a PVC that no class or volume can serve. A controller that this change installs may yet create one."""
    pvcs = list(_pvcs_to_bind(facts.desired, facts.live))
    if not pvcs or SUPPLY.keys() & facts.live.forbidden:
        return
    supply = facts.objects_after(STORAGE_CLASS) | facts.objects_after(VOLUME)
    for ref, pvc in pvcs:
        if reason := why_never_bound(pvc, supply):
            yield warn(f"{ref} can never become ready, and `up` will fail at it: {reason}. Fix storageClassName.")


def _pvcs_to_bind(desired: Desired, live: Snapshot) -> Iterator[tuple[ObjectRef, Obj]]:
    """Yield each unbound PVC and each template of a new StatefulSet, with the object that declares it."""
    for ref, obj in desired.objects.items():
        if ref.type == PVC and not is_bound(live.objects.get(ref, {})):
            yield ref, obj
        elif ref.type == STATEFUL_SET and ref not in live.objects and get(obj, ("spec", "replicas")) != 0:
            yield from ((ref, template) for template in get(obj, _TEMPLATES) or [])


def check_pvc_templates(facts: Facts) -> Iterator[Finding]:
    """Warn of existing PVCs that lack a template's size or class. Kubernetes applies a template to new PVCs only."""
    for ref, stateful_set in _stateful_sets(facts.desired).items():
        change = facts.changes.objects.get(ref)
        if change and change.loses_data:
            continue  # Its PVCs are deleted, and then created from the new templates.
        if _pvcs_beside(ref) in facts.live.forbidden:
            if any(field.path[:2] == _TEMPLATES for field in facts.changes.fields(ref)) and ref in facts.live.objects:
                yield warn(
                    f"{ref} has new volumeClaimTemplates, but its existing PVCs are not resized or otherwise changed.\n"
                    "  To resize one, raise its own spec.resources.requests.storage with `kubectl edit`."
                )
            continue
        for template in stateful_set["spec"]["volumeClaimTemplates"]:
            pvcs = _pvcs_made_from(facts, ref, template)
            yield from _check_sizes(facts, ref, template, pvcs)
            wanted = get(template, _CLASS)
            others = [pvc for pvc, obj in pvcs.items() if get(obj, _CLASS) != wanted]
            if wanted and others and change and change.fixed:
                yield warn(
                    f"{ref} asks for the StorageClass {wanted}, but existing PVCs keep theirs: {some(others)}.\n"
                    "  To move one, back up its data, delete the PVC and its pod, and restore the data to the new PVC."
                )


def _check_sizes(facts: Facts, ref: ObjectRef, template: Obj, pvcs: Objects) -> Iterator[Finding]:
    size = get(template, _SIZE)
    if not is_quantity(size):
        return
    smaller = {pvc: get(obj, _SIZE) for pvc, obj in pvcs.items() if value_of(get(obj, _SIZE)) < value_of(str(size))}
    if not smaller:
        return
    patch = shlex.quote(json.dumps({"spec": {"resources": {"requests": {"storage": str(size)}}}}))
    commands = "".join(f"\n    {pvc.kubectl('patch', facts.live.context)} -p {patch}" for pvc in smaller)
    yield warn(
        f"{ref} asks for {size} in volumeClaimTemplates, but existing PVCs are not resized: "
        f"{some(f'{pvc} keeps {kept}' for pvc, kept in smaller.items())}.\n"
        f"  To resize them, make sure that their StorageClass has allowVolumeExpansion: true, and run:{commands}"
    )


def _stateful_sets(desired: Desired) -> Objects:
    """Return the declared StatefulSets that have PVC templates."""
    return {ref: obj for ref, obj in desired.objects.items() if ref.type == STATEFUL_SET and get(obj, _TEMPLATES)}


def _pvcs_beside(ref: ObjectRef) -> ObjectRef:
    """Return the look-up of all PVCs in the object's namespace."""
    return ObjectRef(*PVC, ref.namespace, "")


def _pvcs_made_from(facts: Facts, stateful_set: ObjectRef, template: Obj) -> Objects:
    """Return the template's live PVCs, without those that the stack declares or deletes itself."""
    name = re.compile(re.escape(f"{get(template, ('metadata', 'name'))}-{stateful_set.name}-") + r"\d+")
    return {
        ref: obj
        for ref, obj in facts.objects_after(PVC).items()
        if ref.namespace == stateful_set.namespace and name.fullmatch(ref.name) and ref not in facts.desired.objects
    }
