"""The order of one `up`: that of the stages, except where Knative's webhook would refuse it."""

from dataclasses import dataclass

from knative_stack.checks import Facts
from knative_stack.checks.flags import users_losing_flags
from knative_stack.desired.stages import Stage
from knative_stack.kube.bookkeeping import INVENTORY
from knative_stack.kube.knative import WEBHOOK, config_map, has_rules, is_knative_webhook
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import get
from knative_stack.transforms.features import FEATURES

# What Knative's webhook judges a Service by.
_SERVICE_SETTINGS = [config_map(name) for name in ("config-autoscaler", "config-defaults", FEATURES)]


@dataclass(frozen=True)
class Step:
    refs: list[ObjectRef]
    # What must be so before these objects are written.
    needs_rollouts: bool
    needs_webhook: bool


def steps(facts: Facts, *, inventory: bool) -> list[Step]:
    down, flags_last = _webhook_is_down(facts), bool(users_losing_flags(facts))

    def place(ref: ObjectRef) -> float:
        stage = facts.desired.stage(ref)
        if flags_last and ref == config_map(FEATURES):
            return Stage.SERVICES + 0.5
        # With the webhook down, the settings cannot be written until the Deployments have mended it.
        return Stage.WEBHOOKS + 0.5 if down and stage == Stage.SETTINGS else stage

    grouped: dict[float, list[ObjectRef]] = {Stage.NAMESPACES + 0.5: [INVENTORY]} if inventory else {}
    for ref in facts.desired.objects:
        grouped.setdefault(place(ref), []).append(ref)
    return [
        Step(refs, needs_rollouts=at > Stage.WEBHOOKS, needs_webhook=at > Stage.WEBHOOKS and at != Stage.EXTRAS)
        for at, refs in sorted(grouped.items())
    ]


def is_written(facts: Facts, ref: ObjectRef) -> bool:
    return ref in facts.changes.written or ref in facts.changes.objects


def dry_run_would_mislead(facts: Facts, ref: ObjectRef) -> bool:
    """It would fail for a reason that the same `up` removes first."""
    changes, stage = facts.changes, facts.desired.stage(ref)
    if not is_written(facts, ref):
        return False
    if stage in (Stage.SETTINGS, Stage.EXTRAS, Stage.SERVICES) and _webhook_is_down(facts):
        return True
    if stage == Stage.SERVICES and any(map(changes.alters, _SERVICE_SETTINGS)):
        return True
    # A dry run does not take over kubectl's fields, so one that goes would still be there.
    return any(field.addition and len(field.owner.managers) > field.owner.ours for field in changes.fields(ref))


def _webhook_is_down(facts: Facts) -> bool:
    """Its rules are registered, and fail closed, but no pod answers."""
    live = facts.live.objects
    registered = any(is_knative_webhook(ref) and has_rules(obj) for ref, obj in live.items())
    return registered and not get(live.get(WEBHOOK), ("status", "availableReplicas"))
