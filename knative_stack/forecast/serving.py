"""The sentences of the impact about Knative Services and their domains: new revisions, and traffic that moves."""

from collections.abc import Iterator

from knative_stack.changes import Action, ObjectChange
from knative_stack.changes.summary import Notice
from knative_stack.errors import count, some
from knative_stack.forecast.facts import Facts
from knative_stack.forecast.general_impact import FEW, Effect
from knative_stack.knative.serving.names import CONFIGURATION, DOMAIN_MAPPING, KNATIVE_SERVICE, REVISION
from knative_stack.knative.serving.traffic import LATEST, REVISION_NAME, TRAFFIC, describe_traffic_change, shares, tags
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import changes_template, get, put

# The field of a DomainMapping with the name of its Knative Service.
MAPPED_APP = ("spec", "ref", "name")


def effects_on_apps(facts: Facts) -> Iterator[Effect]:
    """Yield whose traffic moves, and which apps get a new version."""
    moves: list[str] = []
    by_step: dict[tuple[str, int], list[str]] = {}
    for change in facts.with_action(Action.CHANGE, Action.ADOPT):
        if change.ref.type != KNATIVE_SERVICE:
            continue
        live, wanted = _with_revisions_named(facts, change)
        paths = [field.path for field in change.fields]
        if TRAFFIC in paths and (words := describe_traffic_change(live, wanted)):
            app = f"the app {change.ref.key}"
            if _serving(live) != _serving(wanted):
                moves.append(f"Moves requests between versions of {app}: {words}.")
            elif tags(live).items() <= tags(wanted).items():
                yield Effect(Notice.UNLIKELY, f"Adds an extra address to {app}: {words}.")
            else:
                moves.append(f"Moves or removes an extra address of {app}: {words}.")
        if changes_template(paths):
            revision = get(wanted, REVISION_NAME) or LATEST
            exists = ObjectRef(*REVISION, change.ref.namespace, revision) in facts.live.others
            step = "Goes back to an earlier version" if exists else "Starts a new version"
            by_step.setdefault((step, shares(wanted).get(revision, 0)), []).append(f"the app {change.ref.key}")
    for (step, share), apps in by_step.items():
        start = f"{step} of {some(apps, FEW)}"
        if share:
            yield Effect(Notice.POSSIBLE, f"{start}. Once ready, it gets {share}% of the requests.")
        else:
            yield Effect(Notice.UNLIKELY, f"{start}. It gets no share of the requests.")
    for sentence in moves[:FEW]:
        yield Effect(Notice.POSSIBLE, sentence)
    if len(moves) > FEW:
        yield Effect(Notice.POSSIBLE, f"Moves the requests of {count(len(moves) - FEW, 'more app')}.")


def _with_revisions_named(facts: Facts, change: ObjectChange) -> tuple[Obj, Obj]:
    """Return the live and the wanted Service, each with the name of its revision, if Knative's choice of one is known.

    Without names, "latest" would stand for two revisions, and neither would match a target that names it.
    """
    ref = change.ref
    live, wanted = facts.live.objects[ref], facts.desired.objects[ref]
    running = coming = get(live, ("status", "latestReadyRevisionName"))
    if changes_template(field.path for field in change.fields):
        configuration = facts.live.others.get(ObjectRef(*CONFIGURATION, ref.namespace, ref.name))
        generation = get(configuration, ("metadata", "generation"))
        coming = f"{ref.name}-{generation + 1:05d}" if generation else None
    return (
        put(live, REVISION_NAME, get(live, REVISION_NAME) or running),
        put(wanted, REVISION_NAME, get(wanted, REVISION_NAME) or coming),
    )


def _serving(service: Obj) -> dict[str, int]:
    return {revision: share for revision, share in shares(service).items() if share}


def effects_on_domains(facts: Facts) -> Iterator[Effect]:
    for change in facts.with_action(Action.CHANGE, Action.ADOPT):
        ref = change.ref
        if ref.type == DOMAIN_MAPPING and any(field.path == MAPPED_APP for field in change.fields):
            app = f"{ref.namespace}/{get(facts.desired.objects[ref], MAPPED_APP)}"
            yield Effect(Notice.POSSIBLE, f"Moves the requests for {ref.name} to the app {app}.")
