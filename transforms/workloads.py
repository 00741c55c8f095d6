"""The settings under `workloads`, for the release's own Deployments."""

from collections.abc import Iterator

from knative_stack.config.containers import ContainerConfig
from knative_stack.config.workloads import Spread, WorkloadConfig
from knative_stack.errors import Key, Problem, choose_from
from knative_stack.knative.catalog import addon_remedy, handed_over
from knative_stack.knative.serving.names import MIN_VERSION_VARIABLE
from knative_stack.kube.environment import in_expansion_order
from knative_stack.kube.objects import JOB, REPLICATED, Obj, ObjectRef, Objects
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, Item, Path, container, containers, get
from knative_stack.transforms.placement import place_workload
from knative_stack.transforms.scale import set_budget, set_scale
from knative_stack.transforms.transform import Declared, FieldCauses, Transform, config_names, declare_each

# The key under `workloads` that is for every Deployment.
DEFAULT = "default"


def deployments(objects: Objects) -> dict[str, ObjectRef]:
    """Return the Deployments and StatefulSets among the objects, by their key under `workloads`."""
    return config_names(objects, *REPLICATED)


def pod_owners(objects: Objects) -> list[ObjectRef]:
    """Return the Deployments, StatefulSets and Jobs among the objects."""
    return [ref for ref in objects if ref.type in (*REPLICATED, JOB)]


def first_container(workload: Obj) -> Path:
    """Return the path of the first container, to which settings apply unless they specify a container."""
    return next(iter(containers(workload)))


def configure_workloads(workloads: dict[str, WorkloadConfig], objects: Objects, version: str) -> Declared:
    """Yield the transforms for `workloads`. A Deployment's own setting overrides the same setting in `default`."""
    yield from _unknown_names(workloads, objects, version)
    default = workloads.get(DEFAULT)
    for name, ref in deployments(objects).items():
        own = list(_configure(name, workloads[name], ref, objects)) if name in workloads else []
        not_ours = Transform((), ref, dict.fromkeys(handed_over(ref)))
        for item in own:
            if _is_overridden(item, FieldCauses([not_ours])) and isinstance(item, Transform):
                yield Problem(item.cause, f"is set by Knative's controller at run time, for {name}. Remove it.")
        if default:
            taken = FieldCauses(item for item in [*own, not_ours] if isinstance(item, Transform))
            yield from (item for item in _configure(DEFAULT, default, ref, objects) if not _is_overridden(item, taken))
        yield from own
    for ref, obj in objects.items():
        # Jobs get the default scheduling settings, so that they can run wherever the Deployments can. The default
        # resources and replicas are not meant for them.
        if default and ref.type == JOB:
            yield from _set_scheduling(("workloads", DEFAULT), ref, obj, default)


def lower_minimum_kubernetes(version: str | None, objects: Objects) -> Declared:
    """Set Knative's minimum Kubernetes version in every container.

    Any that lacked it would exit on an older cluster.
    """
    if not version:
        return
    variable = {"name": MIN_VERSION_VARIABLE, "value": version}
    for ref in pod_owners(objects):
        for path in containers(objects[ref]):
            assignments = {(*path, "env", Item("name", MIN_VERSION_VARIABLE)): variable}
            yield Transform(("kubernetesMinVersion",), ref, assignments)


def order_variables(ref: ObjectRef, obj: Obj, assignments: FieldCauses) -> Declared:
    """Move each environment variable from `workloads` after the variables that it references with `$(NAME)`.

    A variable that upstream defines keeps its position when it gets a new value, so it could otherwise come before a
    newly added one.
    """
    for path, each in containers(obj).items():
        variables = each.get("env") or []
        with_references = [variable["name"] for variable in variables if "$(" in str(variable.get("value"))]
        causes = [assignments.cause((*path, "env", Item("name", name))) for name in with_references]
        if not (cause := next((cause for cause in causes if cause[-2:-1] == ("env",)), None)):
            continue
        try:
            if (ordered := in_expansion_order(variables)) != variables:
                yield Transform(cause[:-1], ref, {(*path, "env"): ordered})
        except ValueError as error:
            yield Problem(cause, f"{ref}: {error}")


def _unknown_names(workloads: dict[str, WorkloadConfig], objects: Objects, version: str) -> Iterator[Problem]:
    known = deployments(objects)
    for name, workload in workloads.items():
        if name != DEFAULT and name not in known:
            remedy = addon_remedy(name) or choose_from(name, known, "It has")
            yield Problem(("workloads", name), f"{version} has no such Deployment.{remedy}")
            continue
        targets = list(known.values()) if name == DEFAULT else [known[name]]
        existing = []
        for ref in targets:
            existing += [each["name"] for each in containers(objects[ref]).values()]
        for wanted in workload.containers:
            if wanted not in existing:
                choices = choose_from(wanted, dict.fromkeys(existing), "The containers")
                yield Problem(("workloads", name, "containers", wanted), f"there is no such container.{choices}")


def _is_overridden(shared: Transform | Problem, own: FieldCauses) -> bool:
    """Return whether one of a Deployment's own transforms sets a field that this one from `default` also sets."""
    return isinstance(shared, Transform) and own.last(*shared.assignments) is not None


def _configure(name: str, workload: WorkloadConfig, ref: ObjectRef, objects: Objects) -> Declared:
    cause, deployment = ("workloads", name), objects[ref]
    yield from _set_container(cause, ref, first_container(deployment), workload)
    for wanted, settings in workload.containers.items():
        if get(deployment, container(wanted)):
            yield from _set_container((*cause, "containers", wanted), ref, container(wanted), settings)
    for field, values in (("labels", workload.labels), ("annotations", workload.annotations)):
        for key, value in values.items():
            assignments: dict[Path, str] = {("metadata", field, key): value, (*POD_METADATA, field, key): value}
            yield Transform((*cause, field, key), ref, assignments)
    yield from _set_scheduling(cause, ref, deployment, workload)
    yield from set_scale(cause, ref, objects, workload, for_all=name == DEFAULT)
    yield from set_budget(cause, ref, objects, workload)


def _set_scheduling(cause: Key, ref: ObjectRef, obj: Obj, workload: WorkloadConfig) -> Declared:
    if workload.priority_class_name:
        field = "priorityClassName"
        yield Transform((*cause, field), ref, {(*POD_SPEC, field): workload.priority_class_name})
    if workload.topology_spread_constraints and ref.type in REPLICATED:
        field = "topologySpreadConstraints"
        constraints = [_spread_constraint(spread, obj) for spread in workload.topology_spread_constraints]
        yield Transform((*cause, field), ref, {(*POD_SPEC, field): constraints})
    yield from place_workload(cause, ref, get(obj, POD_SPEC), workload)


def _spread_constraint(spread: Spread, deployment: Obj) -> Obj:
    defaults = {
        "maxSkew": spread.max_skew,
        "whenUnsatisfiable": spread.when_unsatisfiable,
        "labelSelector": deployment["spec"]["selector"],
    }
    return defaults | spread.written()


def _set_container(cause: Key, ref: ObjectRef, path: Path, settings: ContainerConfig) -> Iterator[Transform]:
    for bound, quantities in settings.resources().items():
        yield from declare_each((*cause, bound), ref, (*path, "resources", bound), quantities)
    for variable in settings.env:
        assignment = {(*path, "env", Item("name", variable.name)): variable.manifest()}
        yield Transform((*cause, "env", variable.name), ref, assignment)
