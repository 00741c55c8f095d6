"""Settings for Knative's own Deployments."""

from collections.abc import Iterator

from knative_stack.config.containers import ContainerConfig
from knative_stack.config.workloads import WorkloadConfig
from knative_stack.errors import Key, Problem, choose_from
from knative_stack.kube.knative import MIN_VERSION_VARIABLE
from knative_stack.kube.objects import DEPLOYMENT, Obj, ObjectRef
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, Item, Path, container, containers, get
from knative_stack.transforms.placement import place_workload
from knative_stack.transforms.scale import set_budget, set_scale
from knative_stack.transforms.transform import Declared, Objects, Transform, declare, declare_each

DEFAULT = "default"


def deployments(objects: Objects) -> dict[str, ObjectRef]:
    return {ref.name: ref for ref in objects if ref.type == DEPLOYMENT}


def configure_workloads(workloads: dict[str, WorkloadConfig], objects: Objects, version: str) -> Declared:
    """What a Deployment declares for itself takes the place of the same setting in `default`."""
    known = deployments(objects)
    for name in sorted(workloads.keys() - {DEFAULT, *known}):
        yield Problem(("workloads", name), f"{version} has no such Deployment.{choose_from(name, known, 'It has')}")
    for name, workload in workloads.items():
        targets = list(known.values()) if name == DEFAULT else [known[name]] if name in known else []
        existing = dict.fromkeys(c["name"] for ref in targets for c in containers(objects[ref]).values())
        for wanted in sorted(workload.containers.keys() - existing.keys()) if targets else []:
            message = f"there is no such container.{choose_from(wanted, existing, 'The containers')}"
            yield Problem(("workloads", name, "containers", wanted), message)
    for name, ref in known.items():
        own, shared = (list(_configure(key, workloads.get(key), ref, objects)) for key in (name, DEFAULT))
        specific = [item for item in own if isinstance(item, Transform)]
        yield from (i for i in shared if isinstance(i, Problem) or not any(map(i.shared_path, specific)))
        yield from own


def lower_minimum_kubernetes(version: str | None, objects: Objects) -> Declared:
    """A container without the variable would exit at start."""
    for ref in deployments(objects).values() if version else []:
        for path in containers(objects[ref]):
            variable = {"name": MIN_VERSION_VARIABLE, "value": version}
            yield declare(
                ("kubernetesMinVersion",), ref, {(*path, "env", Item("name", MIN_VERSION_VARIABLE)): variable}
            )


def first_container(deployment: Obj) -> Path:
    return next(iter(containers(deployment)))


def _configure(name: str, workload: WorkloadConfig | None, ref: ObjectRef, objects: Objects) -> Declared:
    if not workload:
        return
    cause, deployment = ("workloads", name), objects[ref]
    yield from _set_container(cause, ref, first_container(deployment), workload)
    for wanted, settings in workload.containers.items():
        if get(deployment, container(wanted)):
            yield from _set_container((*cause, "containers", wanted), ref, container(wanted), settings)
    for field, values in (("labels", workload.labels), ("annotations", workload.annotations)):
        for key, value in values.items():
            yield declare((*cause, field, key), ref, {(*at, field, key): value for at in (("metadata",), POD_METADATA)})
    if workload.priority_class_name:
        yield declare(
            (*cause, "priorityClassName"), ref, {(*POD_SPEC, "priorityClassName"): workload.priority_class_name}
        )
    if workload.topology_spread_constraints:
        spread = [
            {"maxSkew": s.max_skew, "whenUnsatisfiable": s.when_unsatisfiable}
            | {"labelSelector": deployment["spec"]["selector"], **s.written()}
            for s in workload.topology_spread_constraints
        ]
        yield declare((*cause, "topologySpreadConstraints"), ref, {(*POD_SPEC, "topologySpreadConstraints"): spread})
    yield from place_workload(cause, ref, get(deployment, POD_SPEC), workload)
    yield from set_scale(cause, ref, objects, workload, for_all=name == DEFAULT)
    yield from set_budget(cause, ref, objects, workload)


def _set_container(cause: Key, ref: ObjectRef, path: Path, settings: ContainerConfig) -> Iterator[Transform]:
    for bound, quantities in settings.resources().items():
        yield from declare_each((*cause, bound), ref, (*path, "resources", bound), quantities)
    for variable in settings.env:
        claim = {(*path, "env", Item("name", variable.name)): variable.manifest()}
        yield declare((*cause, "env", variable.name), ref, claim)
