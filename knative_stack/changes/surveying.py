"""Decide which of others' objects must be read to check a change's removals. A change with none reads nothing."""

from knative_stack.changes.cascade import destroyed_by
from knative_stack.changes.changeset import ChangeSet
from knative_stack.changes.finalizers import destructive_finalizers
from knative_stack.changes.webhooks import removed_webhooks
from knative_stack.cluster.client import Client
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.cluster.survey import Survey
from knative_stack.desired import Desired
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.kube.objects import NAMESPACE, PVC, Listing, ObjectRef

# They record what has happened, and nobody misses them.
TRANSIENT_KINDS = (("", "Event"), ("events.k8s.io", "Event"), ("coordination.k8s.io", "Lease"))


def survey_removals(client: Client, desired: Desired, live: Snapshot, changes: ChangeSet) -> Survey:
    """Return what may be deleted with the destroyed objects, and the objects that lose a webhook."""
    survey, destroyed = Survey(), destroyed_by(changes)
    # An object can own others only in its own namespace. One that has no namespace can own them in any.
    wanted = {ObjectRef(*PVC, namespace, ""): "v1" for namespace in _namespaces_of(destroyed)}
    operated = [ref for ref in destroyed if _may_own_custom_resources(ref) and ref not in changes.withdrawn]
    for namespace in _namespaces_of(operated):
        wanted |= {ref: version for ref, version in _contents(client, survey, namespace).items() if not ref.is_built_in}
    survey.read(client, wanted)
    precious = [ref for ref, obj in survey.objects.items() if ref.type == PVC or destructive_finalizers(obj)]

    for ref in destroyed:
        if ref.type == NAMESPACE:
            survey.read(client, _contents(client, survey, ref.name))
    for webhook in removed_webhooks(desired, live, changes):
        for served in filter(webhook.serves, survey.discover(client)):
            if (served.group, served.kind) not in TRANSIENT_KINDS:
                survey.read(client, served.listing())
        if webhook.entry.get("namespaceSelector"):
            survey.read(client, {ObjectRef(*NAMESPACE, "", ""): "v1"})
    # This comes last, so that a list does not replace an owner that was read in full.
    survey.read_owners(client, precious, live.objects)
    return survey


def _namespaces_of(refs: list[ObjectRef]) -> set[str]:
    """Return the objects' namespaces, or only "" for all namespaces if one of the objects has none."""
    namespaces = {ref.namespace for ref in refs}
    return {""} if "" in namespaces else namespaces


def _may_own_custom_resources(ref: ObjectRef) -> bool:
    """Return whether an operator may have created others for it, as Knative creates a KafkaChannel for a Channel."""
    return not ref.is_built_in and ref.group != KNATIVE_SERVICE[0]


def _contents(client: Client, survey: Survey, namespace: str) -> Listing:
    """Return the look-ups of everything in one namespace or, for "", in the cluster."""
    wanted: Listing = {}
    for served in survey.discover(client):
        if (served.namespaced or not namespace) and (served.group, served.kind) not in TRANSIENT_KINDS:
            wanted |= served.listing(namespace)
    return wanted
