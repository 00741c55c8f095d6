"""Work out which delegate scopes allow each step of a change.

`up` derives the steps from the config and the cluster, and never from a record. `redeclaration.py` adds the needs that
come from differences between the config and that of the last completed change.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from knative_stack.approval.checked import checked, is_image, is_revision_name, is_split, kind_named_in, may_have_pods
from knative_stack.changes import Action
from knative_stack.changes.consumers import PROTECTED_WHILE_IN_USE
from knative_stack.changes.rolls import ON_REVISION
from knative_stack.changes.summary import Change, Data, FieldChange, ObjectSummary, optional
from knative_stack.config.approval import DelegateConfig, Scope
from knative_stack.config.values import DIGEST, REPOSITORY
from knative_stack.knative.serving.names import REVISION
from knative_stack.kube.objects import JOB, NAMESPACE
from knative_stack.kube.paths import show

# The settings that can loosen a check, or change what `up` does, without changing any object. `discard` and `removals`
# are not listed, because each use of one of their entries is a step that must be signed.
GATE_SETTINGS = (
    "capacity.reserve",
    "gateway.probe",
    "ignore",
    "kubernetesMinVersion",
    "orphan",
    "restartOnChange",
    "uninstall",
)


class Need(Data):
    """One part of a change, and the scopes of which any one allows it. With none, only an approver may sign it."""

    step: str
    scopes: list[Scope] = []
    # The namespace that the scope must cover. "" is the whole cluster. None leaves it to the change's other needs.
    namespace: str | None = optional(None)


APPROVER_ONLY = Need(step="the cluster is signed as it is")
REBUILD = Need(step="the stack is rebuilt on a new cluster", scopes=[Scope.EMERGENCY], namespace="")


def is_rebuild(change: Change) -> bool:
    """Return whether the change is a rebuild: delegates are in force without a receipt. See `rebuild.py`."""
    return change.follows is None and bool(change.approvers.delegates_before)


def need(step: str, *scopes: Scope, namespace: str | None = "") -> Need:
    """Return a need that any of the scopes meets. The scope `emergency` is always added to them."""
    return Need(step=step, scopes=[*scopes, Scope.EMERGENCY], namespace=namespace)


def need_for(target: str, what: str, *scopes: Scope) -> Need:
    """Return the need for a step on one object.

    `target` is the object's name as a report prints it. A Namespace object counts as being in its own namespace.
    """
    kind, *names = target.split("/")
    is_namespaced = len(names) > 1 or kind == NAMESPACE[1]
    return need(f"{target} {what}", *scopes, namespace=names[0] if names and is_namespaced else "")


def step_needs(
    change: Change, workloads: Collection[str], redeclared: Collection[str], in_use: Collection[str], *, restores: bool
) -> list[Need]:
    """Return the scopes that each step of the change needs.

    `workloads` are the user's objects that run containers, and `redeclared` are those whose image or traffic split has
    changed in the config. `in_use` are the objects that left the config earlier, but were still needed then.
    `restores` means that the config is otherwise that of the last completed change, so a write only restores it.
    """
    needs = [need(f"{each.path} is changed in the config") for each in change.settings if each.path in GATE_SETTINGS]
    if change.approvers.differ:
        needs.append(Need(step="the approval settings are changed"))
    restoring = [Scope.RESTORE] if restores else []
    for entry in change.objects:
        if restores and _follows_from_a_split(entry, in_use):
            needs.append(need_for(entry.object, f"is {entry.action}", Scope.IMAGE, Scope.TRAFFIC, Scope.RESTORE))
        else:
            needs += _object_needs(entry, entry.object in workloads, entry.object in redeclared, restoring)
    return needs


def evident_needs(change: Change, previous: Change | None) -> list[Need]:
    """Return the needs that can be proved from a record alone. `previous` is the change that it follows, if known.

    A record does not contain the config. So any step that could be restoring the last completed change is assumed to.
    """
    if is_rebuild(change):
        return [REBUILD]
    workloads = {entry.object for entry in change.objects if may_have_pods(entry) and not entry.upstream}
    is_same_config = previous is not None and previous.desired == change.desired
    in_use = {
        entry.object for entry in change.objects if kind_named_in(entry) in {kind for _, kind in PROTECTED_WHILE_IN_USE}
    }
    needs = step_needs(checked(change), workloads, () if is_same_config else workloads, in_use, restores=True)
    if previous and not is_same_config:
        step = "the config differs from that of the last completed change"
        needs.append(need(step, Scope.IMAGE, Scope.TRAFFIC, namespace=None))
    return needs


def beyond(delegate: DelegateConfig, needs: Sequence[Need], *, emergency: bool) -> list[Need]:
    """Return the needs that the delegate's signature does not meet. `emergency` is whether it was signed as one."""
    granted = set(delegate.may)
    if not emergency:
        granted.discard(Scope.EMERGENCY)
    return [need for need in needs if granted.isdisjoint(need.scopes) or not delegate.reaches(need.namespace)]


def repository_of(image: str) -> str:
    """Return the image's registry and path, without tag and digest. A malformed image is returned unchanged."""
    name = re.sub(rf"{DIGEST}\Z", "", image)
    # A colon before the last slash starts a registry's port, and not a tag.
    name = re.sub(r":\w[-\w.]*\Z", "", name, flags=re.ASCII)
    return name if re.fullmatch(REPOSITORY, name, re.ASCII) else image


def _follows_from_a_split(entry: ObjectSummary, in_use: Collection[str]) -> bool:
    """Return whether the step can be a side effect of moving traffic.

    Such a step deletes an object that was kept for a revision with traffic, or restarts a revision that gains traffic.
    """
    is_restart = kind_named_in(entry) == REVISION[1] and [field.path for field in entry.fields] == [show(ON_REVISION)]
    return (entry.action == Action.DELETE and entry.object in in_use) or (entry.action == Action.CHANGE and is_restart)


def _object_needs(
    entry: ObjectSummary, is_workload: bool, is_redeclared: bool, restoring: list[Scope]
) -> Iterator[Need]:
    """Yield a need for each step that `up` would take on one object."""
    name = entry.object
    if entry.loses_data:
        yield need_for(name, f"is {entry.action}, and its data is lost")
    elif entry.action == Action.KEEP:
        yield need_for(name, "is orphaned")
    elif entry.action != Action.CHANGE:
        ships = is_workload and _runs_another_image(entry, is_redeclared=is_redeclared and bool(restoring))
        yield need_for(name, f"is {entry.action}", *([Scope.IMAGE] if ships else []), *restoring)
    elif not entry.fields:
        # `needs_of` adds a separate need for the image or traffic split that changed in the config.
        yield need_for(name, "is written again", *([Scope.IMAGE, Scope.TRAFFIC] if is_redeclared else []), *restoring)
    else:
        has_another_tag = any(map(_is_another_tag, entry.fields))
        for field in entry.fields:
            delegated = _scopes_of_field(field, has_another_tag) if is_workload else []
            yield need_for(name, f"{field.path} is changed", *delegated, *restoring)


def _scopes_of_field(field: FieldChange, has_another_tag: bool) -> list[Scope]:
    """Return the scopes, other than `restore`, that allow this change to a field of a live workload."""
    if is_split(field):
        return [Scope.TRAFFIC]
    return [Scope.IMAGE] if _is_another_tag(field) or (is_revision_name(field) and has_another_tag) else []


def _runs_another_image(entry: ObjectSummary, *, is_redeclared: bool) -> bool:
    """Return whether the workload is created or replaced only because its image has another tag or digest.

    A Job's image is immutable. So the Job is replaced, or is created if its TTL has already deleted it.
    """
    if entry.action == Action.CREATE:
        return is_redeclared and kind_named_in(entry) == JOB[1]
    return entry.action == Action.REPLACE and bool(entry.fields) and all(map(_is_another_tag, entry.fields))


def _is_another_tag(field: FieldChange) -> bool:
    """Return whether the field is a container's image, and the change keeps the image's repository."""
    return is_image(field) and repository_of(str(field.old)) == repository_of(str(field.new))
