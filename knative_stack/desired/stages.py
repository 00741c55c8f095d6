"""The order in which objects are applied."""

from enum import IntEnum, auto

from knative_stack.kinds import kind_of
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.kube.objects import CRD, HPA, JOB, NAMESPACE, REPLICATED, WEBHOOK_KINDS, ObjectRef
from knative_stack.releases import Release


class Stage(IntEnum):
    """The stages of an `up`, in order. `stage_of` assigns most of them, and the planner the rest."""

    CRDS = auto()
    NAMESPACES = auto()
    # ServiceAccounts, RBAC, Kubernetes Services and whatever else a workload needs before it starts.
    FOUNDATION = auto()
    # The release's objects that its own webhooks validate, such as the ConfigMaps that its pods read at startup.
    SETTINGS = auto()
    WORKLOADS = auto()
    # Webhook configurations fail closed, so they come after the webhook's Deployment.
    WEBHOOKS = auto()
    # If the webhook is down, the settings that it validates must wait until the workload changes have fixed it.
    SETTINGS_AFTER_REPAIR = auto()
    # The objects that the config adds, except those of FOUNDATION and Knative Services.
    EXTRAS = auto()
    # Added objects that one of the release's webhooks validates, such as DomainMappings.
    INTERCEPTED_EXTRAS = auto()
    # Revisions that are restarted in place.
    RESTARTS = auto()
    SERVICES = auto()
    # A feature flag can be turned off only after the Services that used it have been updated.
    FLAGS_AFTER_SERVICES = auto()
    # A binding makes a controller write to a Service, so it comes after the stack's own write to that Service.
    BINDINGS_AFTER_SERVICES = auto()
    # The release's Jobs. They need every rollout to be over, and the webhooks to answer.
    JOBS = auto()


_STAGE_OF_TYPE = {CRD: Stage.CRDS, NAMESPACE: Stage.NAMESPACES, KNATIVE_SERVICE: Stage.SERVICES}


def stage_of(ref: ObjectRef, release: Release) -> Stage:
    """Return the stage in which the object is applied, whether it comes from the release or from the config."""
    if ref.type in _STAGE_OF_TYPE:
        return _STAGE_OF_TYPE[ref.type]
    if ref not in release.objects:
        return Stage.FOUNDATION if kind_of(ref).is_foundation else Stage.EXTRAS
    if ref.type in (*REPLICATED, HPA):
        return Stage.WORKLOADS
    if ref.type in WEBHOOK_KINDS:
        return Stage.WEBHOOKS
    if ref.type == JOB:
        return Stage.JOBS
    is_intercepted = any(webhook.intercepts(ref) for webhook in release.webhooks)
    return Stage.SETTINGS if is_intercepted else Stage.FOUNDATION
