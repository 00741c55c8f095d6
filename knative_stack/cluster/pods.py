"""As much of a pod as the checks need. A cluster may have many thousands."""

from dataclasses import dataclass
from typing import Self

from knative_stack.kube.knative import GATEWAY_NAMESPACE, SERVING_NAMESPACE
from knative_stack.kube.objects import Obj, ObjectRef, condition, labels
from knative_stack.kube.scheduling import Amounts, pod_requests, selects


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    labels: dict[str, str]
    node: str | None
    requests: Amounts
    ending: bool = False
    # The scheduler's reason for leaving it Pending.
    unschedulable: str = ""
    # For Knative's own pods only.
    whole: Obj | None = None

    @classmethod
    def of(cls, pod: Obj) -> Self:
        metadata, scheduled = pod["metadata"], condition(pod, "PodScheduled")
        return cls(
            metadata["namespace"],
            metadata["name"],
            labels(pod),
            pod["spec"].get("nodeName"),
            pod_requests(pod["spec"]),
            "deletionTimestamp" in metadata,
            scheduled.get("message", "") if scheduled.get("status") == "False" else "",
            pod if metadata["namespace"] in (SERVING_NAMESPACE, GATEWAY_NAMESPACE) else None,
        )

    def __str__(self) -> str:
        return f"Pod/{self.namespace}/{self.name}"


def pods_of(deployment: Obj, pods: list[Pod]) -> list[Pod]:
    namespace, selector = ObjectRef.of(deployment).namespace, deployment["spec"]["selector"]
    return [pod for pod in pods if pod.namespace == namespace and not pod.ending and selects(selector, pod.labels)]


def running_digests(pods: list[Pod], container: str) -> set[str]:
    """The digests that the kubelets report for this container."""
    statuses = (status for pod in pods for status in (pod.whole or {}).get("status", {}).get("containerStatuses", []))
    return {s["imageID"].rpartition("@")[2] for s in statuses if s["name"] == container and "@" in s.get("imageID", "")}
