"""When each object that has left the config is deleted.

As a rule, deletions come last, once whatever may take over from the deleted objects is ready. There are two
exceptions: an object that keeps a declared one from becoming ready is deleted first, and one whose deletion cannot take
an app down waits for no app.
"""

from collections.abc import Iterator
from enum import IntEnum, auto
from itertools import groupby

from knative_stack.changes.cascade import owner_uids
from knative_stack.forecast.facts import Facts
from knative_stack.kinds import kind_of, not_ready
from knative_stack.knative.serving.names import DOMAIN_MAPPING
from knative_stack.kube.bookkeeping import RETAINED
from knative_stack.kube.objects import CRD, CRON_JOB, HPA, JOB, PDB, PVC, VOLUME, WEBHOOK_KINDS, Obj, ObjectRef
from knative_stack.kube.paths import get
from knative_stack.steps.webhooks import DeclaredWebhook
from knative_stack.steps.writes import QUOTA_KINDS

_POLICY_KINDS = [("admissionregistration.k8s.io", f"ValidatingAdmissionPolicy{end}") for end in ("", "Binding")]
_VALIDATING_WEBHOOK = ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration")
_HARMLESS_KINDS = (*QUOTA_KINDS, *_POLICY_KINDS, ("networking.k8s.io", "NetworkPolicy"), PDB, CRON_JOB, JOB)


class _Turn(IntEnum):
    """The order of the deletions that come last."""

    # Custom resources, and the objects that own some, are deleted while their controllers and webhooks still run.
    CUSTOM_RESOURCES = auto()
    # A webhook fails closed once its pods are gone.
    WEBHOOKS = auto()
    WORKLOADS = auto()
    # Its controller would create an aggregated ClusterRole again, to take out the rules of the roles that are deleted.
    AGGREGATED_ROLES = auto()
    OTHERS = auto()
    PVCS = auto()
    VOLUMES = auto()
    CRDS_AND_NAMESPACES = auto()


_LAST_KINDS = {PVC: _Turn.PVCS, VOLUME: _Turn.VOLUMES, **dict.fromkeys(RETAINED, _Turn.CRDS_AND_NAMESPACES)}


def in_the_way(facts: Facts) -> dict[ObjectRef, str]:
    """Return the objects that are deleted before any write, each with the reason."""
    return {ref: reason for ref in facts.deleted if (reason := next(_obstructions(facts, ref), None))}


def harmless(facts: Facts) -> list[ObjectRef]:
    """Return the objects that serve no request and hold no data, so that their deletion need not wait for any app."""
    # A deleted workload keeps its NetworkPolicies for as long as it runs, unless they may be what breaks another app.
    protected = {ref.namespace for ref in facts.deleted if kind_of(ref).rolls}
    protected -= {
        ref.namespace for ref in facts.desired.objects if ref.namespace in protected and _is_unready(facts, ref)
    }
    return [ref for ref in facts.deleted if ref.type in _HARMLESS_KINDS and ref.namespace not in protected]


def possible_successors(facts: Facts, deleted: list[ObjectRef]) -> frozenset[ObjectRef]:
    """Return the declared objects that must be ready before these are deleted.

    An app that this change does not touch, in a namespace that loses nothing, is left out. It may be broken.
    """
    declared = facts.desired.objects.keys() - facts.changes.finished
    if any(not ref.namespace or ref in facts.changes.withdrawn for ref in deleted):
        return frozenset(declared)
    namespaces, completed = {ref.namespace for ref in deleted}, facts.live.stored.objects_of(facts.stack.label)
    return frozenset(
        ref
        for ref in declared
        if ref.namespace in namespaces
        or ref in facts.changes.objects
        or ref in facts.desired.release.objects
        or ref not in completed
    )


def in_order(facts: Facts, deleted: list[ObjectRef]) -> Iterator[tuple[list[ObjectRef], frozenset[ObjectRef]]]:
    """Yield the objects in groups. Each group must be gone before the next is deleted, or a finalizer could hang.

    A group that stops controllers comes with the deleted CRDs, whose objects those controllers must finalize first.
    """
    custom = [obj for ref, obj in facts.live.others.items() if not ref.is_built_in] if deleted else []
    owners = {uid for obj in custom for uid in owner_uids(obj)}
    crds = frozenset(ref for ref in facts.deleted if ref.type == CRD)
    turns = {ref: _turn(facts, ref, owners) for ref in deleted}
    for turn, refs in groupby(sorted(deleted, key=turns.__getitem__), turns.__getitem__):
        group = list(refs)
        stops_controllers = any(ref.type in (CRD, *WEBHOOK_KINDS) or kind_of(ref).rolls for ref in group)
        yield group, crds if stops_controllers and turn > _Turn.CUSTOM_RESOURCES else frozenset()


def _turn(facts: Facts, ref: ObjectRef, owners_of_custom_resources: set[str]) -> _Turn:
    live = facts.live.objects[ref]
    is_users_owner = ref not in facts.changes.withdrawn and live["metadata"].get("uid") in owners_of_custom_resources
    needs_controllers = not ref.is_built_in or (is_users_owner and ref.type not in RETAINED)
    if needs_controllers and ref not in facts.desired.release.objects:
        return _Turn.CUSTOM_RESOURCES
    if ref.type in WEBHOOK_KINDS:
        return _Turn.WEBHOOKS
    if kind_of(ref).pod or ref.type == HPA:
        return _Turn.WORKLOADS
    if "aggregationRule" in live:
        return _Turn.AGGREGATED_ROLES
    return _LAST_KINDS.get(ref.type, _Turn.OTHERS)


def _obstructions(facts: Facts, ref: ObjectRef) -> Iterator[str]:
    """Yield each reason why a declared object may not be written, or become ready, while this one exists."""
    declared = facts.desired.objects
    written = [other for other in facts.changes.objects if other in declared]
    if ref.type in QUOTA_KINDS and any(other.namespace == ref.namespace for other in written):
        yield f"it could reject what this change writes in the namespace {ref.namespace}"
    # A policy that is only renamed stays until its successor is there.
    if ref.type in _POLICY_KINDS and written and not any(other.type in _POLICY_KINDS for other in written):
        yield "it could reject what this change writes"
    is_users_webhook = ref.type == _VALIDATING_WEBHOOK and ref not in facts.changes.withdrawn
    if is_users_webhook and not any(other.type == _VALIDATING_WEBHOOK for other in written):
        hooks = [DeclaredWebhook(facts, ref, hook) for hook in facts.live.objects[ref].get("webhooks") or []]
        yield from (f"it could reject {other}" for other in written if any(hook.intercepts(other) for hook in hooks))
    if ref.type == DOMAIN_MAPPING:
        successors = (other for other in declared if other.type == DOMAIN_MAPPING and other.name == ref.name)
        yield from (f"{other} takes over the same domain. Its requests fail in between" for other in successors)
    if ports := _host_ports(ref, facts.live.objects[ref]):
        for other, obj in declared.items():
            # A workload that is ready and stays as it is has the port on other nodes.
            if (shared := sorted(ports & _host_ports(other, obj))) and (other in written or _is_unready(facts, other)):
                yield f"{other} needs the same host port, {shared[0][0]}. Requests to that port fail in between"


def _is_unready(facts: Facts, ref: ObjectRef) -> bool:
    return ref in facts.live.objects and not_ready(facts.live.objects[ref]) is not None


def _host_ports(ref: ObjectRef, obj: Obj) -> set[tuple[int, str]]:
    """Return each port and protocol that the object's pods occupy on their nodes."""
    at = kind_of(ref).pod
    pod = (get(obj, at) or {}) if at else {}
    field = "containerPort" if pod.get("hostNetwork") else "hostPort"
    ports = (port for container in pod.get("containers") or [] for port in container.get("ports") or [])
    return {(port[field], port.get("protocol") or "TCP") for port in ports if port.get(field)}
