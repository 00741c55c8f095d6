"""Which webhooks a write has to pass: the release's, and those that the user's manifests declare."""

from collections.abc import Iterator
from dataclasses import dataclass

from knative_stack.forecast.facts import Facts
from knative_stack.kinds import kind_of
from knative_stack.knative.model import Webhook
from knative_stack.kube.objects import CONFIG_MAP, CRD, NAMESPACE, SERVICE, WEBHOOK_KINDS, Obj, ObjectRef, labels
from knative_stack.kube.paths import POD_METADATA, get
from knative_stack.kube.scheduling import selects

_CONVERSION = ("spec", "conversion", "webhook")
_WRITES = {"*", "CREATE", "UPDATE"}


def release_webhooks_for(facts: Facts, ref: ObjectRef) -> list[Webhook]:
    """Return the webhooks of the release that must accept this object."""
    webhooks = [webhook for webhook in facts.desired.webhooks if webhook.intercepts(ref)]
    if ref.type != CONFIG_MAP or ref in facts.desired.release.objects:
        return webhooks
    # Of the ConfigMaps that the config adds, a webhook sees only those with the labels that it selects.
    own_labels = labels(facts.desired.objects[ref])
    return [webhook for webhook in webhooks if selects(_object_selector(facts, webhook), own_labels)]


def is_webhook_down(facts: Facts, ref: ObjectRef) -> bool:
    """Whether a webhook of the release that must accept the object has registered its rules, and has no pod."""
    return any(webhook.is_answering(facts.live.objects) is False for webhook in release_webhooks_for(facts, ref))


def _object_selector(facts: Facts, webhook: Webhook) -> Obj:
    hooks = get(facts.desired.objects.get(webhook.configuration), ("webhooks",)) or [{}]
    return hooks[0].get("objectSelector") or {}


@dataclass(frozen=True)
class DeclaredWebhook:
    """One admission or conversion webhook from the user's manifests."""

    facts: Facts
    # The webhook configuration, or the CRD that converts through the webhook.
    configuration: ObjectRef
    # The webhook's entry in that configuration, with its `clientConfig`, `rules` and selectors.
    hook: Obj

    @property
    def services(self) -> list[ObjectRef]:
        """The Service through which the API server calls it, if that is declared."""
        named = get(self.hook, ("clientConfig", "service")) or {}
        service = ObjectRef(*SERVICE, named.get("namespace", ""), named.get("name", ""))
        return [service] if service in self.facts.desired.objects else []

    @property
    def servers(self) -> list[ObjectRef]:
        """The declared workloads whose pods that Service selects."""
        objects = self.facts.desired.objects
        return [
            ref
            for service in self.services
            if (selector := get(objects[service], ("spec", "selector")))
            for ref, obj in objects.items()
            if ref.namespace == service.namespace and kind_of(ref).rolls
            if selects({"matchLabels": selector}, get(obj, (*POD_METADATA, "labels")) or {})
        ]

    def intercepts(self, ref: ObjectRef) -> bool:
        """Whether a write of the object may call the webhook. Its `matchConditions` are not evaluated."""
        objects = self.facts.desired.objects
        if self.configuration.type == CRD:
            spec = objects[self.configuration]["spec"]
            return ref.type == (spec["group"], spec["names"]["kind"])
        namespace = ref if ref.type == NAMESPACE else ObjectRef(*NAMESPACE, "", ref.namespace)
        # The labels of a namespace that the stack does not declare are not known here, apart from its name.
        namespace_labels = {"kubernetes.io/metadata.name": namespace.name}
        namespace_labels |= labels(objects[namespace]) if namespace in objects else {}
        return (
            ref.type not in WEBHOOK_KINDS
            and any(self._matches(rule, ref) for rule in self.hook.get("rules") or [])
            and selects(self.hook.get("objectSelector") or {}, labels(objects[ref]))
            and (not namespace.name or selects(self.hook.get("namespaceSelector") or {}, namespace_labels))
        )

    def _matches(self, rule: Obj, ref: ObjectRef) -> bool:
        resources = {name.removesuffix("/*") for name in rule.get("resources") or []}
        return bool(
            _WRITES & set(rule.get("operations") or [])
            and {"*", ref.group} & set(rule.get("apiGroups") or [])
            and {"*", plural_of(self.facts, ref)} & resources
        )


def declared_webhooks(facts: Facts) -> Iterator[DeclaredWebhook]:
    for ref in facts.desired.causes:
        obj = facts.desired.objects.get(ref)
        if ref.type == CRD and (hook := get(obj, _CONVERSION)):
            yield DeclaredWebhook(facts, ref, hook)
        elif ref.type in WEBHOOK_KINDS:
            # Some webhooks register their rules at run time.
            live = {hook["name"]: hook for hook in get(facts.live.objects.get(ref), ("webhooks",)) or []}
            for hook in get(obj, ("webhooks",)) or []:
                yield DeclaredWebhook(facts, ref, live.get(hook["name"], {}) | hook)


def plural_of(facts: Facts, ref: ObjectRef) -> str:
    """Return the resource name of the object's kind, by the cluster or by the declared CRD that will serve it."""
    if ref.type in facts.live.plurals:
        return facts.live.plurals[ref.type]
    specs = (obj["spec"] for crd, obj in facts.desired.objects.items() if crd.type == CRD)
    return next(
        (spec["names"].get("plural", "") for spec in specs if (spec["group"], spec["names"]["kind"]) == ref.type), ""
    )
