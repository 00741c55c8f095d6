"""Decide whether live objects are ready, for both `up` and `verify`.

An object's own status decides, except in three cases where it is not enough: a custom resource that no controller has
reconciled, a PVC that is not bound, and a Knative Service, which stays Ready even when its revision can no longer
start.
"""

from collections.abc import Container, Iterator

from knative_stack.cluster.client import Client
from knative_stack.cluster.diagnosis import is_ready_pod, pod_causes, revision_pods
from knative_stack.cluster.secrecy import Censor
from knative_stack.cluster.snapshot import look_up
from knative_stack.kinds import has_readiness, kind_of, not_ready
from knative_stack.kinds.references import lack_of, listing_of, references
from knative_stack.knative.serving.names import KNATIVE_SERVICE, SERVICE_API_VERSION
from knative_stack.knative.serving.traffic import routed_revisions
from knative_stack.kube.objects import CRD, CRD_API_VERSION, PVC, Obj, ObjectRef, Objects, condition
from knative_stack.kube.status import NotReady, promises_ready
from knative_stack.kube.storage import SUPPLY, is_bound, pvc_readiness

Problems = dict[ObjectRef, NotReady]

_ROUTED = "serving.knative.dev/routingState=active"


def unready(client: Client, live: Objects, declared: Container[ObjectRef], *, https: bool = False) -> Problems:
    """Return the objects that are not ready. The `declared` ones are assumed to exist, since the report covers them.

    With `https`, a public Service or domain is ready only once it has its certificate.
    """
    with_readiness = {ref: obj for ref, obj in live.items() if has_readiness(ref)}
    problems = {ref: problem for ref, obj in with_readiness.items() if (problem := not_ready(obj, https=https))}
    problems = dict(_unseen(client, with_readiness)) | dict(_unbound(client, with_readiness)) | problems
    services = {ref: obj for ref, obj in with_readiness.items() if ref.type == KNATIVE_SERVICE}
    if services:
        problems = dict(_without_working_pods(client, services)) | problems
        for ref, reason in _unable_to_start(client, services, declared):
            problems[ref] = NotReady(reason, final=ref in problems and problems[ref].final)
    return {ref: problems[ref] for ref in live if ref in problems}


def _unseen(client: Client, objects: Objects) -> Iterator[tuple[ObjectRef, NotReady]]:
    """Yield each custom resource that has no Ready condition, although its CRD has a printer column for one."""
    crds = {}
    for ref, obj in objects.items():
        is_silent = not (ref.is_built_in or kind_of(ref).readiness or condition(obj, "Ready"))
        if is_silent and (served := client.resource(obj["apiVersion"], ref.kind)):
            crds[ref] = ObjectRef(*CRD, "", f"{served['name']}.{ref.group}")
    found, _ = look_up(client, dict.fromkeys(crds.values(), CRD_API_VERSION))
    for ref, crd in crds.items():
        if crd in found and promises_ready(found[crd], objects[ref]["apiVersion"]):
            yield ref, NotReady("no controller has reconciled it yet")


def _unbound(client: Client, objects: Objects) -> Iterator[tuple[ObjectRef, NotReady]]:
    """Yield each PVC that has no volume, unless it is only waiting for its first pod."""
    pvcs = {ref: obj for ref, obj in objects.items() if ref.type == PVC and not is_bound(obj)}
    supply, forbidden = look_up(client, SUPPLY if pvcs else {})
    for ref, pvc in pvcs.items():
        if forbidden:
            yield ref, NotReady("it has no volume, and you may not list the StorageClasses and volumes to see why")
        elif problem := pvc_readiness(pvc, supply):
            yield ref, problem


def _without_working_pods(client: Client, services: Objects) -> Iterator[tuple[ObjectRef, NotReady]]:
    """Yield each Service with a routed revision whose pods all fail. A pod that is only starting is not failing."""
    pods, censor = revision_pods(client), Censor(client)
    for ref, service in services.items():
        for revision in routed_revisions(service):
            own = pods.get(revision, [])
            if not any(map(is_ready_pod, own)) and pod_causes(client, own, censor):
                yield ref, NotReady(f"its revision {revision.name} has traffic, and no pod that is ready")


def _unable_to_start(
    client: Client, services: Objects, declared: Container[ObjectRef]
) -> Iterator[tuple[ObjectRef, str]]:
    """Yield each Service with a routed revision whose next pod would not find what it needs, with the reason."""
    revisions: dict[ObjectRef, Obj] = {
        ObjectRef.of(obj): obj for obj in client.each(SERVICE_API_VERSION, "Revision", labelSelector=_ROUTED)
    }
    needs = [
        (ref, revision, reference)
        for ref, service in services.items()
        for revision in routed_revisions(service)
        for reference in references(revision, revisions.get(revision, {}))
        if reference.target not in declared
    ]
    found, forbidden = look_up(client, listing_of(reference.target for _, _, reference in needs))
    for ref, revision, reference in needs:
        if reference.target not in forbidden and (lack := lack_of(reference, found.get(reference.target))):
            yield ref, f"its revision {revision.name} has traffic, and cannot start a pod: {lack}"
