"""The order in which objects are applied."""

from enum import IntEnum

from knative_stack.kube.knative import SERVING_NAMESPACE
from knative_stack.kube.objects import (
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    HPA,
    KNATIVE_SERVICE,
    NAMESPACE,
    WEBHOOK_KINDS,
    ObjectRef,
)


class Stage(IntEnum):
    CRDS = 1
    NAMESPACES = 2
    FOUNDATION = 3
    # What Knative's webhook has a say in, and what its pods read when they start.
    SETTINGS = 4
    WORKLOADS = 5
    # These fail closed, so they come after the webhook's Deployment.
    WEBHOOKS = 6
    EXTRAS = 7
    SERVICES = 8


# What a workload may need before it can start, whether upstream has it or the config adds it.
_FOUNDATION = (
    "ClusterRole ClusterRoleBinding ConfigMap PriorityClass Role RoleBinding RuntimeClass Secret Service ServiceAccount"
)


def stage_of(ref: ObjectRef, *, upstream: bool) -> Stage:
    if stage := {CRD: Stage.CRDS, NAMESPACE: Stage.NAMESPACES, KNATIVE_SERVICE: Stage.SERVICES}.get(ref.type):
        return stage
    if not upstream:
        return Stage.FOUNDATION if ref.kind in _FOUNDATION.split() else Stage.EXTRAS
    if ref.kind == "Certificate" or (ref.type == CONFIG_MAP and ref.namespace == SERVING_NAMESPACE):
        return Stage.SETTINGS
    if ref.type in (DEPLOYMENT, HPA):
        return Stage.WORKLOADS
    return Stage.WEBHOOKS if ref.kind in WEBHOOK_KINDS else Stage.FOUNDATION
