"""Compare the config with the baseline in the receipt, and work out which scopes may sign the difference.

The baseline is a summary of the config of the last completed change.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from knative_stack.approval.scopes import GATE_SETTINGS, Need, need, need_for, repository_of, step_needs
from knative_stack.changes import ChangeSet
from knative_stack.changes.consumers import PROTECTED_WHILE_IN_USE
from knative_stack.changes.summary import Change
from knative_stack.cluster.receipt import Baseline, ServiceBaseline
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import Stack, StackConfig
from knative_stack.config.approval import Scope
from knative_stack.desired import Desired
from knative_stack.kinds import kind_of
from knative_stack.knative.serving.kinds import TRAFFIC_TARGET
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.knative.serving.traffic import REVISION_NAME, TRAFFIC
from knative_stack.kube.objects import STATEFUL_SET, Obj, ObjectRef, Objects
from knative_stack.kube.paths import POD_METADATA, Path, get, put, put_all
from knative_stack.kube.runtime import REPLICAS


@dataclass(frozen=True)
class Redeclaration:
    last: Baseline
    now: Baseline
    # The workloads, other than Knative Services, that are declared with another tag or digest.
    retagged: list[ObjectRef]
    # Whether anything differs besides image tags and digests, and Knative Services' revision names and traffic.
    rest_differs: bool

    @property
    def services(self) -> dict[ObjectRef, tuple[ServiceBaseline, ServiceBaseline]]:
        """The old and new baseline of each Knative Service whose images, revision name or traffic differ."""
        last, now = self.last.services, self.now.services
        differing = [key for key in sorted(last.keys() & now.keys()) if last[key] != now[key]]
        return {ObjectRef(*KNATIVE_SERVICE, *key.split("/")): (last[key], now[key]) for key in differing}

    @property
    def refs(self) -> list[ObjectRef]:
        """The objects whose images, revision name or traffic differ. A delegate may be allowed to change those."""
        return [*self.services, *self.retagged]


def app_workloads(desired: Desired) -> Objects:
    """Return the declared objects that run containers, except those of the Knative release."""
    return {ref: obj for ref, obj in desired.objects.items() if kind_of(ref).pod and ref not in desired.release.objects}


def baseline_of(config: StackConfig, desired: Desired) -> Baseline:
    """Return the summary of this config that the receipt stores, for comparison with the next config."""
    services, workloads = {}, {}
    for ref, obj in app_workloads(desired).items():
        if ref.type == KNATIVE_SERVICE:
            services[ref.key] = ServiceBaseline(
                images=_images(obj), revision=get(obj, REVISION_NAME), traffic=get(obj, TRAFFIC) or []
            )
        else:
            workloads[str(ref)] = _images(obj)
    written = config.model_dump(by_alias=True, exclude_defaults=True, exclude_none=True, mode="json")
    given = {name: get(written, tuple(name.split("."))) for name in GATE_SETTINGS}
    settings = {name: value for name, value in given.items() if value not in (None, [], {})}
    return Baseline(services=services, workloads=workloads, rest=_rest(desired, {}), settings=settings)


def redeclaration(last: Baseline, now: Baseline, desired: Desired, live: Mapping[ObjectRef, Obj]) -> Redeclaration:
    """Return how `now`, the baseline of `desired`, differs from `last`.

    The digest `rest` includes the image tags of workloads other than Knative Services. To see whether anything else
    differs, it is computed again with their earlier tags. If the receipt lacks those tags, the live ones are used.
    """
    if last.rest == now.rest:
        return Redeclaration(last, now, [], rest_differs=False)
    as_before = {}
    for ref, obj in app_workloads(desired).items():
        if ref.type != KNATIVE_SERVICE:
            earlier = last.workloads.get(str(ref)) or (_images(live[ref]) if ref in live else [])
            if earlier != _images(obj) and _repositories(earlier) == _repositories(_images(obj)):
                as_before[ref] = _with_images(obj, earlier)
    return Redeclaration(last, now, list(as_before), rest_differs=last.rest != _rest(desired, as_before))


def needs_of(
    change: Change,
    config: Redeclaration,
    desired: Desired,
    live: Snapshot,
    target: Callable[[ObjectRef], str],
) -> list[Need]:
    """Return the scopes that a delegate needs for each part of the change."""
    workloads = app_workloads(desired)
    services = {ref for ref in (*live.services, *workloads) if ref.type == KNATIVE_SERVICE}
    apps, redeclared = set(map(target, workloads)), set(map(target, config.refs))
    left = live.stored.objects_of(change.stack).keys() - desired.objects.keys()
    in_use = {target(ref) for ref in left if ref.type in PROTECTED_WHILE_IN_USE}
    needs = step_needs(change, apps, redeclared, in_use, restores=not config.rest_differs)
    for ref, (last, now) in config.services.items():
        needs += _service_needs(ref, last, now, services)
    needs += [need_for(str(ref), "gets a new image", Scope.IMAGE) for ref in config.retagged]
    if config.rest_differs:
        step = "the config differs from that of the last completed change in more than images and traffic"
        needs.append(need(step, namespace=None))
    return needs


def needs_of_removals(stack: Stack, changes: ChangeSet) -> Iterator[Need]:
    """Yield a need for each use of a `removals` entry. A delegate can sign those only as an emergency."""
    for ref, change in changes.objects.items():
        is_scaled = ref.type == STATEFUL_SET and any(field.path == REPLICAS for field in change.fields)
        if changes.wish(stack, ref) and (change.is_removal or is_scaled):
            yield need_for(changes.target(ref), f"is {change.action} as `removals` allows")


def _service_needs(
    ref: ObjectRef, last: ServiceBaseline, now: ServiceBaseline, services: Collection[ObjectRef]
) -> Iterator[Need]:
    """Yield a need for each change to a Knative Service's images, revision name or traffic since the baseline."""
    name = str(ref)
    if last.images != now.images:
        yield need_for(name, "gets a new image", Scope.IMAGE)
    elif last.revision != now.revision:
        yield need_for(name, "gets a new revision name without a new image")
    if now.revision not in (None, last.revision) and not _is_own_revision(str(now.revision), ref, services):
        yield need_for(name, f"uses the revision name {now.revision}, which may belong to another Service")
    if last.traffic != now.traffic:
        yield need_for(name, "gets a new traffic split", Scope.TRAFFIC)
        approved = {target.get("revisionName") for target in last.traffic}
        for target in now.traffic:
            revision = target.get("revisionName")
            if target.keys() - TRAFFIC_TARGET.keys():
                yield need_for(
                    name, "gets a traffic target with a field other than revisionName, latestRevision, percent and tag"
                )
            elif revision and revision not in approved and not _is_own_revision(revision, ref, services):
                yield need_for(name, f"sends traffic to {revision}, which may be another Service's revision")


def _is_own_revision(revision: str, service: ObjectRef, services: Collection[ObjectRef]) -> bool:
    """Return whether the revision name can only belong to this Service.

    For example, `web-admin-00001` does not count as a revision of `web` if there is also a Service `web-admin`.
    """
    owners = {
        other.name
        for other in (service, *services)
        if other.namespace == service.namespace and revision.startswith(f"{other.name}-")
    }
    return max(owners, key=len, default=None) == service.name


def _rest(desired: Desired, replaced: Mapping[ObjectRef, Obj]) -> str:
    """Return a digest of the objects, without the parts of Knative Services that delegates may change.

    The objects in `replaced` are used instead of the declared ones.
    """
    services = {ref: _without_delegated_parts(o) for ref, o in desired.objects.items() if ref.type == KNATIVE_SERVICE}
    return replace(desired, objects={**desired.objects, **services, **replaced}).digest


def _container_lists(workload: Obj) -> dict[Path, list[Obj]]:
    pod = kind_of(ObjectRef.of(workload)).pod or ()
    paths = [(*pod, "containers"), (*pod, "initContainers")]
    return {path: containers for path in paths if (containers := get(workload, path))}


def _images(workload: Obj) -> list[str]:
    return [str(container.get("image")) for each in _container_lists(workload).values() for container in each]


def _repositories(images: list[str]) -> list[str]:
    return [repository_of(image) for image in images]


def _with_images(workload: Obj, images: list[str]) -> Obj:
    """Return the workload with these images, which are in the order of `_images`."""
    remaining = iter(images)
    for path, containers in _container_lists(workload).items():
        workload = put(workload, path, [container | {"image": next(remaining)} for container in containers])
    return workload


def _without_delegated_parts(service: Obj) -> Obj:
    """Return the Service without its traffic, its revision's name, and its images' tags and digests."""
    service = put_all(service, {TRAFFIC: None, REVISION_NAME: None})
    if not get(service, POD_METADATA):
        service = put_all(service, {POD_METADATA: None})
    return _with_images(service, _repositories(_images(service)))
