"""The pipeline that turns a config into the desired objects.

The config first adds its own objects to those of the release. Transforms then change them in two rounds: first the
transforms that the config declares, and then those that follow from the result, such as the feature flags that a
Service needs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from knative_stack.config.ingress import ingress_of
from knative_stack.config.load import Stack
from knative_stack.config.manifests import ManifestEntry
from knative_stack.config.stack import ProductConfig, StackConfig
from knative_stack.config.workloads import WorkloadConfig
from knative_stack.desired import enforce
from knative_stack.desired.dependencies import read_dependencies
from knative_stack.desired.manifests import how_to_exclude, read_manifests
from knative_stack.desired.result import Desired
from knative_stack.desired.secrets import secret_objects
from knative_stack.desired.services import domain_objects, service_entries
from knative_stack.desired.soundness import soundness_problems
from knative_stack.errors import (
    Advice,
    ConfigError,
    Key,
    Problem,
    StackError,
    choose_from,
    dotted,
    mistakes_among,
    nearest,
)
from knative_stack.kinds import shape_mistakes
from knative_stack.knative.catalog import addon_names, product_of, section_of
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import Obj, ObjectRef, Objects
from knative_stack.kube.paths import POD_SPEC, Path, get, show
from knative_stack.kube.scopes import ScopeOf, without_cluster
from knative_stack.releases import Release, Store, load_release
from knative_stack.releases.relocation import with_gateway_in
from knative_stack.transforms import configmaps, gateway, registry, workloads
from knative_stack.transforms.features import turn_on_flags
from knative_stack.transforms.patches import apply_patches
from knative_stack.transforms.placement import place_service
from knative_stack.transforms.scale import budget_of, new_budget
from knative_stack.transforms.tls import serve_https
from knative_stack.transforms.transform import Declared, FieldCauses, Transform, run, under
from knative_stack.transforms.upstream import keep_job, undeclare_runtime_fields, write_quantities_as_stored

# (config key, object) for an object that the config adds. An object from a file also has its file and line.
Addition = tuple[Key, Obj] | tuple[Key, Obj, str]


def load_desired(stack: Stack, store: Store, scope_of: ScopeOf = without_cluster) -> Desired:
    """Return the stack's desired objects, built on its release from the store.

    `scope_of` says whether a kind is namespaced, for kinds that are neither built in nor defined by the stack's CRDs.
    """
    return build(stack, release_of(stack, store), scope_of, store)


def release_of(stack: Stack, store: Store) -> Release:
    """Return upstream's objects for all of the stack's products. Raise a ConfigError if a release cannot be loaded."""

    def load(at: Key, own: Store, version: str, addons: list[str], options: list[str]) -> Release:
        try:
            if unknown := set(addons) - set(known := addon_names(own.lock.product)):
                raise StackError(f"there is no add-on {min(unknown)}.{choose_from(min(unknown), known)}")
            return load_release(version, own, options)
        except StackError as error:
            key: Key = ()
            if version not in own.lock.versions:
                key = (*at, "version")
            elif not set(addons) <= set(own.lock.options(version)):
                key = (*at, "addons")
            # Report the config's other mistakes too, so that a missing release does not hide them.
            raise ConfigError(stack.locate([*stack.mistakes, Problem(key, str(error))])) from None

    config = stack.config
    release = load((), store, config.version, config.addons, config.options)
    try:
        release = with_gateway_in(release, config.gateway.namespace)
    except StackError as error:
        raise ConfigError(stack.locate([*stack.mistakes, Problem(("gateway", "namespace"), str(error))])) from None
    for product, section in config.products.items():
        release = release.join(
            load((product.name,), store.of(product), section.version, section.addons, section.addons)
        )
    return release


def build(stack: Stack, release: Release, scope_of: ScopeOf = without_cluster, store: Store | None = None) -> Desired:
    """Return the desired objects. Raise one ConfigError with every mistake. `release` must include the add-ons."""
    config = stack.config
    if not release.ingress.part:
        # An ingress that is given only by its class has no part in the release, so take it from the config.
        release = replace(release, ingress=ingress_of(config.ingress))
    desired = Desired(release, dict(release.objects))
    problems = [*stack.problems, *_add(desired, _additions(stack, release, scope_of, store))]
    _note_entries(config, desired)
    desired.objects = {ref: desired.sources[ref] for ref in sorted(desired.sources, key=desired.stage)}

    problems += _apply(desired, _declared(config, desired), exclusive=True)
    problems += gateway.image_problems(release.ingress.gateway, desired.objects, desired.field_causes)

    problems += _apply(desired, _place_services(config, desired))
    problems += _apply(desired, _order_variables(desired))
    problems += _apply(desired, _finish_jobs(desired))
    problems += _apply(desired, turn_on_flags(desired.objects, release.version, desired.causes))
    downloaded = _from_urls(config, desired)
    from_upstream = {ref: obj for ref, obj in desired.objects.items() if ref in release.objects or ref in downloaded}
    problems += _apply(desired, registry.use_mirror(config.registry, from_upstream))

    problems += soundness_problems(desired)
    problems += _unknown_targets(config, desired)
    # An object that was refused above would be reported again, as the unknown target of a dependency.
    if not mistakes_among(problems):
        desired.depends_on, of_order = read_dependencies(desired)
        problems += of_order
    if mistakes := mistakes_among(problems):
        raise ConfigError(stack.locate(mistakes))
    # The ingress's requirements and addresses depend on its settings, so they are read only after validation.
    desired.release = replace(release, ingress=release.ingress.configured_by(desired.objects))
    if unreachable := list(gateway.probe_problems(config.gateway, desired.release.ingress)):
        raise ConfigError(stack.locate(unreachable))
    desired.advice = list(dict.fromkeys(problems))
    return desired


def _note_entries(config: StackConfig, desired: Desired) -> None:
    """Record which `manifests` entry each object came from, and move orphaned objects to `desired.orphaned`."""
    for ref, entry in _entries_by_object(config, desired).items():
        desired.entries[ref] = entry.title
        if entry.orphan:
            desired.orphaned[ref] = desired.sources.pop(ref)["apiVersion"]
            del desired.causes[ref]
            desired.files.pop(ref, None)


def _entries_by_object(config: StackConfig, desired: Desired) -> dict[ObjectRef, ManifestEntry]:
    return {ref: config.manifests[int(cause[1])] for ref, cause in desired.causes.items() if cause[0] == "manifests"}


def _from_urls(config: StackConfig, desired: Desired) -> Objects:
    """Return the objects from `manifests` entries with a URL. The `registry` settings apply to them as to Knative's."""
    return {ref: desired.sources[ref] for ref, entry in _entries_by_object(config, desired).items() if entry.url}


def _unknown_targets(config: StackConfig, desired: Desired) -> Iterator[Problem]:
    known = [*desired.objects, *desired.orphaned] if config.ignore else []
    names = [*map(str, known), *(ref.qualified for ref in known)]
    for index, entry in enumerate(config.ignore):
        if entry.target not in names:
            similar = nearest(entry.target, names)
            advice = f'Did you mean "{similar}"?' if similar else "Remove the entry."
            yield Problem(("ignore", index, "target"), f"the stack declares no {entry.target}. {advice}")


def _additions(stack: Stack, release: Release, scope_of: ScopeOf, store: Store | None) -> Iterator[Addition | Problem]:
    config = stack.config
    for at, section, own in _sections(config, release):
        yield from (((*at, *key), budget) for key, budget in _new_budgets(section.workloads, own.objects))
    for obj in enforce.enforcers(config.placement):
        yield enforce.CAUSE, obj
    yield from service_entries(config.services)
    yield from domain_objects(config)
    yield from secret_objects(stack)
    # An invalid config may have no usable cluster, and a connection error must not hide the config's mistakes.
    scope_of = without_cluster if stack.mistakes else scope_of
    defaults = config.config_maps.get("config-defaults")
    yield from read_manifests(config.manifests, stack.folder, defaults, release.objects.values(), scope_of, store)


def _sections(config: StackConfig, release: Release) -> Iterator[tuple[Key, StackConfig | ProductConfig, Release]]:
    """Yield (config key of its section, its settings, its release) for each product."""
    for own in release.by_product:
        section = config.products.get(own.product)
        yield ((own.product.name,), section, own) if section else ((), config, own)


def _new_budgets(configs: dict[str, WorkloadConfig], upstream: Objects) -> Iterator[tuple[Key, Obj]]:
    """Yield a PodDisruptionBudget for each Deployment that the config gives one, if upstream ships none for it."""
    asking = [key for key, workload in configs.items() if workload.disruption_budget]
    for name, ref in workloads.deployments(upstream).items():
        key = name if name in asking else workloads.DEFAULT
        if key in asking and not budget_of(ref, upstream):
            yield ("workloads", key, "disruptionBudget"), new_budget(upstream[ref])


def _declared(config: StackConfig, desired: Desired) -> Declared:
    release = desired.release
    upstream, ingress = release.objects, release.ingress
    yield from undeclare_runtime_fields(upstream)
    for ref in desired.jobs:
        yield keep_job(_cause_of_job(desired, ref), ref)
    yield from configmaps.set_ingress_class(ingress.class_name)
    yield from gateway.configure_gateway(config.gateway, ingress, upstream)
    for at, section, own in _sections(config, release):
        budgets = {ref: desired.sources[ref] for ref, key in desired.causes.items() if key[-1] == "disruptionBudget"}
        yield from under(at, configmaps.set_keys(section.config_maps, own.objects, own.title, ingress.class_name))
        yield from under(at, workloads.configure_workloads(section.workloads, own.objects | budgets, own.title))
    yield from workloads.lower_minimum_kubernetes(config.kubernetes_min_version, upstream)
    yield from registry.override_images(config.registry, upstream)
    yield from registry.add_pull_secrets(config.registry, upstream | _from_urls(config, desired))
    yield from registry.trust_ca(config.registry, upstream)
    yield from serve_https(config, ingress, desired.sources)
    yield from enforce.enforce_placement(config.placement)
    yield from apply_patches(config.patches, desired.sources, desired.causes, desired.orphaned)
    if config.approval.approvers and "required" not in config.approval.model_fields_set:
        yield Advice(("approval", "approvers"), "do nothing until approval.required is true. Set it.")


def _order_variables(desired: Desired) -> Declared:
    for ref in workloads.deployments(desired.release.objects).values():
        if ref in desired.objects:
            yield from workloads.order_variables(ref, desired.objects[ref], desired.field_causes[ref])


def _finish_jobs(desired: Desired) -> Declared:
    for ref in desired.jobs:
        yield write_quantities_as_stored(_cause_of_job(desired, ref), ref, desired.objects[ref])


def _cause_of_job(desired: Desired, job: ObjectRef) -> Key:
    part = desired.release.owners[job]
    return (*section_of(product_of(part)), *(("addons", part.addon) if part.addon else ("version",)))


def _place_services(config: StackConfig, desired: Desired) -> Declared:
    spread = Settings.of(desired.objects, "config-deployment")["default-affinity-type"] != "none"
    for ref, obj in desired.objects.items():
        if ref.type == KNATIVE_SERVICE:
            yield from place_service(desired.causes[ref], ref, get(obj, POD_SPEC), config.placement, spread=spread)


def _add(desired: Desired, additions: Iterable[Addition | Problem]) -> list[Problem]:
    """Add the objects to `desired.sources`, and return the problems. Malformed objects and duplicates are skipped."""
    problems = []
    for addition in additions:
        if isinstance(addition, Problem):
            problems.append(addition)
            continue
        cause, obj, *place = addition
        ref = ObjectRef.of(obj)
        if ref in desired.sources:
            problems.append(Problem(cause, _second_copy(desired, ref, cause)))
        elif mistakes := shape_mistakes(obj):
            problems += [_malformed(cause, ref, mistake) for mistake in mistakes.values()]
        else:
            desired.sources[ref] = obj
            desired.causes[ref] = cause
            if any(place):
                desired.files[ref] = place[0]
    return problems


def _second_copy(desired: Desired, first: ObjectRef, cause: Key) -> str:
    owner = desired.owner(first)
    if owner and owner.addon:
        return f"{first} comes from the add-on {owner.addon} already. Remove this copy; nothing is deleted by that."
    source = desired.release.version_for(first) if owner else dotted(desired.causes[first])
    message = f"{first} comes from {source} already. Rename this one, or use patches to change that."
    return f"{message} {how_to_exclude(first)}" if cause[0] == "manifests" else message


def _malformed(cause: Key, ref: ObjectRef, mistake: str) -> Problem:
    return Problem(cause, f"{ref} {mistake} Fix that field.")


def _apply(desired: Desired, declared: Iterable[Transform | Problem], *, exclusive: bool = False) -> list[Problem]:
    """Apply the transforms, and return the problems.

    With `exclusive`, it is an error for two transforms to set the same field, so that each value has only one source in
    the config.
    """
    problems = []
    by_target: dict[ObjectRef, list[Transform]] = {}
    # The generators read the objects that their transforms change, so run them to the end before applying any.
    for item in list(declared):
        if isinstance(item, Problem):
            problems.append(item)
        elif exclusive and (conflict := _conflict(item, desired.field_causes[item.target])):
            problems.append(conflict)
        elif item.target not in desired.sources:
            problems.append(Problem(item.cause, f"needs {item.target}, which {desired.release.version} does not have."))
        # Skip an object that a patch has deleted. There is a separate warning about the deletion.
        elif item.target in desired.objects:
            desired.field_causes[item.target].add(item)
            by_target.setdefault(item.target, []).append(item)
    for ref, transforms in by_target.items():
        problems += _apply_to(desired, ref, transforms)
    return problems


def _apply_to(desired: Desired, ref: ObjectRef, transforms: list[Transform]) -> list[Problem]:
    """Apply one object's transforms. If its patches leave it malformed, apply the others and return what is wrong."""
    result = run(desired.objects[ref], transforms)
    patches = [transform for transform in transforms if transform.cause[0] == "patches"]
    if result and patches and (mistakes := shape_mistakes(result)):
        _apply_to(desired, ref, [transform for transform in transforms if transform.cause[0] != "patches"])
        field_causes = FieldCauses(patches)
        return [_malformed(_nearest_cause(field_causes, path), ref, mistake) for path, mistake in mistakes.items()]
    if result is None:
        del desired.objects[ref]
    else:
        desired.objects[ref] = result
    desired.transforms.setdefault(ref, []).extend(transforms)
    return []


def _nearest_cause(field_causes: FieldCauses, path: Path) -> Key:
    """Return the config key that sets the field or, failing that, another field under its nearest parent."""
    return field_causes.cause(path) or (_nearest_cause(field_causes, path[:-1]) if path else ())


def _conflict(transform: Transform, earlier: FieldCauses) -> Problem | None:
    for path in transform.assignments:
        if last := earlier.last(path):
            other, theirs = last
            what = f"{transform.target} {show(max(path, theirs, key=len))}".strip()
            return Problem(transform.cause, f"{what} is declared by {dotted(other.cause)} too. Keep one of the two.")
    return None
