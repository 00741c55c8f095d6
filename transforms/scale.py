"""Replicas, autoscalers and disruption budgets."""

import math
from collections.abc import Iterator

from knative_stack.config.workloads import WorkloadConfig
from knative_stack.errors import Advice, Key, Problem, count
from knative_stack.kube.objects import PDB, Obj, ObjectRef, Objects, labels
from knative_stack.kube.paths import POD_METADATA, Path, get
from knative_stack.kube.runtime import REPLICAS, autoscalers, cpu_metrics
from knative_stack.kube.scheduling import selects
from knative_stack.transforms.transform import Declared, Transform

MIN_REPLICAS: Path = ("spec", "minReplicas")
MAX_REPLICAS: Path = ("spec", "maxReplicas")
METRICS: Path = ("spec", "metrics")
# A PodDisruptionBudget sets only one of these fields.
BOUNDS = ("minAvailable", "maxUnavailable")


def cpu_target(hpa: Obj) -> int | None:
    """Return the HPA's target as a percentage of the CPU request, or None if it scales on another metric."""
    for metric in get(hpa, METRICS) or []:
        if get(metric, ("resource", "name")) == "cpu":
            percent: int | None = get(metric, ("resource", "target", "averageUtilization"))
            return percent
    return None


def set_scale(cause: Key, ref: ObjectRef, objects: Objects, workload: WorkloadConfig, *, for_all: bool) -> Declared:
    """Set the Deployment's replicas or, if it has an HPA, that HPA's range and target.

    `for_all` means that the settings come from `default`. HPA settings are then skipped for a Deployment without an
    HPA, instead of being an error.
    """
    hpas = autoscalers(objects)
    hpa = hpas.get(ref)
    if workload.replicas is not None and hpa:
        yield Transform((*cause, "replicas"), hpa, {MIN_REPLICAS: workload.replicas})
    elif workload.replicas is not None:
        yield Transform((*cause, "replicas"), ref, {REPLICAS: workload.replicas})
    assignments_by_key: dict[str, dict[Path, object]] = {}
    if workload.max_replicas:
        assignments_by_key["maxReplicas"] = {MAX_REPLICAS: workload.max_replicas}
    if workload.target_cpu_utilization:
        assignments_by_key["targetCpuUtilization"] = {METRICS: cpu_metrics(workload.target_cpu_utilization)}
    for key, assignments in assignments_by_key.items():
        if hpa:
            yield Transform((*cause, key), hpa, assignments)
        elif not for_all:
            names = ", ".join(deployment.name for deployment in hpas)
            yield Problem((*cause, key), f"{ref.name} has no HPA. Set replicas instead.\n  These have one: {names}")


def budget_of(ref: ObjectRef, objects: Objects) -> ObjectRef | None:
    """Return the PodDisruptionBudget that selects the Deployment's pods, or None."""
    pod_labels = get(objects[ref], (*POD_METADATA, "labels")) or {}
    for candidate, obj in objects.items():
        is_budget_nearby = candidate.type == PDB and candidate.namespace == ref.namespace
        if is_budget_nearby and selects(get(obj, ("spec", "selector")) or {}, pod_labels):
            return candidate
    return None


def new_budget(deployment: Obj) -> Obj:
    """Return a PodDisruptionBudget for the Deployment. `set_budget` adds its minAvailable or maxUnavailable."""
    ref = ObjectRef.of(deployment)
    metadata = {"name": f"{ref.name}-pdb", "namespace": ref.namespace, "labels": labels(deployment)}
    spec = {"selector": deployment["spec"]["selector"]}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}


def set_budget(cause: Key, ref: ObjectRef, objects: Objects, workload: WorkloadConfig) -> Declared:
    """Set the declared one of minAvailable and maxUnavailable on the Deployment's budget, and remove the other."""
    if workload.disruption_budget and (budget := budget_of(ref, objects)):
        given = workload.disruption_budget.written()
        yield Transform((*cause, "disruptionBudget"), budget, {("spec", bound): given.get(bound) for bound in BOUNDS})


def advise_on_budget(cause: Key, ref: ObjectRef, budget: Obj, objects: Objects) -> Iterator[Advice]:
    """Yield a warning if the budget allows no eviction while the Deployment is at its minimum number of replicas."""
    pods = _fewest_pods(ref, objects)
    for bound in BOUNDS:
        given = get(budget, ("spec", bound))
        if pods and given is not None and _evictable(bound, given, pods) < 1:
            yield Advice(
                cause,
                f"with {bound} {given} of {count(pods, 'pod')}, no node that runs {ref.name} can be drained. "
                "Set disruptionBudget: {maxUnavailable: 1}, or run more replicas.",
            )


def _fewest_pods(ref: ObjectRef, objects: Objects) -> int:
    hpa = autoscalers(objects).get(ref)
    pods: int | None = get(objects[hpa], MIN_REPLICAS) if hpa else get(objects[ref], REPLICAS)
    return 1 if pods is None else pods


def _evictable(bound: str, given: int | str, pods: int) -> int:
    """Return how many of the pods the budget allows to be evicted. Kubernetes rounds a percentage up."""
    number = math.ceil(int(given.removesuffix("%")) * pods / 100) if isinstance(given, str) else given
    return pods - number if bound == "minAvailable" else number
