"""Replicas, autoscalers and disruption budgets."""

import math
from collections.abc import Iterator

from knative_stack.config.workloads import WorkloadConfig
from knative_stack.errors import Advice, Key, Problem, count
from knative_stack.kube.objects import PDB, Obj, ObjectRef, labels
from knative_stack.kube.paths import POD_METADATA, Path, get
from knative_stack.kube.runtime import REPLICAS, autoscalers
from knative_stack.kube.scheduling import selects
from knative_stack.transforms.transform import Declared, Objects, declare

MIN_REPLICAS: Path = ("spec", "minReplicas")
MAX_REPLICAS: Path = ("spec", "maxReplicas")
METRICS: Path = ("spec", "metrics")
BOUNDS = ("minAvailable", "maxUnavailable")


def cpu_metrics(percent: int) -> list[Obj]:
    target = {"type": "Utilization", "averageUtilization": percent}
    return [{"type": "Resource", "resource": {"name": "cpu", "target": target}}]


def cpu_target(hpa: Obj) -> int | None:
    resources = (metric.get("resource") or {} for metric in get(hpa, METRICS) or [])
    return next((get(r, ("target", "averageUtilization")) for r in resources if r.get("name") == "cpu"), None)


def set_scale(cause: Key, ref: ObjectRef, objects: Objects, workload: WorkloadConfig, *, for_all: bool) -> Declared:
    """Under an HPA, `spec.replicas` is the HPA's to write."""
    scaled = autoscalers(objects)
    hpa, target = scaled.get(ref), workload.target_cpu_utilization
    if workload.replicas is not None:
        yield declare((*cause, "replicas"), hpa or ref, {MIN_REPLICAS if hpa else REPLICAS: workload.replicas})
    for key, path, value in (
        ("maxReplicas", MAX_REPLICAS, workload.max_replicas),
        ("targetCpuUtilization", METRICS, target and cpu_metrics(target)),
    ):
        if value and hpa:
            yield declare((*cause, key), hpa, {path: value})
        elif value and not for_all:
            names = ", ".join(deployment.name for deployment in scaled)
            yield Problem((*cause, key), f"{ref.name} has no HPA. Set replicas instead.\n  These have one: {names}")


def budget_of(ref: ObjectRef, objects: Objects) -> ObjectRef | None:
    pod_labels = get(objects[ref], (*POD_METADATA, "labels")) or {}
    budgets = (budget for budget in objects if budget.type == PDB and budget.namespace == ref.namespace)
    return next((b for b in budgets if selects(get(objects[b], ("spec", "selector")) or {}, pod_labels)), None)


def new_budget(deployment: Obj) -> Obj:
    """For a Deployment that upstream gives none. `set_budget` fills in its bound."""
    ref = ObjectRef.of(deployment)
    metadata = {"name": f"{ref.name}-pdb", "namespace": ref.namespace, "labels": labels(deployment)}
    spec = {"selector": deployment["spec"]["selector"]}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}


def set_budget(cause: Key, ref: ObjectRef, objects: Objects, workload: WorkloadConfig) -> Declared:
    if workload.disruption_budget and (budget := budget_of(ref, objects)):
        given = workload.disruption_budget.written()
        yield declare((*cause, "disruptionBudget"), budget, {("spec", bound): given.get(bound) for bound in BOUNDS})


def advise_on_budget(cause: Key, ref: ObjectRef, objects: Objects) -> Iterator[Advice]:
    budget, hpa = budget_of(ref, objects), autoscalers(objects).get(ref)
    pods = get(objects[hpa], MIN_REPLICAS) if hpa else get(objects[ref], REPLICAS)
    pods = 1 if pods is None else pods
    for bound in BOUNDS if budget and pods else ():
        if (given := get(objects[budget or ref], ("spec", bound))) is None:
            continue
        number = math.ceil(int(given[:-1]) * pods / 100) if isinstance(given, str) else given
        if (pods - number if bound == "minAvailable" else number) < 1:
            yield Advice(
                cause,
                f"with {bound} {given} of {count(pods, 'pod')}, no node that runs {ref.name} can be drained. "
                "Set disruptionBudget: {maxUnavailable: 1}, or run more replicas.",
            )
