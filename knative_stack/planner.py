"""The order of one `up`, stage by stage. Each is written once the one before it is done."""

from knative_stack.changes import Action
from knative_stack.checks import Facts
from knative_stack.checks.services.flags import users_losing_flags
from knative_stack.desired.stages import Stage
from knative_stack.kinds import kind_of
from knative_stack.knative.model import Webhook
from knative_stack.knative.serving.names import INVENTORY, KNATIVE_SERVICE, config_map
from knative_stack.kube.objects import (
    CONFIG_MAP,
    CRD,
    PRIORITY_CLASS,
    RUNTIME_CLASS,
    SERVICE_ACCOUNT,
    ObjectRef,
    labels,
)
from knative_stack.kube.paths import POD_SPEC, get
from knative_stack.kube.scheduling import selects
from knative_stack.transforms.features import FEATURES

_FLAGS = config_map(FEATURES)
# What Knative's webhook judges a Service by.
_SERVICE_SETTINGS = (config_map("config-autoscaler"), config_map("config-defaults"), _FLAGS)


def plan_steps(facts: Facts, *, with_inventory: bool) -> dict[Stage, list[ObjectRef]]:
    """The stages that have any objects, in order. Every desired object but a finished Job is in exactly one."""
    steps: dict[Stage, list[ObjectRef]] = {Stage.INVENTORY: [INVENTORY]} if with_inventory else {}
    for ref in facts.desired.objects:
        if ref not in facts.changes.finished:
            steps.setdefault(_step_of(facts, ref), []).append(ref)
    return dict(sorted(steps.items()))


def has_no_dry_run(facts: Facts, ref: ObjectRef) -> bool:
    """Whether a preview must not try the object's write. The provider's dry run claims no field that `up` removes."""
    change = facts.changes.objects.get(ref)
    return dry_run_would_mislead(facts, ref) or (change is not None and bool(change.claimed))


def dry_run_would_mislead(facts: Facts, ref: ObjectRef) -> bool:
    """Whether a dry run of this object's write would fail for a reason that the same `up` removes first."""
    changes = facts.changes
    if ref not in changes.objects:
        return False
    if changes.action(ref) == Action.REPLACE or _awaits_repair(facts, ref):
        return True
    if facts.desired.stage(ref) == Stage.SERVICES and any(map(changes.alters, _SERVICE_SETTINGS)):
        return True
    if any(changes.alters(settings) for webhook in _webhooks_for(facts, ref) for settings in webhook.settings):
        return True
    if ref.type == KNATIVE_SERVICE and _pod_needs_new_object(facts, ref):
        return True
    return ref.is_custom and any(
        other.type == CRD and other.name.endswith(f".{ref.group}") for other in changes.objects
    )


def _pod_needs_new_object(facts: Facts, service: ObjectRef) -> bool:
    """Whether `up` creates what the API server looks for when it admits the Service's pod, which a dry run tries."""
    spec = get(facts.desired.objects.get(service), POD_SPEC) or {}
    needed = (
        ObjectRef(*SERVICE_ACCOUNT, service.namespace, spec.get("serviceAccountName", "")),
        ObjectRef(*PRIORITY_CLASS, "", spec.get("priorityClassName", "")),
        ObjectRef(*RUNTIME_CLASS, "", spec.get("runtimeClassName", "")),
    )
    return any(facts.changes.action(ref) == Action.CREATE for ref in needed)


def _step_of(facts: Facts, ref: ObjectRef) -> Stage:
    stage = facts.desired.stage(ref)
    if ref == _FLAGS and users_losing_flags(facts):
        return Stage.FLAGS_AFTER_SERVICES
    if stage in (Stage.FOUNDATION, Stage.SETTINGS) and _webhooks_for(facts, ref):
        return Stage.SETTINGS_AFTER_REPAIR if _awaits_repair(facts, ref) else Stage.SETTINGS
    if kind_of(ref).rewrites_apps and ref in facts.changes.objects and _changes_a_service_beside(facts, ref):
        return Stage.BINDINGS_AFTER_SERVICES
    if stage == Stage.EXTRAS and _webhooks_for(facts, ref):
        return Stage.JUDGED_EXTRAS
    return stage


def _changes_a_service_beside(facts: Facts, ref: ObjectRef) -> bool:
    """Whether `up` writes to a live Knative Service in the object's namespace."""
    written = (other for other in facts.changes.objects if other.type == KNATIVE_SERVICE)
    return any(other.namespace == ref.namespace and other in facts.live.objects for other in written)


def _webhooks_for(facts: Facts, ref: ObjectRef) -> list[Webhook]:
    """The webhooks of the release that must accept this object."""
    webhooks = [webhook for webhook in facts.desired.webhooks if webhook.judges(ref)]
    if ref.type != CONFIG_MAP or ref in facts.desired.release.objects:
        return webhooks
    # Of the ConfigMaps that the config adds, a webhook judges only those with the labels that it selects.
    own_labels = labels(facts.desired.objects[ref])
    return [webhook for webhook in webhooks if selects(_object_selector(facts, webhook), own_labels)]


def _object_selector(facts: Facts, webhook: Webhook) -> dict[str, object]:
    hooks = get(facts.desired.objects.get(webhook.configuration), ("webhooks",)) or [{}]
    return hooks[0].get("objectSelector") or {}


def _awaits_repair(facts: Facts, ref: ObjectRef) -> bool:
    """Whether a webhook that judges the object is down: its rules are registered, and no pod answers."""
    return any(webhook.is_answering(facts.live.objects) is False for webhook in _webhooks_for(facts, ref))
