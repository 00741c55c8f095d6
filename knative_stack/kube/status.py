"""Whether a live object has become what it was told to be."""

from typing import NamedTuple

from knative_stack.kube.objects import DAEMON_SET, DEPLOYMENT, JOB, STATEFUL_SET, Obj, condition
from knative_stack.kube.paths import get

# The kinds whose `spec.selector` finds their pods.
WORKLOADS = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB)


class NotReady(NamedTuple):
    """Why something is not ready. It is `final` if waiting is not expected to help."""

    reason: str
    final: bool = False


_UNOBSERVED = NotReady("its current generation has not been observed yet")


def is_unschedulable(obj: Obj) -> bool:
    """Whether this pod, or the pod of this Knative Revision, is waiting for a node."""
    name = "PodScheduled" if obj["kind"] == "Pod" else "ResourcesAvailable"
    return condition(obj, name).get("reason") == "Unschedulable"


def explain(state: Obj) -> str:
    """A condition or a container's state as `Reason: message`."""
    return ": ".join(part for part in (state.get("reason"), state.get("message")) if part)


def is_observed(obj: Obj) -> bool:
    return bool(_number(obj, "observedGeneration") >= obj["metadata"].get("generation", 0))


def _number(obj: Obj, status_field: str) -> int:
    """The API server leaves out a count that is zero."""
    return int(get(obj, ("status", status_field)) or 0)


def has_condition(obj: Obj, name: str, status: str) -> bool:
    return condition(obj, name).get("status") == status


def deployment_readiness(deployment: Obj) -> NotReady | None:
    if not is_observed(deployment):
        return _UNOBSERVED
    wanted = deployment["spec"].get("replicas", 1)
    updated, available = _number(deployment, "updatedReplicas"), _number(deployment, "availableReplicas")
    old = _number(deployment, "replicas") - updated
    if updated >= wanted and available >= wanted and old <= 0:
        return None
    timed_out = condition(deployment, "Progressing").get("reason") == "ProgressDeadlineExceeded"
    return NotReady(f"{updated} of {wanted} pods are up to date, {available} available, {old} old", timed_out)


def stateful_set_readiness(stateful_set: Obj) -> NotReady | None:
    wanted = stateful_set["spec"].get("replicas", 1)
    return _pod_set(stateful_set, wanted, "updatedReplicas", "availableReplicas")


def daemon_set_readiness(daemon_set: Obj) -> NotReady | None:
    wanted = _number(daemon_set, "desiredNumberScheduled")
    return _pod_set(daemon_set, wanted, "updatedNumberScheduled", "numberAvailable")


def _pod_set(obj: Obj, wanted: int, updated_field: str, available_field: str) -> NotReady | None:
    """A StatefulSet or a DaemonSet. Pods that its update strategy leaves alone need only be available."""
    if not is_observed(obj):
        return _UNOBSERVED
    strategy = obj["spec"].get("updateStrategy", {})
    left_alone = wanted if strategy.get("type") == "OnDelete" else get(strategy, ("rollingUpdate", "partition")) or 0
    updated, available = _number(obj, updated_field), _number(obj, available_field)
    if updated >= wanted - left_alone and available >= wanted:
        return None
    return NotReady(f"{updated} of {wanted} pods are up to date, {available} available")


def job_readiness(job: Obj) -> NotReady | None:
    if has_condition(job, "Complete", "True") or job["spec"].get("suspend"):
        return None
    if has_condition(job, "Failed", "True"):
        return NotReady(f"it has failed: {explain(condition(job, 'Failed'))}", final=True)
    return NotReady("it has not finished")


def certificate_readiness(certificate: Obj) -> NotReady | None:
    """cert-manager says Ready=False all the while that it is issuing, and Issuing=False when it has given up."""
    ready, issuing = condition(certificate, "Ready"), condition(certificate, "Issuing")
    generation = certificate["metadata"].get("generation", 0)
    if not ready or ready.get("observedGeneration", generation) < generation:
        return NotReady("cert-manager has not looked at it yet")
    if ready["status"] == "True":
        return None
    if issuing.get("status") == "False":
        return NotReady(explain(issuing), final=True)
    return NotReady(explain(ready))
