"""Whether a live object is ready, judged by its own status."""

import re
from typing import NamedTuple

from knative_stack.kube.objects import DAEMON_SET, DEPLOYMENT, JOB, POD, STATEFUL_SET, Obj, ObjectRef, condition
from knative_stack.kube.paths import get

# The kinds whose `spec.selector` finds their pods.
WORKLOADS = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB)
_READY_COLUMN = re.compile(r"""conditions\[.*type\s*==\s*["']Ready["']""")
# The conditions with which built-in kinds report a failure, each with the status that indicates it.
_FAILURE_CONDITIONS = {
    "ControllerResizeError": "True",  # PersistentVolumeClaim
    "NodeResizeError": "True",  # PersistentVolumeClaim
    "ModifyVolumeError": "True",  # PersistentVolumeClaim
    "Dangling": "True",  # FlowSchema
    "Denied": "True",  # CertificateSigningRequest
    "Failed": "True",  # CertificateSigningRequest
    "Ready": "False",  # Node, ServiceCIDR
}


class NotReady(NamedTuple):
    """Why something is not ready. It is `final` if waiting is not expected to help."""

    reason: str
    final: bool = False
    # How many seconds the config says that this state lasts, as for a gradual rollout. They extend a wait's timeout.
    takes: int = 0
    # The objects whose image cannot be pulled or resolved. A wait gives each of them only a short time.
    without_image: frozenset[ObjectRef] = frozenset()


_UNOBSERVED = NotReady("its current generation has not been observed yet")


def is_unschedulable(obj: Obj) -> bool:
    """Return whether this pod, or the pod of this Knative Revision, is waiting for a node."""
    name = "PodScheduled" if obj["kind"] == "Pod" else "ResourcesAvailable"
    return condition(obj, name).get("reason") == "Unschedulable"


def explain(state: Obj) -> str:
    """Return a condition, an event or a container's state as `Reason: message`."""
    return ": ".join(str(part) for part in (state.get("reason"), state.get("message")) if part)


def is_observed(obj: Obj) -> bool:
    return bool(_number(obj, "observedGeneration") >= obj["metadata"].get("generation", 0))


def _number(obj: Obj, status_field: str) -> int:
    """Return a count from the status, or 0 if it is missing. The API server omits a count of zero."""
    return int(get(obj, ("status", status_field)) or 0)


def has_condition(obj: Obj, name: str, status: str) -> bool:
    return condition(obj, name).get("status") == status


def general_readiness(obj: Obj) -> NotReady | None:
    """Return why an object of a kind with no rule of its own is not ready, or None if it is ready.

    This follows the conventions of kstatus, so an object with no conditions is ready.
    """
    ready, generation = condition(obj, "Ready"), obj["metadata"].get("generation", 0)
    observed = [get(obj, ("status", "observedGeneration")), ready.get("observedGeneration")]
    if any(isinstance(number, int) and number < generation for number in observed):
        return _UNOBSERVED
    for name, is_final in (("Stalled", True), ("Reconciling", False)):
        if has_condition(obj, name, "True"):
            return NotReady(explain(condition(obj, name)) or f"it is {name.lower()}", is_final)
    if ready and ready.get("status") != "True":
        return NotReady(explain(ready) or "its controller gives no reason")
    return None


def promises_ready(crd: Obj, api_version: str) -> bool:
    """Return whether the CRD has a printer column for the Ready condition.

    If it has, an object without that condition has not been reconciled yet.
    """
    versions = (each for each in crd["spec"]["versions"] if api_version.endswith(f"/{each['name']}"))
    paths = (column["jsonPath"] for version in versions for column in version.get("additionalPrinterColumns", []))
    return any(_READY_COLUMN.search(path) for path in paths)


def crd_readiness(crd: Obj) -> NotReady | None:
    if has_condition(crd, "NamesAccepted", "False"):
        return NotReady(explain(condition(crd, "NamesAccepted")), final=True)
    return None if has_condition(crd, "Established", "True") else NotReady("it is not established")


def api_service_readiness(api_service: Obj) -> NotReady | None:
    if has_condition(api_service, "Available", "True"):
        return None
    return NotReady(explain(condition(api_service, "Available")) or "the API server has not checked it yet")


def reported_failure(obj: Obj) -> str:
    """Return the failure that a built-in object's status reports apart from its readiness, or an empty string."""
    ref = ObjectRef.of(obj)
    if ref.type in (POD, JOB):
        return ""  # Their readiness covers these conditions, and a pod that has succeeded is Ready=False.
    for name, failing_status in _FAILURE_CONDITIONS.items():
        if has_condition(obj, name, failing_status):
            return explain(condition(obj, name)) or f"its condition {name} is {failing_status}"
    # A budget that merely allows no disruption at the moment is working.
    if (budget := condition(obj, "DisruptionAllowed")).get("reason") == "SyncFailed":
        return explain(budget)
    return f"it has failed: {explain(obj['status'])}" if get(obj, ("status", "phase")) == "Failed" else ""


def pod_readiness(pod: Obj) -> NotReady | None:
    phase = get(pod, ("status", "phase"))
    if phase == "Succeeded" or has_condition(pod, "Ready", "True"):
        return None
    return NotReady("it has failed", final=True) if phase == "Failed" else NotReady("its containers are not all ready")


def replica_set_readiness(replica_set: Obj) -> NotReady | None:
    return _pod_set(replica_set, replica_set["spec"].get("replicas", 1), "replicas", "availableReplicas")


def deployment_readiness(deployment: Obj) -> NotReady | None:
    if not is_observed(deployment):
        return _UNOBSERVED
    wanted = deployment["spec"].get("replicas", 1)
    updated, available = _number(deployment, "updatedReplicas"), _number(deployment, "availableReplicas")
    old = _number(deployment, "replicas") - updated
    if updated >= wanted and available >= wanted and old <= 0:
        return None
    timed_out = condition(deployment, "Progressing").get("reason") == "ProgressDeadlineExceeded"
    counts = f"{updated} of {wanted} pods are up to date, {available} available, {old} old"
    return NotReady(". ".join(filter(None, [counts, explain(condition(deployment, "ReplicaFailure"))])), timed_out)


def stateful_set_readiness(stateful_set: Obj) -> NotReady | None:
    wanted = stateful_set["spec"].get("replicas", 1)
    return _pod_set(stateful_set, wanted, "updatedReplicas", "availableReplicas")


def daemon_set_readiness(daemon_set: Obj) -> NotReady | None:
    wanted = _number(daemon_set, "desiredNumberScheduled")
    return _pod_set(daemon_set, wanted, "updatedNumberScheduled", "numberAvailable")


def _pod_set(obj: Obj, wanted: int, updated_field: str, available_field: str) -> NotReady | None:
    """Return why the workload's pod counts show that it is not ready, or None if it is ready.

    Pods that the update strategy does not replace need only be available.
    """
    if not is_observed(obj):
        return _UNOBSERVED
    strategy = obj["spec"].get("updateStrategy", {})
    left_alone = wanted if strategy.get("type") == "OnDelete" else get(strategy, ("rollingUpdate", "partition")) or 0
    updated, available = _number(obj, updated_field), _number(obj, available_field)
    if updated >= wanted - left_alone and available >= wanted:
        return None
    return NotReady(f"{updated} of {wanted} pods are up to date, {available} available")


def removes_itself(obj: Obj) -> bool:
    """Return whether the object is a Job that is not suspended and has `ttlSecondsAfterFinished`."""
    has_time_to_live = get(obj, ("spec", "ttlSecondsAfterFinished")) is not None
    return ObjectRef.of(obj).type == JOB and has_time_to_live and not get(obj, ("spec", "suspend"))


def job_readiness(job: Obj) -> NotReady | None:
    if has_condition(job, "Complete", "True") or job["spec"].get("suspend"):
        return None
    if has_condition(job, "Failed", "True"):
        return NotReady(f"it has failed: {explain(condition(job, 'Failed'))}", final=True)
    return NotReady("it has not finished")


def certificate_readiness(certificate: Obj) -> NotReady | None:
    """Return why a cert-manager Certificate is not ready, or None if it is ready.

    It has Ready=False for as long as it is being issued, so only Issuing=False counts as a failure.
    """
    if not condition(certificate, "Ready"):
        return NotReady("cert-manager has not reconciled it yet")
    problem = general_readiness(certificate)
    if problem not in (None, _UNOBSERVED) and has_condition(certificate, "Issuing", "False"):
        return NotReady(explain(condition(certificate, "Issuing")), final=True)
    return problem
