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
# A disruption budget has one of these.
BOUNDS = ("minAvailable", "maxUnavailable")


def cpu_target(hpa: Obj) -> int | None:
    """The HPA's target in percent of the CPU request, or None if it scales by something else."""
    for metric in get(hpa, METRICS) or []:
        if get(metric, ("resource", "name")) == "cpu":
            percent: int | None = get(metric, ("resource", "target", "averageUtilization"))
            return percent
    return None


def set_scale(cause: Key, ref: ObjectRef, objects: Objects, workload: WorkloadConfig, *, for_all: bool) -> Declared:
    """Set the Deployment's replicas or, if it has an HPA, that HPA's range and target.

    With `for_all`, the settings are for every Deployment, so one without an HPA passes over those for an HPA.
    """
    hpas = autoscalers(objects)
    hpa = hpas.get(ref)
    if workload.replicas is not None and hpa:
        yield Transform((*cause, "replicas"), hpa, {MIN_REPLICAS: workload.replicas})
    elif workload.replicas is not None:
        yield Transform((*cause, "replicas"), ref, {REPLICAS: workload.replicas})
    claims_by_key: dict[str, dict[Path, object]] = {}
    if workload.max_replicas:
        claims_by_key["maxReplicas"] = {MAX_REPLICAS: workload.max_replicas}
    if workload.target_cpu_utilization:
        claims_by_key["targetCpuUtilization"] = {METRICS: cpu_metrics(workload.target_cpu_utilization)}
    for key, claims in claims_by_key.items():
        if hpa:
            yield Transform((*cause, key), hpa, claims)
        elif not for_all:
            names = ", ".join(deployment.name for deployment in hpas)
            yield Problem((*cause, key), f"{ref.name} has no HPA. Set replicas instead.\n  These have one: {names}")


def budget_of(ref: ObjectRef, objects: Objects) -> ObjectRef | None:
    """The disruption budget that selects the Deployment's pods, if there is one."""
    pod_labels = get(objects[ref], (*POD_METADATA, "labels")) or {}
    for candidate, obj in objects.items():
        is_budget_nearby = candidate.type == PDB and candidate.namespace == ref.namespace
        if is_budget_nearby and selects(get(obj, ("spec", "selector")) or {}, pod_labels):
            return candidate
    return None


def new_budget(deployment: Obj) -> Obj:
    """A disruption budget for a Deployment that upstream gives none. `set_budget` fills in its bound."""
    ref = ObjectRef.of(deployment)
    metadata = {"name": f"{ref.name}-pdb", "namespace": ref.namespace, "labels": labels(deployment)}
    spec = {"selector": deployment["spec"]["selector"]}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}


def set_budget(cause: Key, ref: ObjectRef, objects: Objects, workload: WorkloadConfig) -> Declared:
    """Give the Deployment's budget the declared bound, and remove the other one."""
    if workload.disruption_budget and (budget := budget_of(ref, objects)):
        given = workload.disruption_budget.written()
        yield Transform((*cause, "disruptionBudget"), budget, {("spec", bound): given.get(bound) for bound in BOUNDS})


def advise_on_budget(cause: Key, ref: ObjectRef, budget: Obj, objects: Objects) -> Iterator[Advice]:
    """Advice if the budget lets none of the Deployment's pods be evicted while it is at its smallest."""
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
    """How many of the pods the bound lets go. Kubernetes rounds a percentage up."""
    number = math.ceil(int(given.removesuffix("%")) * pods / 100) if isinstance(given, str) else given
    return pods - number if bound == "minAvailable" else number
