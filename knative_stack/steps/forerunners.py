"""Whether an earlier step of the same `up` can change what the API server says of a write.

A preview cannot make that earlier step, so its dry run of the write may fail although the write will succeed.
"""

from collections.abc import Collection

from knative_stack.desired.stages import Stage
from knative_stack.forecast.facts import Facts
from knative_stack.kinds import kind_of
from knative_stack.kinds.references import references
from knative_stack.knative.serving.flags import FEATURES
from knative_stack.knative.serving.names import config_map
from knative_stack.kube.objects import CRD, NAMESPACE, RUNTIME_CLASS, ObjectRef
from knative_stack.kube.paths import get
from knative_stack.steps.webhooks import declared_webhooks, is_webhook_down, plural_of, release_webhooks_for
from knative_stack.steps.writes import QUOTA_KINDS

# The ConfigMaps by which Knative's webhook validates a Service and fills in its defaults.
_SERVICE_SETTINGS = (config_map("config-autoscaler"), config_map("config-defaults"), config_map(FEATURES))
_ADMISSION = "admissionregistration.k8s.io"
_RBAC = "rbac.authorization.k8s.io"


def is_validated_by_what_changes(facts: Facts, ref: ObjectRef) -> bool:
    """Whether the change alters the CRD or the settings that the object is validated against.

    Even a dry run that succeeds would then mislead.
    """
    changes = facts.changes
    settings = [each for webhook in release_webhooks_for(facts, ref) for each in webhook.settings]
    settings += _SERVICE_SETTINGS if facts.desired.stage(ref) == Stage.SERVICES else ()
    if any(map(changes.alters, settings)) or is_webhook_down(facts, ref):
        return True
    return not ref.is_built_in and changes.alters(ObjectRef(*CRD, "", f"{plural_of(facts, ref)}.{ref.group}"))


def answer_may_change(facts: Facts, ref: ObjectRef, earlier: Collection[ObjectRef]) -> bool:
    """Whether one of the `earlier` steps alters something that may be why admission rejects the object now."""
    changes = facts.changes
    altered = {other for other in earlier if other != ref and changes.alters(other)}
    if altered & set(_needed_by(facts, ref)):
        return True
    for other in altered:
        is_quota = other.type in QUOTA_KINDS and other.namespace == ref.namespace
        is_role = ref.group == other.group == _RBAC and ref.kind.endswith("Binding") and other.kind.endswith("Role")
        if is_quota or is_role or _may_become_more_lenient(facts, other):
            return True
    # A webhook of the user's may be down until this change has brought its server back.
    serving = (other for webhook in declared_webhooks(facts) for other in (*webhook.servers, *webhook.services))
    return any(other in altered for other in serving)


def _needed_by(facts: Facts, ref: ObjectRef) -> list[ObjectRef]:
    if not (declared := facts.desired.objects.get(ref)):
        return []
    needed = [reference.target for reference in references(ref, declared)]
    needed += [ObjectRef(*NAMESPACE, "", ref.namespace), *facts.desired.depends_on.get(ref, ())]
    if at := kind_of(ref).pod:
        needed.append(ObjectRef(*RUNTIME_CLASS, "", get(declared, (*at, "runtimeClassName")) or ""))
    return needed


def _may_become_more_lenient(facts: Facts, ref: ObjectRef) -> bool:
    """Whether it is an admission policy or a webhook configuration that is deleted, or changed in more than a label."""
    changes_rules = any(field.path[0] != "metadata" for field in facts.changes.fields(ref))
    return ref.group == _ADMISSION and (facts.is_deleted(ref) or changes_rules)
