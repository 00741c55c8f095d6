"""Find revision names and traffic splits that Knative would reject, or would accept and never make Ready."""

from collections.abc import Iterator

from knative_stack.changes.deviations import covers
from knative_stack.changes.rolls import ON_TEMPLATE
from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.checks.objects.references import lack_after
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.errors import choose_from
from knative_stack.kinds import normalized
from knative_stack.kinds.references import listing_of, references
from knative_stack.knative.serving.names import (
    CONFIGURATION,
    KNATIVE_SERVICE,
    REVISION,
    SERVICE_API_VERSION,
    SERVICE_LABEL,
)
from knative_stack.knative.serving.service_defaults import keeps_its_revision, without_service_defaults
from knative_stack.knative.serving.traffic import (
    REVISION_NAME,
    is_template_redeclared,
    named_revisions,
    shares,
    tags,
    targets,
)
from knative_stack.kube.display import short_path
from knative_stack.kube.objects import Listing, Obj, ObjectRef, condition, labels
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, Path, get, put, within

_TEMPLATE: Path = ("spec", "template")


def lookups(stack: Stack, desired: Desired) -> Listing:
    """Return the look-ups of the revisions and the Configuration of each Service that references revisions by name."""
    wanted: Listing = {}
    for ref, service in desired.objects.items():
        if ref.type == KNATIVE_SERVICE and _names_revisions(service):
            wanted[ObjectRef(*REVISION, ref.namespace, "")] = SERVICE_API_VERSION
            if not get(service, REVISION_NAME):
                wanted[ObjectRef(*CONFIGURATION, ref.namespace, ref.name)] = SERVICE_API_VERSION
    return wanted


def lookups_of_revisions(desired: Desired, live: Snapshot) -> Listing:
    """Return the look-ups of the undeclared objects that the revisions with traffic reference."""
    services = [obj for ref, obj in desired.objects.items() if ref.type == KNATIVE_SERVICE]
    revisions = [revision for service in services for revision in named_revisions(service) if revision in live.others]
    targets = {reference.target for revision in revisions for reference in references(revision, live.others[revision])}
    return listing_of(targets - desired.objects.keys() - live.objects.keys() - live.others.keys() - live.forbidden)


def check_traffic(facts: Facts) -> Iterator[Finding]:
    for ref, service in facts.desired.objects.items():
        if ref.type != KNATIVE_SERVICE or ref not in facts.changes.objects or not _names_revisions(service):
            continue
        yield from _check_revision_name(facts, ref, service)
        needed = (ObjectRef(*REVISION, ref.namespace, ""), ObjectRef(*CONFIGURATION, ref.namespace, ref.name))
        if any(facts.is_forbidden(lookup) for lookup in needed):
            yield note(f"The revisions that {ref} references were not checked, because reading them is forbidden.")
        else:
            yield from _check_targets(facts, ref, service)


def _names_revisions(service: Obj) -> bool:
    return bool(get(service, REVISION_NAME)) or any(target.get("revisionName") for target in targets(service))


def _template_changes(facts: Facts, ref: ObjectRef) -> list[Path]:
    return [field.path for field in facts.changes.fields(ref) if within(field.path, _TEMPLATE)]


def _check_revision_name(facts: Facts, ref: ObjectRef, service: Obj) -> Iterator[Finding]:
    """Refuse a changed template under an existing revision's name, unless it is that revision's own template."""
    name, changes = get(service, REVISION_NAME), _template_changes(facts, ref)
    is_redeclared = ref in facts.live.objects and is_template_redeclared(facts.live.objects[ref], service)
    if not name or not (changes or is_redeclared):
        return
    is_in_services = facts.desired.causes[ref][0] == "services"
    remedy = f"Give {'revision' if is_in_services else 'spec.template.metadata.name'} a new name."
    earlier = facts.live.others.get(ObjectRef(*REVISION, ref.namespace, name))
    if keeps_its_revision(facts.live.objects.get(ref, {}), service):
        read = facts.changes.rolls.reasons.get(ref, [])
        what = some([*(short_path(path) for path in changes if path != ON_TEMPLATE), *read])
        yield refuse(
            f"{ref}: its template changes, and is still named {name}. Knative never changes a revision.\n"
            f"  What changes: {what or 'how it is written, and no value'}\n  {remedy}"
        )
    elif earlier and not _was_made_from(earlier, service, facts):
        yield refuse(f"{ref}: the revision {name} exists already, and was made from another template.\n  {remedy}")


def _was_made_from(revision: Obj, service: Obj, facts: Facts) -> bool:
    """Return whether the revision is this Service's, and has its template's spec, labels and annotations."""
    if labels(revision).get(SERVICE_LABEL) != service["metadata"]["name"]:
        return False
    then, now = (
        normalized(without_service_defaults(each, facts.live.objects))
        for each in (put(service, POD_SPEC, revision["spec"]), service)
    )
    return then == now and covers(revision["metadata"], get(service, POD_METADATA))


def _check_targets(facts: Facts, ref: ObjectRef, service: Obj) -> Iterator[Finding]:
    staying, coming = _revisions_that_stay(facts, ref.namespace), _revisions_to_come(facts, ref.namespace)
    for target in targets(service):
        name = target.get("revisionName")
        if not name or name in coming:
            continue
        if name not in staying:
            own = [other for other in [*staying, *coming] if other.startswith(f"{ref.name}-")]
            yield refuse(
                f"{ref}: its traffic references the revision {name}, which is not on the cluster and is not "
                "created by this change. Use a revision that "
                f"exists.{choose_from(name, sorted(set(own)), 'It will have')}"
            )
    for revision in named_revisions(service):
        if revision.name in staying and (problem := _why_it_cannot_serve(facts, revision, staying[revision.name])):
            finding = refuse if _gains_traffic(facts, ref, revision.name) else warn
            yield finding(f"{ref}: its traffic references {revision.name}, which {problem}")


def _why_it_cannot_serve(facts: Facts, ref: ObjectRef, revision: Obj) -> str | None:
    """Return the end of a sentence about a revision that has failed or cannot start a pod, and otherwise None."""
    needs = references(ref, revision)
    if lacks := [lack for reference in needs if (lack := lack_after(facts, reference))]:
        return f"can no longer start a pod. {some(lacks)}.\n  Declare that again, or send the traffic elsewhere."
    ready = condition(revision, "Ready")
    if ready.get("status") != "False" or any(facts.changes.alters(reference.target) for reference in needs):
        return None  # This change may fix it.
    # The condition's message is not printed: it can quote a container's log, and so a Secret's value.
    return (
        f"has failed ({ready.get('reason', 'no reason given')}). No split applies until it is Ready.\n"
        f"  To see why: {ref.kubectl('describe', facts.live.context)}"
    )


def _gains_traffic(facts: Facts, ref: ObjectRef, revision: str) -> bool:
    """Return whether the change gives the revision a greater share or a new tag than the Service's live spec does."""
    live, wanted = facts.live.objects.get(ref, {}), facts.desired.objects[ref]
    live = put(live, REVISION_NAME, get(live, REVISION_NAME) or get(live, ("status", "latestReadyRevisionName")))
    new_tags = {name for tag, name in tags(wanted).items() if tags(live).get(tag) != name}
    return shares(wanted).get(revision, 0) > shares(live).get(revision, 0) or revision in new_tags


def _revisions_that_stay(facts: Facts, namespace: str) -> dict[str, Obj]:
    """Return the namespace's revisions by name, without those of a Service that this change deletes."""
    staying = {}
    for ref, revision in facts.live.others.items():
        if ref.type == REVISION and ref.namespace == namespace:
            owner = ObjectRef(*KNATIVE_SERVICE, namespace, labels(revision).get(SERVICE_LABEL, ""))
            if not facts.is_deleted(owner):
                staying[ref.name] = revision
    return staying


def _revisions_to_come(facts: Facts, namespace: str) -> list[str]:
    """Return the names of the revisions that this change creates in the namespace."""
    names = []
    for ref, service in facts.desired.objects.items():
        if ref.type == KNATIVE_SERVICE and ref.namespace == namespace and _template_changes(facts, ref):
            configuration = facts.live.others.get(ObjectRef(*CONFIGURATION, namespace, ref.name))
            generation = get(configuration, ("metadata", "generation")) or 0
            names.append(get(service, REVISION_NAME) or f"{ref.name}-{generation + 1:05d}")
    return names
