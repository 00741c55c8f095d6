"""The impact of the objects and fields that no specific sentence in `impact.py` covers.

A table says how each kind affects users, if it does. The effect of a third party's custom resource is unknown.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from knative_stack.changes import Action
from knative_stack.changes.consumers import PROTECTED_WHILE_IN_USE
from knative_stack.changes.deviations import Deviation
from knative_stack.changes.summary import Notice
from knative_stack.errors import some
from knative_stack.forecast.entries import by_entry
from knative_stack.forecast.facts import Facts
from knative_stack.kinds import kind_of
from knative_stack.knative.eventing.names import FEATURES
from knative_stack.knative.eventing.product import EVENT_CARRIERS
from knative_stack.knative.serving.names import NETWORK, config_map
from knative_stack.kube.objects import CONFIG_MAP, DEPLOYMENT, HPA, ObjectRef
from knative_stack.kube.paths import get, within
from knative_stack.kube.runtime import REPLICAS
from knative_stack.transforms.scale import MAX_REPLICAS, MIN_REPLICAS
from knative_stack.transforms.tls import shared_certificate

# Beyond this many, things are counted and not named.
FEW = 3


class Effect(NamedTuple):
    notice: Notice
    sentence: str


class KindEffect(NamedTuple):
    # The words that complete the sentence "Changes …".
    subject: str
    # Whether even creating such an object can disrupt running workloads.
    restricts: bool = False


_ROUTING = KindEffect("how requests are routed")
_RIGHTS = KindEffect("what programs are allowed to do")
_QUOTAS = KindEffect("which programs may start", restricts=True)
# Keyed by (group, kind), or by (group, "") for every kind of a group.
_OF_KINDS = {
    ("", "Service"): _ROUTING,
    ("", "Endpoints"): _ROUTING,
    ("", "LimitRange"): _QUOTAS,
    ("", "ResourceQuota"): _QUOTAS,
    ("", "ServiceAccount"): _RIGHTS,
    ("networking.k8s.io", "NetworkPolicy"): KindEffect("which connections are allowed", restricts=True),
    ("networking.k8s.io", ""): _ROUTING,
    ("discovery.k8s.io", ""): _ROUTING,
    ("serving.knative.dev", ""): _ROUTING,
    ("admissionregistration.k8s.io", ""): KindEffect("the rules that new programs must pass", restricts=True),
    ("rbac.authorization.k8s.io", ""): _RIGHTS,
}
# Knative's other ConfigMaps affect only its own logging and housekeeping, or take effect with the next revision.
_OF_SETTINGS = {
    config_map("config-autoscaler"): KindEffect("how many copies of each app run"),
    NETWORK: _ROUTING,
    FEATURES: KindEffect("the rules by which events are accepted and delivered"),
}
_ADDS_USED = "Adds {}, which programs will use."
_ADDS_UNUSED = "Adds {}. No running program depends on that yet."
_UNKNOWN = "This report cannot predict the effect of {}."


def effects_of(facts: Facts, rest: dict[ObjectRef, Sequence[Deviation]]) -> Iterator[Effect]:
    """Yield a sentence for each group of objects with the same effect. `rest` has each object's unexplained fields."""
    alike: dict[tuple[Notice, str], list[ObjectRef]] = {}
    for ref, fields in rest.items():
        notice, sentence = _effect_of(facts, ref, fields)
        entry = facts.large_entries.get(facts.desired.entries.get(ref, ""))
        if notice == Notice.UNLIKELY and entry and (entry.is_new or entry.changes_version):
            continue  # The sentence that says that the entry is installed or upgraded covers it.
        # A harmless change to Knative's internals would mean nothing to the reader, so it is left out.
        is_the_users = facts.desired.causes.get(ref, ("",))[0] in ("manifests", "secrets")
        if notice != Notice.UNLIKELY or is_the_users or facts.is_deleted(ref):
            alike.setdefault((notice, sentence), []).append(ref)
    for (notice, sentence), refs in alike.items():
        yield Effect(notice, sentence.format(some(by_entry(refs, facts.large_entries), FEW)))


def _is_gateways_certificate(facts: Facts, ref: ObjectRef) -> bool:
    tls = facts.stack.config.tls
    return bool(tls and tls.secret and shared_certificate(tls.secret) == ref)


def _effect_of(facts: Facts, ref: ObjectRef, fields: Sequence[Deviation]) -> tuple[Notice, str]:
    """Return how noticeable the object's change is, and a sentence with {} for the object."""
    action, kind_effect = facts.changes.action(ref), _kind_effect_of(facts, ref)
    is_settings = ref in facts.desired.release.objects and ref.type != HPA and not kind_of(ref).pod
    if not _has_users(facts) and (action == Action.CREATE or is_settings):
        return Notice.UNLIKELY, "Sets up {}. No app runs before this change."
    if ref.is_custom:
        return Notice.UNKNOWN, _UNKNOWN
    if action == Action.CREATE and not (kind_effect and kind_effect.restricts):
        is_used = ref in facts.needed_by or _is_gateways_certificate(facts, ref)
        return Notice.UNLIKELY, _ADDS_USED if is_used else _ADDS_UNUSED
    if action == Action.DELETE and (users := facts.needed_by.get(ref)):
        return Notice.POSSIBLE, f"Deletes {{}}, without which {some(users, FEW)} cannot start."
    if action == Action.DELETE and ref.type == HPA and _serves_users(facts, ref):
        return Notice.POSSIBLE, "Deletes {}, so its workload is no longer autoscaled."
    if action == Action.DELETE and (ref.type in PROTECTED_WHILE_IN_USE or not kind_effect):
        return Notice.UNLIKELY, "Deletes {}, which nothing needs after this change."
    if any(map(_is_fewer_copies, fields)) and _serves_users(facts, ref):
        return (
            Notice.POSSIBLE,
            "Lowers the number of running copies, through {}. Under load, requests may be slower or fail.",
        )
    if readers := facts.left_behind.get(ref):
        return Notice.POSSIBLE, f"Changes {{}}, which {some(readers, FEW)} will read only later."
    only_relabels = action != Action.DELETE and fields and all(within(f.path, ("metadata", "labels")) for f in fields)
    if kind_effect and not only_relabels:
        return Notice.POSSIBLE, f"Changes {kind_effect.subject}, through {{}}."
    return Notice.UNLIKELY, "Changes {}. That restarts nothing."


def _kind_effect_of(facts: Facts, ref: ObjectRef) -> KindEffect | None:
    if ref.type == CONFIG_MAP and ref in facts.desired.release.objects:
        is_the_ingresses = facts.desired.owner(ref) is facts.desired.release.ingress.part
        return _ROUTING if is_the_ingresses else _OF_SETTINGS.get(ref)
    return _OF_KINDS.get(ref.type) or _OF_KINDS.get((ref.group, ""))


def _has_users(facts: Facts) -> bool:
    """Return whether anything runs that could have users: a Knative Service, or one of the stack's own workloads."""
    own = (ref for ref in facts.live.objects if kind_of(ref).pod and ref not in facts.desired.release.objects)
    return bool(facts.live.services) or any(own)


def _is_fewer_copies(field: Deviation) -> bool:
    """Return whether the field is a replica count that decreases. An unset count is 1."""
    old, new = (1 if number is None else number for number in (field.live, field.wanted))
    return field.path in (REPLICAS, MIN_REPLICAS, MAX_REPLICAS) and new < old


def _serves_users(facts: Facts, ref: ObjectRef) -> bool:
    """Return whether the workload, or the one that this HPA scales, is the user's or carries requests or events."""
    scaled = get(facts.live.objects.get(ref), ("spec", "scaleTargetRef", "name"))
    workload = ObjectRef(*DEPLOYMENT, ref.namespace, scaled) if scaled else ref
    carries = facts.carries_requests(workload) or workload in EVENT_CARRIERS
    return workload not in facts.desired.release.objects or carries
