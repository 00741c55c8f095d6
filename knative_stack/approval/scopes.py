"""Which scopes allow each part of a change.

It is worked out from the config, the cluster and the receipt, and never from a record. Two things are looked at: how
the config differs from that of the last completed change, and each step that `up` would take on the cluster.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from knative_stack.changes import Action, ChangeSet, ObjectChange
from knative_stack.changes.deviations import Deviation
from knative_stack.changes.summary import Change, Data
from knative_stack.cluster.baseline import Baseline, ServiceBaseline
from knative_stack.config import StackConfig
from knative_stack.config.approval import DelegateConfig, Scope
from knative_stack.config.values import DIGEST, REPOSITORY
from knative_stack.desired import Desired
from knative_stack.kube.display import short_path
from knative_stack.kube.objects import KNATIVE_SERVICE, Obj, ObjectRef
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, Path, get, put_all, within
from knative_stack.kube.traffic import REVISION_NAME, TRAFFIC

# The settings that can loosen a check, or change what `up` does, while every object stays as it is.
GATE_SETTINGS = ("capacity.reserve", "discard", "gateway.probe", "kubernetesMinVersion", "restartOnChange")

_CONTAINER_LISTS: tuple[Path, ...] = ((*POD_SPEC, "containers"), (*POD_SPEC, "initContainers"))
_TRAFFIC_FIELDS = {"latestRevision", "percent", "revisionName", "tag"}


class Need(Data):
    """One part of a change, and the scopes of which any one allows it. With none, only an approver may sign it."""

    step: str
    scopes: list[Scope] = []


def baseline_of(config: StackConfig, desired: Desired) -> Baseline:
    """Return what the receipt must remember of this config."""
    services, rest = {}, dict(desired.objects)
    for ref, obj in desired.objects.items():
        if ref.type == KNATIVE_SERVICE:
            services[ref.key] = ServiceBaseline(
                images=_images(obj), revision=get(obj, REVISION_NAME), traffic=get(obj, TRAFFIC) or []
            )
            rest[ref] = _without_delegated_parts(obj)
    written = config.written()
    settings = {name: value for name in GATE_SETTINGS if (value := get(written, tuple(name.split("."))))}
    return Baseline(services=services, rest=replace(desired, objects=rest).digest, settings=settings)


def needs_of(
    change: Change, changes: ChangeSet, last: Baseline, now: Baseline, services: Collection[ObjectRef]
) -> list[Need]:
    """Return what each part of the change needs. `services` are all Knative Services, whoever deployed them."""
    needs = [_need(f"{setting.path} is changed in the config") for setting in change.settings]
    if change.approvers.differ:
        needs.append(Need(step="the approval settings are changed"))
    # Only while the config is the same does writing it mean returning to the last completed change.
    restoring = [Scope.RESTORE] if last.rest == now.rest else []
    for object_change in changes.objects.values():
        needs += _step_needs(object_change, last, now, restoring)
    for key in sorted(last.services.keys() & now.services.keys()):
        ref = ObjectRef(*KNATIVE_SERVICE, *key.split("/"))
        needs += _declaration_needs(ref, last.services[key], now.services[key], services)
    if last.rest != now.rest:
        needs.append(_need("the config differs from the last completed change's in more than images and traffic"))
    return needs


def beyond(delegate: DelegateConfig, needs: Sequence[Need], *, emergency: bool) -> list[Need]:
    """Return the needs that the delegate's signature does not meet. `emergency` is whether it was signed as one."""
    held = set(delegate.may)
    if not emergency:
        held.discard(Scope.EMERGENCY)
    return [need for need in needs if held.isdisjoint(need.scopes)]


def repository_of(image: str) -> str:
    """Return the image's registry and path, without tag and digest. What is not a well-formed image stays whole."""
    name = re.sub(rf"{DIGEST}\Z", "", image)
    # A colon before the last slash starts a registry's port, and not a tag.
    name = re.sub(r":\w[-\w.]*\Z", "", name, flags=re.ASCII)
    return name if re.fullmatch(REPOSITORY, name, re.ASCII) else image


def _need(step: str, *scopes: Scope) -> Need:
    """Return a need that an emergency meets too, as it does all but a change of the approval settings."""
    return Need(step=step, scopes=[*scopes, Scope.EMERGENCY])


def _declaration_needs(
    ref: ObjectRef, last: ServiceBaseline, now: ServiceBaseline, services: Collection[ObjectRef]
) -> Iterator[Need]:
    """Yield a need for each delegated part that the config declares otherwise than the last completed change did."""
    if last.images != now.images:
        yield _need(f"{ref} is given another image", Scope.IMAGE)
    elif last.revision != now.revision:
        yield _need(f"{ref} is given another revision name, with no other image")
    if now.revision not in (None, last.revision) and not _is_own_revision(str(now.revision), ref, services):
        yield _need(f"{ref} names its revision {now.revision}, which another Service may need")
    if last.traffic != now.traffic:
        yield _need(f"{ref} is given another traffic split", Scope.TRAFFIC)
        approved = {target.get("revisionName") for target in last.traffic}
        for target in now.traffic:
            revision = target.get("revisionName")
            if target.keys() - _TRAFFIC_FIELDS:
                yield _need(f"{ref} is given a traffic target with more than a revision, a share and a tag")
            elif revision and revision not in approved and not _is_own_revision(revision, ref, services):
                yield _need(f"{ref} sends traffic to {revision}, which may be another Service's revision")


def _step_needs(change: ObjectChange, last: Baseline, now: Baseline, restoring: list[Scope]) -> Iterator[Need]:
    """Yield a need for each step that `up` would take on one object."""
    ref = change.ref
    if change.loses_data:
        yield _need(f"{ref} is {change.action}, and its data is lost")
    elif change.action != Action.CHANGE:
        yield _need(f"{ref} is {change.action}", *restoring)
    elif not change.fields:
        # For a Service whose image or split is declared anew, `_declaration_needs` has said who may do that.
        redeclared = ref.type == KNATIVE_SERVICE and last.services.get(ref.key) != now.services.get(ref.key)
        delegated = [Scope.IMAGE, Scope.TRAFFIC] if redeclared else []
        yield _need(f"{ref} is written again", *delegated, *restoring)
    else:
        for field in change.fields:
            yield _need(f"{ref} {short_path(field.path)} is changed", *_scopes_of_field(change, field), *restoring)


def _scopes_of_field(change: ObjectChange, field: Deviation) -> list[Scope]:
    """Return the scopes, `restore` aside, that allow this change to a live field."""
    if change.ref.type != KNATIVE_SERVICE:
        return []
    if within(field.path, TRAFFIC):
        return [Scope.TRAFFIC]
    goes_with_an_image = field.path == REVISION_NAME and any(map(_is_another_tag, change.fields))
    return [Scope.IMAGE] if _is_another_tag(field) or goes_with_an_image else []


def _is_another_tag(field: Deviation) -> bool:
    """Return whether the field is a container's image, and keeps its repository."""
    is_image = field.path[:-2] in _CONTAINER_LISTS and field.path[-1] == "image"
    return is_image and repository_of(str(field.live)) == repository_of(str(field.wanted))


def _is_own_revision(revision: str, service: ObjectRef, services: Collection[ObjectRef]) -> bool:
    """Return whether the name can only be this Service's. `web-admin-00001` may be that of a Service `web-admin`."""
    owners = {
        other.name
        for other in (service, *services)
        if other.namespace == service.namespace and revision.startswith(f"{other.name}-")
    }
    return max(owners, key=len, default=None) == service.name


def _images(service: Obj) -> list[str]:
    return [str(container.get("image")) for path in _CONTAINER_LISTS for container in get(service, path) or []]


def _without_delegated_parts(service: Obj) -> Obj:
    """Return the Service without its traffic, its revision's name, and its images' tags and digests."""
    service = put_all(service, {TRAFFIC: None, REVISION_NAME: None})
    if not get(service, POD_METADATA):
        service = put_all(service, {POD_METADATA: None})
    for path in _CONTAINER_LISTS:
        if containers := get(service, path):
            untagged = [container | {"image": repository_of(str(container.get("image")))} for container in containers]
            service = put_all(service, {path: untagged})
    return service
