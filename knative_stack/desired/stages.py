"""The order in which objects are applied."""

from enum import IntEnum

from knative_stack.kinds import kind_of
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.kube.objects import CRD, DEPLOYMENT, HPA, JOB, NAMESPACE, WEBHOOK_KINDS, ObjectRef
from knative_stack.releases import Release


class Stage(IntEnum):
    """The number and the name are those of a file that `render --out` writes, so neither can change."""

    CRDS = 1
    NAMESPACES = 2
    # Accounts, roles, Services and whatever else a workload needs before it starts.
    FOUNDATION = 3
    # What a webhook of the release has a say in, and what its pods read when they start.
    SETTINGS = 4
    WORKLOADS = 5
    # These fail closed, so they come after the webhook's Deployment.
    WEBHOOKS = 6
    # What the config adds, but for foundations and Knative Services.
    EXTRAS = 7
    SERVICES = 8
    # The release's Jobs. They need every rollout to be over, and the webhooks to answer.
    JOBS = 9


_STAGE_OF_TYPE = {CRD: Stage.CRDS, NAMESPACE: Stage.NAMESPACES, KNATIVE_SERVICE: Stage.SERVICES}


def stage_of(ref: ObjectRef, release: Release) -> Stage:
    """The stage in which the object is applied, whether the release has it or the config adds it."""
    if ref.type in _STAGE_OF_TYPE:
        return _STAGE_OF_TYPE[ref.type]
    if ref not in release.objects:
        return Stage.FOUNDATION if kind_of(ref).is_foundation else Stage.EXTRAS
    if ref.type in (DEPLOYMENT, HPA):
        return Stage.WORKLOADS
    if ref.type in WEBHOOK_KINDS:
        return Stage.WEBHOOKS
    if ref.type == JOB:
        return Stage.JOBS
    is_judged = any(webhook.judges(ref) for webhook in release.webhooks)
    return Stage.SETTINGS if is_judged else Stage.FOUNDATION
