"""How a Knative Service splits its traffic among revisions."""

from knative_stack.knative.serving.names import KNATIVE_SERVICE, REVISION
from knative_stack.kube.bookkeeping import TEMPLATE
from knative_stack.kube.objects import Obj, ObjectRef, annotations, digest
from knative_stack.kube.paths import POD_METADATA, Path, get

TRAFFIC: Path = ("spec", "traffic")
REVISION_NAME: Path = (*POD_METADATA, "name")
LATEST = "latest"


def targets(service: Obj) -> list[Obj]:
    """Return the Service's traffic targets. With none declared, all traffic goes to the latest revision."""
    listed: list[Obj] = get(service, TRAFFIC) or [{"percent": 100}]
    return listed


def revision_of(target: Obj, service: Obj) -> str:
    """Return the name of a target's revision. For the latest revision, that is the template's name, or `latest`."""
    return str(target.get("revisionName") or get(service, REVISION_NAME) or LATEST)


def routed_revisions(service: Obj) -> list[ObjectRef]:
    """Return the revisions that a live Service routes to, with a percentage or a tag."""
    listed = get(service, ("status", "traffic")) or []
    names = [target.get("revisionName") for target in listed if target.get("percent") or target.get("tag")]
    return [ObjectRef(*REVISION, ObjectRef.of(service).namespace, name) for name in dict.fromkeys(names) if name]


def named_revisions(service: Obj) -> list[ObjectRef]:
    """Return the revisions that a declared Service's targets reference by name, even with 0 percent."""
    names = dict.fromkeys(revision_of(target, service) for target in targets(service))
    return [ObjectRef(*REVISION, ObjectRef.of(service).namespace, name) for name in names if name != LATEST]


def shares(service: Obj) -> dict[str, int]:
    """Return the percentage of the traffic that each revision gets, in the order of the targets."""
    result: dict[str, int] = {}
    for target in targets(service):
        revision = revision_of(target, service)
        result[revision] = result.get(revision, 0) + (target.get("percent") or 0)
    return result


def tags(service: Obj) -> dict[str, str]:
    """Return the revision that each tag points at."""
    return {target["tag"]: revision_of(target, service) for target in targets(service) if target.get("tag")}


def describe_traffic_change(old: Obj | None, new: Obj) -> str:
    """Return a description such as `web-v1 90% → 0%, web-v2 10% → 100%`, or "" if no percentage or tag changes.

    For a new Service, whose `old` is None, it describes the split itself: `web-v1 100%`.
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


def template_digest_annotation(wanted: Obj) -> dict[str, str]:
    """Return an annotation with a digest of the template if the Service has a named revision, and {} otherwise.

    A later run compares the digest to detect a change to the template.
    """
    template = get(wanted, ("spec", "template"))
    is_named = ObjectRef.of(wanted).type == KNATIVE_SERVICE and get(template, ("metadata", "name"))
    return {TEMPLATE: digest(template)[:16]} if is_named else {}


def is_template_redeclared(live: Obj, wanted: Obj) -> bool | None:
    """Return whether a named revision's template is declared differently than when the stack last wrote it.

    Return None if the live Service lacks the annotation from `template_digest_annotation`.
    """
    written = annotations(live).get(TEMPLATE)
    return None if written is None else written != template_digest_annotation(wanted).get(TEMPLATE)
