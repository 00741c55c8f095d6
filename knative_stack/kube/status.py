"""Whether a live object has become what it was told to be."""

from knative_stack.kube.objects import Obj, condition


def _observed(obj: Obj) -> bool:
    return bool(obj.get("status", {}).get("observedGeneration", 0) >= obj["metadata"].get("generation", 0))


def rollout_problem(deployment: Obj) -> str | None:
    status, wanted = deployment.get("status", {}), deployment["spec"].get("replicas", 1)
    if not _observed(deployment):
        return "its current generation has not been observed yet"
    updated, available, total = (status.get(key, 0) for key in ("updatedReplicas", "availableReplicas", "replicas"))
    if updated < wanted or available < wanted or total > updated:
        return f"{updated} of {wanted} pods are up to date, {available} available, {total - updated} old"
    return None


def pod_troubles(pod: Obj) -> list[str]:
    """Why it is not scheduled, and why its containers are not running."""
    waiting = (status.get("state", {}).get("waiting") for status in pod.get("status", {}).get("containerStatuses", []))
    scheduled = condition(pod, "PodScheduled")
    return [_reason(state) for state in (scheduled if scheduled.get("status") == "False" else None, *waiting) if state]


def service_problem(service: Obj) -> str | None:
    """Knative's own reason why a Service is not Ready."""
    if not _observed(service) or not condition(service, "Ready"):
        return "Knative's controller has not looked at it yet"
    unready = (condition(service, name) for name in ("Ready", "ConfigurationsReady", "RoutesReady"))
    reasons = [_reason(c) for c in unready if c.get("status") != "True"]
    return (" ".join(dict.fromkeys(filter(None, reasons))) or "not Ready") if reasons else None


def service_has_failed(service: Obj) -> bool:
    return _observed(service) and any(
        condition(service, name).get("status") == "False" for name in ("Ready", "ConfigurationsReady")
    )


def _reason(state: Obj) -> str:
    return ": ".join(filter(None, (state.get("reason"), state.get("message"))))
