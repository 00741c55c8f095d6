"""How a Knative Service splits its traffic among revisions."""

from knative_stack.knative.serving.names import KNATIVE_SERVICE, REVISION
from knative_stack.kube.bookkeeping import TEMPLATE
from knative_stack.kube.objects import Obj, ObjectRef, annotations, digest
from knative_stack.kube.paths import POD_METADATA, Path, get

TRAFFIC: Path = ("spec", "traffic")
REVISION_NAME: Path = (*POD_METADATA, "name")
LATEST = "latest"


def targets(service: Obj) -> list[Obj]:
    """The Service's traffic targets. One that has none sends everything to its latest revision."""
    listed: list[Obj] = get(service, TRAFFIC) or [{"percent": 100}]
    return listed


def revision_of(target: Obj, service: Obj) -> str:
    """The revision that a target points at. The latest goes by its name if the template has one, else by `latest`."""
    return str(target.get("revisionName") or get(service, REVISION_NAME) or LATEST)


def routed_revisions(service: Obj) -> list[ObjectRef]:
    """The revisions that a live Service sends requests to, by a share or a tag."""
    listed = get(service, ("status", "traffic")) or []
    names = [target.get("revisionName") for target in listed if target.get("percent") or target.get("tag")]
    return [ObjectRef(*REVISION, ObjectRef.of(service).namespace, name) for name in dict.fromkeys(names) if name]


def named_revisions(service: Obj) -> list[ObjectRef]:
    """The revisions that a declared Service's targets point at by name, even with no share."""
    names = dict.fromkeys(revision_of(target, service) for target in targets(service))
    return [ObjectRef(*REVISION, ObjectRef.of(service).namespace, name) for name in names if name != LATEST]


def shares(service: Obj) -> dict[str, int]:
    """The percentage of the traffic that each revision gets, in the order of the targets."""
    result: dict[str, int] = {}
    for target in targets(service):
        revision = revision_of(target, service)
        result[revision] = result.get(revision, 0) + (target.get("percent") or 0)
    return result


def tags(service: Obj) -> dict[str, str]:
    """The revision that each tag points at."""
    return {target["tag"]: revision_of(target, service) for target in targets(service) if target.get("tag")}


def describe_traffic_change(old: Obj | None, new: Obj) -> str:
    """The change as people say it: `web-v1 90% → 0%, web-v2 10% → 100%`. Empty if no share and no tag changes.

    For a new Service, whose `old` is None, it is the split itself: `web-v1 100%`.
    """
    after, new_tags = shares(new), tags(new)
    if old is None:
        split = [f"{revision} {percent}%" for revision, percent in after.items()]
        return ", ".join([*split, *(f"tag {tag} on {revision}" for tag, revision in new_tags.items())])
    before, old_tags = shares(old), tags(old)
    phrases = []
    for revision in before | after:
        was, will_be = before.get(revision, 0), after.get(revision, 0)
        if was != will_be:
            phrases.append(f"{revision} {was}% → {will_be}%")
    for tag in old_tags | new_tags:
        old_revision, new_revision = old_tags.get(tag, "(none)"), new_tags.get(tag, "(none)")
        if old_revision != new_revision:
            phrases.append(f"tag {tag} {old_revision} → {new_revision}")
    return ", ".join(phrases)


def template_mark(wanted: Obj) -> dict[str, str]:
    """The annotation by which a later change of a named revision's template is known. Other objects get none."""
    template = get(wanted, ("spec", "template"))
    is_named = ObjectRef.of(wanted).type == KNATIVE_SERVICE and get(template, ("metadata", "name"))
    return {TEMPLATE: digest(template)[:16]} if is_named else {}


def is_template_redeclared(live: Obj, wanted: Obj) -> bool | None:
    """Whether a named revision's template is declared otherwise than when we wrote it, or None if no mark tells."""
    written = annotations(live).get(TEMPLATE)
    return None if written is None else written != template_mark(wanted).get(TEMPLATE)
