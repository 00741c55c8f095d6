"""A compact form of a pod, with only what the checks need, because a cluster may have many thousands."""

from dataclasses import dataclass
from typing import Self

from knative_stack.knative.catalog import PRODUCTS
from knative_stack.knative.ingress import INGRESSES
from knative_stack.kube.bookkeeping import REVISION_TAKEN_UP, TAKEN_UP
from knative_stack.kube.objects import Obj, ObjectRef, annotations, condition, labels
from knative_stack.kube.paths import get
from knative_stack.kube.scheduling import Amounts, pod_requests, selects


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    labels: dict[str, str]
    node: str | None
    requests: Amounts
    # Whether it is terminating.
    ending: bool = False
    # The scheduler's reason for leaving it Pending.
    unschedulable: str = ""
    # The object itself, kept only for pods in the namespaces of Knative and its ingress.
    whole: Obj | None = None
    # The names of the PersistentVolumeClaims that it mounts.
    pvcs: tuple[str, ...] = ()
    # The restart tokens that it was started with. See `changes/rolls.py`.
    taken_up: str = ""

    @classmethod
    def of(cls, pod: Obj) -> Self:
        metadata, scheduled = pod["metadata"], condition(pod, "PodScheduled")
        volumes = pod["spec"].get("volumes", [])
        return cls(
            metadata["namespace"],
            metadata["name"],
            labels(pod),
            pod["spec"].get("nodeName"),
            pod_requests(pod["spec"]),
            "deletionTimestamp" in metadata,
            scheduled.get("message", "") if scheduled.get("status") == "False" else "",
            pod if metadata["namespace"] in _knatives_namespaces() else None,
            tuple(v["persistentVolumeClaim"]["claimName"] for v in volumes if "persistentVolumeClaim" in v),
            annotations(pod).get(REVISION_TAKEN_UP) or annotations(pod).get(TAKEN_UP, ""),
        )

    def __str__(self) -> str:
        return f"Pod/{self.namespace}/{self.name}"


def _knatives_namespaces() -> list[str]:
    gateways = [ingress.gateway.deployment for ingress in INGRESSES if ingress.gateway]
    return [ref.namespace for ref in [*gateways, *(product.controller for product in PRODUCTS)]]


def pods_of(deployment: Obj, pods: list[Pod]) -> list[Pod]:
    """Return the Deployment's pods, except those that are terminating."""
    namespace, selector = ObjectRef.of(deployment).namespace, deployment["spec"]["selector"]
    return [pod for pod in pods if pod.namespace == namespace and not pod.ending and selects(selector, pod.labels)]


def running_digests(pods: list[Pod], container: str) -> set[str]:
    """Return the image digests that the kubelets report for this container."""
    digests = set()
    for pod in pods:
        for status in get(pod.whole, ("status", "containerStatuses")) or []:
            if status["name"] == container and "@" in status.get("imageID", ""):
                digests.add(status["imageID"].rpartition("@")[2])
    return digests
