"""What a change means, in a few sentences for a reader who does not know Kubernetes.

In them, a Knative Service is an "app", and a revision is a "version" of it.
"""

from collections.abc import Iterator, Sequence

from knative_stack.changes import Action, ObjectChange
from knative_stack.changes.deviations import Deviation
from knative_stack.changes.summary import Change, Impact, Notice
from knative_stack.errors import count, some
from knative_stack.forecast.authorities import new_authorities
from knative_stack.forecast.entries import by_entry
from knative_stack.forecast.eventing import effects_on_events, is_about_events, is_covered_by_eventing
from knative_stack.forecast.facts import Facts
from knative_stack.forecast.general_impact import FEW, Effect, effects_of
from knative_stack.forecast.restarts import restarts_every_revision
from knative_stack.forecast.secret_access import new_secret_access
from knative_stack.forecast.serving import MAPPED_APP, effects_on_apps, effects_on_domains
from knative_stack.knative.model import version_of
from knative_stack.knative.serving.names import (
    DOMAIN_CLAIM,
    DOMAIN_MAPPING,
    KNATIVE_SERVICE,
    NETWORK,
    REVISION,
    VISIBILITY_LABEL,
    config_map,
)
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import CRD, CRON_JOB, DEPLOYMENT, NAMESPACE, SERVICE, ObjectRef
from knative_stack.kube.paths import Path, changes_template, within
from knative_stack.transforms.tls import EXTERNAL_TLS, HTTP_PROTOCOL, SCHEME

_VISIBILITY = ("metadata", "labels", VISIBILITY_LABEL)
_MAKE_ADDRESSES = ("domain-template", "tag-template")
# The workload kinds that restart their pods when their template changes.
_PROGRAM_KINDS = (DEPLOYMENT, ("apps", "DaemonSet"), ("apps", "StatefulSet"))
# The creation of one of these kinds has its own sentence.
_ANNOUNCED = (KNATIVE_SERVICE, DOMAIN_MAPPING, DOMAIN_CLAIM)
_GRAVEST_FIRST = [Notice.POSSIBLE, Notice.UNKNOWN, Notice.UNLIKELY]

_NONE_OF_THESE = (
    "Nothing is deleted or replaced, no traffic moves, nothing restarts, no address is removed, "
    "and no more capacity is used."
)


def impact_of(facts: Facts, change: Change) -> Impact:
    """Return the impact of a change that is not empty."""
    if facts.stack.config.uninstall:
        return _of_uninstall(facts, change)
    removals = [
        each for each in facts.with_action(Action.DELETE, Action.REPLACE) if not _is_covered_by_a_part(facts, each.ref)
    ]
    effects = [*_sentences_of(removals), *effects_on_events(facts)]
    for find in (effects_on_apps, effects_on_domains, _restarts, _addresses, _authorities, _room):
        effects += find(facts)
    rest = list(effects_of(facts, _unaccounted_for(facts, change)))
    if not effects and not facts.with_action(Action.DELETE) and all(each.notice != Notice.POSSIBLE for each in rest):
        effects.append(Effect(Notice.UNLIKELY, _NONE_OF_THESE))
    effects = [
        *_release(facts, change),
        *_entries(facts),
        *_secret_access(facts),
        *effects,
        *_additions(facts),
        *_kept(facts),
        *rest,
        *signers(change),
    ]
    effects.sort(key=lambda effect: _GRAVEST_FIRST.index(effect.notice))
    return Impact(notice=effects[0].notice, lines=list(dict.fromkeys(effect.sentence for effect in effects)))


def _is_covered_by_a_part(facts: Facts, ref: ObjectRef) -> bool:
    """Return whether a sentence about a whole part of Knative covers the object's deletion."""
    is_the_old_ingresses = bool(facts.moves.replaced) and facts.is_deleted(ref) and version_of(facts.live.objects[ref])
    return bool(is_the_old_ingresses) or is_covered_by_eventing(facts, ref)


def _of_uninstall(facts: Facts, change: Change) -> Impact:
    lines = [
        "Removes Knative, the platform that runs the apps, and everything else that this stack has on the cluster."
    ]
    own = [each for each in facts.with_action(Action.DELETE) if each.ref not in facts.desired.release.objects]
    effects = [*_sentences_of(own), *_kept(facts), *signers(change)]
    if rest := [each.ref for each in own if not _removal(each)]:
        lines.append(f"Deletes {some(rest, FEW)}.")
    return Impact(notice=Notice.POSSIBLE, lines=lines + [effect.sentence for effect in effects])


def _kept(facts: Facts) -> Iterator[Effect]:
    if kept := [change.ref for change in facts.with_action(Action.KEEP)]:
        names = some(by_entry(kept, facts.large_entries), FEW)
        yield Effect(Notice.UNLIKELY, f"Leaves on the cluster, and no longer manages: {names}.")


def _release(facts: Facts, change: Change) -> Iterator[Effect]:
    if change.installed not in (None, change.version):
        sentence = f"Moves Knative, the platform that runs the apps, from {change.installed} to {change.version}."
        yield Effect(_if_apps_exist(facts), sentence)
    elif _is_first_install(facts):
        yield Effect(Notice.UNLIKELY, f"Installs Knative {change.version}, the platform that runs the apps.")


def _entries(facts: Facts) -> Iterator[Effect]:
    """Yield which large `manifests` entries are installed, or move to another version."""
    for entry in facts.large_entries.values():
        if entry.is_new:
            name = f"{entry.product} {entry.version}" if entry.version else entry.name
            yield Effect(Notice.UNLIKELY, f"Installs {name} ({count(len(entry.objects), 'object')}).")
        elif entry.changes_version:
            yield Effect(Notice.UNLIKELY, f"Moves {entry.product} from {entry.live_version} to {entry.version}.")


def _secret_access(facts: Facts) -> Iterator[Effect]:
    names = []
    for subject, binding in new_secret_access(facts):
        entry = facts.large_entries.get(facts.desired.entries.get(binding, ""))
        # A subject from outside the entry is named, since the entry's name would hide who gets the access.
        names.append(entry.product if entry and subject in entry.objects else str(subject))
    if names:
        sentence = f"Gives {some(dict.fromkeys(names))} cluster-wide access to Secrets, which hold passwords and keys."
        yield Effect(Notice.UNLIKELY, sentence)


def _sentences_of(removals: list[ObjectChange]) -> Iterator[Effect]:
    """Yield what is deleted or replaced, with the objects that share a consequence in one sentence."""
    alike: dict[str, list[str]] = {}
    for sentence, name in filter(None, map(_removal, removals)):
        alike.setdefault(sentence, []).append(name)
    for sentence, names in alike.items():
        yield Effect(Notice.POSSIBLE, sentence.format(some(names, FEW)))


def _removal(change: ObjectChange) -> tuple[str, str] | None:
    """Return a sentence with {} for the object, and the object's name, or None if `effects_of` must decide."""
    ref = change.ref
    verb = "Deletes" if change.action == Action.DELETE else "Deletes and re-creates"
    if change.loses_data:
        return f"{verb} {{}}. The data stored there is lost.", str(ref)
    if change.action == Action.REPLACE:
        return f"{verb} {{}}. What depends on that may fail in between.", str(ref)
    if ref.type == KNATIVE_SERVICE:
        return "Deletes {}. Requests sent there will fail.", f"the app {ref.key}"
    if ref.type == DOMAIN_MAPPING:
        return "Removes {}. Requests sent there will fail.", f"the address {ref.name}"
    if ref.type in (*_PROGRAM_KINDS, CRON_JOB, SERVICE, NAMESPACE, CRD):
        return "Deletes {}. What depends on that will fail.", str(ref)
    return None


def _restarts(facts: Facts) -> Iterator[Effect]:
    at_once, later = facts.restarting
    if (at_once or later) and facts.live.services:
        running = sum(len(pods) for pods in facts.live.service_pods.values())
        when = "" if at_once else " within ten hours"
        yield Effect(Notice.POSSIBLE, f"Restarts every app{when} ({_copies(running)}). Slow requests may be cut off.")
    if reached := facts.given_new_defaults:
        apps = some((f"the app {ref.key}" for ref in reached), FEW)
        yield Effect(Notice.POSSIBLE, f"Gives new default settings to {apps}, which may restart as a result.")

    if revisions := [ref.key for ref in facts.changes.rolls.revisions]:
        sentence = f"Restarts a running version of an app, to give it a changed value ({some(revisions, FEW)})."
        yield Effect(Notice.POSSIBLE, sentence)

    in_path, beside, others = list[ObjectChange](), list[ObjectChange](), list[ObjectChange]()
    for change in facts.changes.objects.values():
        if not _restarts_in_place(change) or is_covered_by_eventing(facts, change.ref):
            continue
        if facts.carries_requests(change.ref):
            in_path.append(change)
        elif change.ref in facts.desired.release.objects:
            beside.append(change)
        else:
            others.append(change)
    if in_path:
        sentence = f"Restarts the part of Knative that requests pass through ({_names(in_path)})."
        consequence = "Slow requests may be cut off." if facts.live.services else "There is no app yet."
        yield Effect(_if_apps_exist(facts), f"{sentence} {consequence}")
    if others:
        yield Effect(Notice.POSSIBLE, f"Restarts your own programs ({_names(others)}).")
    if beside:
        yield Effect(Notice.UNLIKELY, f"Restarts a part of Knative that no request passes through ({_names(beside)}).")


def _restarts_in_place(change: ObjectChange) -> bool:
    if change.action not in (Action.CHANGE, Action.ADOPT) or change.ref.type not in _PROGRAM_KINDS:
        return False
    # Only a Deployment's pods are counted.
    return change.restarts != 0 and changes_template(field.path for field in change.fields)


def _addresses(facts: Facts) -> Iterator[Effect]:
    for old in facts.moves.replaced:
        yield Effect(
            _if_apps_exist(facts), f"Removes {old.title} as the way into the cluster. Its addresses stop working."
        )
    if moving := [ref.key for ref in facts.moves.moving]:
        sentence = f"Moves {some(moving, FEW)} to another way into the cluster, which has another address."
        yield Effect(Notice.POSSIBLE, sentence)
    for change in facts.with_action(Action.CHANGE, Action.ADOPT):
        ref = change.ref
        fields = [field for field in change.fields if _is_address(ref, field)]
        if not fields:
            continue
        if ref.type == SERVICE:
            yield Effect(Notice.POSSIBLE, f"Removes an address or port at which {ref} is reached from outside.")
        elif ref.type == KNATIVE_SERVICE and fields[0].wanted:
            yield Effect(Notice.POSSIBLE, f"Removes the public address of the app {ref.key}.")
        elif ref.type == KNATIVE_SERVICE:
            yield Effect(Notice.POSSIBLE, f"Makes the app {ref.key} public.")
        elif facts.live.services and all(map(_ends_a_scheme, fields)):
            sentence = "Changes whether the apps answer at http:// or https://. Old addresses may stop working."
            yield Effect(Notice.POSSIBLE, sentence)
        elif facts.live.services:
            yield Effect(Notice.POSSIBLE, "Changes how the apps' addresses are made. Old ones may stop answering.")


def _authorities(facts: Facts) -> Iterator[Effect]:
    for certificate, secret in new_authorities(facts).items():
        yield Effect(
            Notice.POSSIBLE,
            f"Generates a new key for the certificate authority {certificate.key}, unless {secret} is restored first. "
            "Clients reject its certificates until they trust the new one, even if they trusted an earlier one.",
        )


def _room(facts: Facts) -> Iterator[Effect]:
    cpu, memory = facts.room.growth("cpu"), facts.room.growth("memory")
    taken = []
    if cpu > 0:
        unit = "of a CPU core" if cpu < 1000 else "CPU core" if cpu == 1000 else "CPU cores"
        taken.append(f"{cpu / 1000:g} {unit}")
    if memory > 0:
        taken.append(f"{memory / 2**20:.0f} MiB of memory")
    if taken:
        yield Effect(Notice.UNLIKELY, f"Uses more capacity on the cluster's machines: {' and '.join(taken)}.")
    if facts.room.stuck:
        names = some((rollout.ref for rollout in facts.room.stuck), FEW)
        yield Effect(
            Notice.POSSIBLE, f"There is not enough capacity to start {names}, so the change would stop half-way."
        )


def _additions(facts: Facts) -> Iterator[Effect]:
    created = [change.ref for change in facts.with_action(Action.CREATE)]
    if missing := [ref for ref in created if _has_gone_missing(facts, ref)]:
        names = some(by_entry(missing, facts.large_entries), FEW)
        yield Effect(Notice.POSSIBLE, f"Puts back what has gone missing from the cluster: {names}.")
    apps = [f"the app {ref.key}" for ref in created if ref.type == KNATIVE_SERVICE and ref not in missing]
    if apps:
        yield Effect(Notice.UNLIKELY, f"Adds {some(apps, FEW)}.")
    addresses = [f"the address {ref.name}" for ref in created if ref.type == DOMAIN_MAPPING and ref not in missing]
    if addresses:
        yield Effect(Notice.UNLIKELY, f"Adds {some(addresses, FEW)}.")
    if jobs := [ref.name for ref in created if ref in facts.desired.jobs]:
        yield Effect(Notice.UNLIKELY, f"Runs one of Knative's one-off tasks: {some(jobs, FEW)}.")


def _unaccounted_for(facts: Facts, summary: Change) -> dict[ObjectRef, Sequence[Deviation]]:
    """Return the objects whose change no sentence in this module covers, each with its uncovered fields."""
    summaries = {entry.object: entry for entry in summary.objects}
    rest: dict[ObjectRef, Sequence[Deviation]] = {}
    for ref, change in facts.changes.objects.items():
        if is_about_events(ref) or (facts.is_deleted(ref) and _is_covered_by_a_part(facts, ref)):
            continue
        if change.action == Action.CREATE:
            if not (ref in facts.desired.release.objects or ref.type in _ANNOUNCED or _has_gone_missing(facts, ref)):
                rest[ref] = []
        elif change.action == Action.DELETE:
            if not _removal(change) and ref.type != DOMAIN_CLAIM:
                rest[ref] = []
        elif change.action in (Action.CHANGE, Action.ADOPT):
            fields = zip(change.fields, summaries[facts.changes.target(ref)].fields, strict=True)
            if left := [each for each, shown in fields if not (shown.upstream or _is_accounted_for(facts, ref, each))]:
                rest[ref] = left
    return rest


def signers(change: Change) -> Iterator[Effect]:
    """Yield what the change does to who may sign, and to the gate's own settings."""
    if change.approvers.differ:
        yield Effect(Notice.UNLIKELY, "Changes who may approve changes.")
    if change.settings:
        names = some(setting.path for setting in change.settings)
        yield Effect(Notice.UNLIKELY, f"Changes the rules by which changes are checked: {names}.")


def _is_accounted_for(facts: Facts, ref: ObjectRef, field: Deviation) -> bool:
    """Return whether another sentence of the impact already describes the change of this field."""
    if ref.type == KNATIVE_SERVICE:
        return within(field.path, ("spec",)) or field.path == _VISIBILITY
    if ref.type == DOMAIN_MAPPING:
        return field.path == MAPPED_APP
    if ref.type == REVISION or (ref.type in _PROGRAM_KINDS and changes_template([field.path])):
        return True
    if ref in facts.changes.rolls.sources and ref not in facts.left_behind:
        return True
    if ref == NETWORK and _setting(field)[-1] == "ingress-class" and facts.moves.moving:
        return True
    return restarts_every_revision(ref, field.path) or _is_address(ref, field)


def _is_address(ref: ObjectRef, field: Deviation) -> bool:
    """Return whether changing the field can end an address that answers now, or open an app to the public."""
    if ref.type == SERVICE:
        if field.path == ("spec", "type"):
            old, new = str(field.live), str(field.wanted)
            return old == "LoadBalancer" or (old == "NodePort" and new != "LoadBalancer")
        return field.path[-1] in ("nodePort", "loadBalancerIP") and field.live is not None
    if ref.type == KNATIVE_SERVICE:
        return field.path == _VISIBILITY
    if ref == config_map("config-domain"):
        return field.path[0] == "data" and field.path[-1] != "_example"
    return ref == NETWORK and (_setting(field)[-1] in _MAKE_ADDRESSES or _ends_a_scheme(field))


def _setting(field: Deviation) -> Path:
    """Return the path of a key of config-network, in its current spelling."""
    return (*field.path[:-1], Settings(NETWORK.name, {}).key_of(str(field.path[-1])))


def _ends_a_scheme(field: Deviation) -> bool:
    """Return whether this change to config-network can turn HTTPS off, or replace plain HTTP with a redirect."""
    if _setting(field) == HTTP_PROTOCOL:
        return str(field.wanted).lower() == "redirected"
    return _setting(field) in (SCHEME, EXTERNAL_TLS) and str(field.live).lower() in ("https", "enabled")


def _has_gone_missing(facts: Facts, ref: ObjectRef) -> bool:
    """Return whether the receipt lists this object, which means that it existed before and someone deleted it."""
    return facts.live.receipt is not None and ref in facts.live.receipt.objects


def _is_first_install(facts: Facts) -> bool:
    return not any(ref.type == DEPLOYMENT and ref in facts.live.objects for ref in facts.desired.release.objects)


def _if_apps_exist(facts: Facts) -> Notice:
    return Notice.POSSIBLE if facts.live.services else Notice.UNLIKELY


def _names(changes: list[ObjectChange]) -> str:
    return some(change.ref.name for change in changes)


def _copies(pods: int) -> str:
    return "1 running copy" if pods == 1 else f"{pods} running copies"
