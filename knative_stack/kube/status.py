"""Whether a live object has become what it was told to be."""

from collections.abc import Callable
from typing import NamedTuple

from knative_stack.knative.serving.names import SERVING_NAMESPACE
from knative_stack.kube.objects import DEPLOYMENT, KNATIVE_SERVICE, Obj, ObjectRef, annotations, condition
from knative_stack.kube.paths import get

STATEFUL_SET = ("apps", "StatefulSet")
DAEMON_SET = ("apps", "DaemonSet")
JOB = ("batch", "Job")
DOMAIN_MAPPING = ("serving.knative.dev", "DomainMapping")
CERTIFICATE = ("cert-manager.io", "Certificate")
KNATIVE_CERTIFICATE = ("networking.internal.knative.dev", "Certificate")

# The kinds whose `spec.selector` finds their pods.
WORKLOADS = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB)

# Every release has this Certificate, and nothing issues it unless system-internal-tls is on.
_DORMANT_CERTIFICATE = ObjectRef(*KNATIVE_CERTIFICATE, SERVING_NAMESPACE, "routing-serving-certs")
_NO_TLS = "networking.knative.dev/disable-external-domain-tls"
_TRUE_IN_GO = ("1", "t", "T", "true", "True", "TRUE")


class NotReady(NamedTuple):
    """Why something is not ready. It is `final` if waiting is not expected to help."""

    reason: str
    final: bool = False


_UNOBSERVED = NotReady("its current generation has not been observed yet")


def has_readiness(ref: ObjectRef) -> bool:
    """Whether a controller reports on this object, so that `up` and `verify` can expect it to become ready."""
    return ref.type in _READINESS and ref != _DORMANT_CERTIFICATE


def not_ready(obj: Obj, *, https: bool = False) -> NotReady | None:
    """Why the live object is not ready, or None if it is ready or has no readiness.

    With `https`, an issuer is expected to give each public Service and domain a certificate.
    """
    ref = ObjectRef.of(obj)
    problem = _READINESS[ref.type](obj) if has_readiness(ref) else None
    if not problem and https and _awaits_certificate(obj):
        return NotReady("its certificate is not issued yet. Its certificates.cert-manager.io object says why")
    return problem


def rollout_problem(deployment: Obj) -> str | None:
    """Why the Deployment's rollout is not complete, or None if it is."""
    problem = _deployment(deployment)
    return problem.reason if problem else None


def is_unschedulable(obj: Obj) -> bool:
    """Whether this pod, or the pod of this Knative Revision, is waiting for a node."""
    name = "PodScheduled" if obj["kind"] == "Pod" else "ResourcesAvailable"
    return condition(obj, name).get("reason") == "Unschedulable"


def explain(state: Obj) -> str:
    """A condition or a container's state as `Reason: message`."""
    return ": ".join(part for part in (state.get("reason"), state.get("message")) if part)


def _is_observed(obj: Obj) -> bool:
    return bool(_number(obj, "observedGeneration") >= obj["metadata"].get("generation", 0))


def _number(obj: Obj, status_field: str) -> int:
    """The API server leaves out a count that is zero."""
    return int(get(obj, ("status", status_field)) or 0)


def _has(obj: Obj, name: str, status: str) -> bool:
    return condition(obj, name).get("status") == status


def _deployment(deployment: Obj) -> NotReady | None:
    if not _is_observed(deployment):
        return _UNOBSERVED
    wanted = deployment["spec"].get("replicas", 1)
    updated, available = _number(deployment, "updatedReplicas"), _number(deployment, "availableReplicas")
    old = _number(deployment, "replicas") - updated
    if updated >= wanted and available >= wanted and old <= 0:
        return None
    timed_out = condition(deployment, "Progressing").get("reason") == "ProgressDeadlineExceeded"
    return NotReady(f"{updated} of {wanted} pods are up to date, {available} available, {old} old", timed_out)


def _stateful_set(stateful_set: Obj) -> NotReady | None:
    wanted = stateful_set["spec"].get("replicas", 1)
    return _pod_set(stateful_set, wanted, "updatedReplicas", "availableReplicas")


def _daemon_set(daemon_set: Obj) -> NotReady | None:
    wanted = _number(daemon_set, "desiredNumberScheduled")
    return _pod_set(daemon_set, wanted, "updatedNumberScheduled", "numberAvailable")


def _pod_set(obj: Obj, wanted: int, updated_field: str, available_field: str) -> NotReady | None:
    """A StatefulSet or a DaemonSet. Pods that its update strategy leaves alone need only be available."""
    if not _is_observed(obj):
        return _UNOBSERVED
    strategy = obj["spec"].get("updateStrategy", {})
    left_alone = wanted if strategy.get("type") == "OnDelete" else get(strategy, ("rollingUpdate", "partition")) or 0
    updated, available = _number(obj, updated_field), _number(obj, available_field)
    if updated >= wanted - left_alone and available >= wanted:
        return None
    return NotReady(f"{updated} of {wanted} pods are up to date, {available} available")


def _job(job: Obj) -> NotReady | None:
    if _has(job, "Complete", "True") or job["spec"].get("suspend"):
        return None
    if _has(job, "Failed", "True"):
        return NotReady(f"it has failed: {explain(condition(job, 'Failed'))}", final=True)
    return NotReady("it has not finished")


def _knative_object(obj: Obj) -> NotReady | None:
    """Knative's own verdict. A Service can be Ready on its last revision while its newest has failed."""
    if not _is_observed(obj) or not condition(obj, "Ready"):
        return NotReady("Knative's controller has not looked at it yet")
    names = ["Ready"]
    if ObjectRef.of(obj).type == KNATIVE_SERVICE:
        names += ["ConfigurationsReady", "RoutesReady"]
    unmet = [condition(obj, name) for name in names if not _has(obj, name, "True")]
    if not unmet:
        return None
    reasons = dict.fromkeys(explain(state) for state in unmet if explain(state))
    failed = _has(obj, "Ready", "False") or _has(obj, "ConfigurationsReady", "False")
    return NotReady(" ".join(reasons) or "Knative gives no reason yet", failed)


def _awaits_certificate(obj: Obj) -> bool:
    """Until the certificate is there, Knative serves the host over plain HTTP and calls that Ready."""
    ref, url = ObjectRef.of(obj), get(obj, ("status", "url")) or ""
    if ref.type not in (KNATIVE_SERVICE, DOMAIN_MAPPING) or annotations(obj).get(_NO_TLS) in _TRUE_IN_GO:
        return False
    is_cluster_local = ref.type == KNATIVE_SERVICE and url == get(obj, ("status", "address", "url"))
    return url.startswith("http://") and not is_cluster_local


def _certificate(certificate: Obj) -> NotReady | None:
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


_READINESS: dict[tuple[str, str], Callable[[Obj], NotReady | None]] = {
    DEPLOYMENT: _deployment,
    STATEFUL_SET: _stateful_set,
    DAEMON_SET: _daemon_set,
    JOB: _job,
    KNATIVE_SERVICE: _knative_object,
    DOMAIN_MAPPING: _knative_object,
    KNATIVE_CERTIFICATE: _knative_object,
    CERTIFICATE: _certificate,
}
