"""The one way from a config to the desired objects."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from knative_stack.config.load import Stack
from knative_stack.config.stack import StackConfig
from knative_stack.desired.domains import domain_objects
from knative_stack.desired.enforce import CAUSE, enforce_placement, enforcers
from knative_stack.desired.manifests import read_manifests
from knative_stack.desired.secrets import secret_objects
from knative_stack.desired.services import service_object, service_problems
from knative_stack.desired.soundness import Soundness
from knative_stack.desired.stages import Stage, stage_of
from knative_stack.errors import Advice, ConfigError, Key, Problem, StackError, dotted
from knative_stack.kube.knative import settings
from knative_stack.kube.objects import KNATIVE_SERVICE, Obj, ObjectRef, digest
from knative_stack.kube.paths import POD_SPEC, get, show
from knative_stack.releases import Release, Store, load_release
from knative_stack.transforms import configmaps, gateway, registry, workloads
from knative_stack.transforms.features import turn_on_flags
from knative_stack.transforms.patches import apply_patches
from knative_stack.transforms.placement import place_service
from knative_stack.transforms.restarts import restart_on_change
from knative_stack.transforms.runtime_fields import undeclare_runtime_fields
from knative_stack.transforms.scale import budget_of, new_budget
from knative_stack.transforms.tls import serve_https
from knative_stack.transforms.transform import Declared, Objects, Transform


@dataclass
class Desired:
    release: Release
    # Before any transform: upstream's objects, and those that the config adds, each with its cause.
    sources: Objects
    causes: dict[ObjectRef, Key] = field(default_factory=dict)
    transforms: dict[ObjectRef, list[Transform]] = field(default_factory=dict)
    # After all of them, in apply order.
    objects: Objects = field(default_factory=dict)
    advice: list[Problem] = field(default_factory=list)

    def stage(self, ref: ObjectRef) -> Stage:
        return stage_of(ref, upstream=ref in self.release.objects)

    def part(self, ref: ObjectRef) -> str:
        return self.release.parts.get(ref) or ("services" if ref.type == KNATIVE_SERVICE else "extras")

    @cached_property
    def free_form(self) -> dict[ObjectRef, Key]:
        """The objects that a patch or a manifest shapes, each with the last one to do so."""
        causes = [*self.causes.items(), *((ref, t.cause) for ref, listed in self.transforms.items() for t in listed)]
        return {ref: cause for ref, cause in causes if cause[0] in ("patches", "manifests") and ref in self.objects}

    @cached_property
    def digest(self) -> str:
        return digest(sorted(self.objects.items()))


def load_desired(stack: Stack, store: Store) -> Desired:
    try:
        release = load_release(stack.config.version, store)
    except StackError as error:
        # A release that cannot be had must not hide the config's own mistakes.
        key = () if stack.config.version in store.lock.versions else ("version",)
        raise ConfigError(stack.locate([*stack.problems, Problem(key, str(error))])) from None
    return build(stack, release)


def build(stack: Stack, release: Release) -> Desired:
    """Raises one ConfigError with every problem of the stack."""
    config, desired = stack.config, Desired(release, dict(release.objects))
    problems = [*stack.problems, *_add(desired, _generated(stack, release))]
    desired.objects = {ref: desired.sources[ref] for ref in sorted(desired.sources, key=desired.stage)}
    problems += _apply(desired, _declared(config, desired), exclusive=True)
    try:
        problems += _apply(desired, _placed(config, desired.objects))
        problems += _apply(desired, turn_on_flags(desired.objects))
        problems += _apply(desired, registry.use_mirror(config.registry, _upstreams(desired, desired.objects)))
        problems += _apply(desired, restart_on_change(config, desired.objects))
        problems += Soundness(release, desired.objects, desired.causes, desired.transforms).problems()
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # Only patches and manifests are free in form; without a cluster there is no schema to hold them to.
        if not (section := "patches" if config.patches else "manifests" if config.manifests else None):
            raise
        problems.append(
            Problem((section,), f"a field does not have the form that Kubernetes gives it ({error}). Mend it.")
        )
    if errors := [problem for problem in problems if not isinstance(problem, Advice)]:
        raise ConfigError(stack.locate(errors))
    desired.advice = list(dict.fromkeys(problems))
    return desired


def _generated(stack: Stack, release: Release) -> Iterator[tuple[Key, Obj] | Problem]:
    config = stack.config
    for name, ref in workloads.deployments(release.objects).items():
        asking = [
            key
            for key in (name, workloads.DEFAULT)
            if key in config.workloads and config.workloads[key].disruption_budget
        ]
        if asking and not budget_of(ref, release.objects):
            yield ("workloads", asking[0], "disruptionBudget"), new_budget(release.objects[ref])
    yield from ((CAUSE, obj) for obj in enforcers(config.placement))
    for key, service in config.services.items():
        yield from service_problems(key, service)
        yield ("services", key), service_object(key, service)
    yield from domain_objects(config)
    yield from secret_objects(stack)
    yield from read_manifests(config.manifests, stack.folder)


def _declared(config: StackConfig, desired: Desired) -> Declared:
    upstream, version = desired.release.objects, desired.release.version
    with_budgets = upstream | {
        ref: desired.sources[ref] for ref, cause in desired.causes.items() if cause[0] == "workloads"
    }
    yield from undeclare_runtime_fields(upstream)
    yield from configmaps.set_ingress_class()
    yield from configmaps.set_keys(config.config_maps, upstream, version)
    yield from gateway.shape_service(config.gateway)
    yield from gateway.pin_image(config.gateway, upstream)
    yield from workloads.configure_workloads(config.workloads, with_budgets, version)
    yield from workloads.lower_minimum_kubernetes(config.kubernetes_min_version, upstream)
    yield from registry.override_images(config.registry, upstream)
    yield from registry.add_pull_secrets(config.registry, upstream)
    yield from registry.trust_ca(config.registry, upstream)
    yield from serve_https(config, desired.sources, version)
    yield from enforce_placement(config.placement)
    yield from apply_patches(config.patches, desired.sources)
    if config.approval.approvers and "required" not in config.approval.model_fields_set:
        yield Advice(("approval", "approvers"), "do nothing until approval.required is true. Set it.")


def _placed(config: StackConfig, objects: Objects) -> Declared:
    spread = settings(objects, "config-deployment").get("default-affinity-type") != "none"
    for ref, obj in objects.items():
        if ref.type == KNATIVE_SERVICE:
            yield from place_service(ref, get(obj, POD_SPEC), config.placement, spread=spread)


def _upstreams(desired: Desired, objects: Objects) -> Objects:
    return {ref: obj for ref, obj in objects.items() if ref in desired.release.objects}


def _add(desired: Desired, generated: Iterable[tuple[Key, Obj] | Problem]) -> Iterator[Problem]:
    names = {str(ref): ref for ref in desired.sources}
    for item in generated:
        if isinstance(item, Problem):
            yield item
            continue
        cause, obj = item
        ref = ObjectRef.of(obj)
        if twin := names.get(str(ref)):
            source = dotted(desired.causes.get(twin, ())) or desired.release.version
            yield Problem(cause, f"{ref} comes from {source} already. Rename this one, or use patches to change that.")
        else:
            names[str(ref)], desired.sources[ref], desired.causes[ref] = ref, obj, cause


def _apply(desired: Desired, declared: Declared, *, exclusive: bool = False) -> Iterator[Problem]:
    """With `exclusive`, a field that two transforms claim is a mistake: each value has one place in the config."""
    for item in list(declared):
        if isinstance(item, Problem):
            yield item
            continue
        earlier = desired.transforms.setdefault(item.target, [])
        rivals = ((t, path) for t in earlier if exclusive and (path := t.shared_path(item)) is not None)
        if rival := next(rivals, None):
            what = f"{item.target} {show(rival[1])}".strip()
            yield Problem(item.cause, f"{what} is declared by {dotted(rival[0].cause)} too. Keep one of the two.")
        elif item.target in desired.objects:
            earlier.append(item)
            if changed := item.apply(desired.objects[item.target]):
                desired.objects[item.target] = changed
            else:
                del desired.objects[item.target]
