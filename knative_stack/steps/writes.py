"""The order in which the declared objects are written.

An object is written in the stage of its kind, unless it needs an object that is written in that stage or later. It
then follows that object.
"""

from collections.abc import Iterator
from functools import cached_property

from knative_stack.checks.serving.flags import users_losing_flags
from knative_stack.desired.stages import Stage
from knative_stack.errors import some
from knative_stack.forecast.facts import Facts
from knative_stack.kinds import kind_of, not_ready
from knative_stack.kinds.references import references
from knative_stack.knative.serving.flags import FEATURES
from knative_stack.knative.serving.names import KNATIVE_SERVICE, SERVING_NAMESPACE, config_map
from knative_stack.kube.objects import CRD, DEPLOYMENT, NAMESPACE, SECRET, ObjectRef
from knative_stack.kube.paths import get
from knative_stack.steps.webhooks import DeclaredWebhook, declared_webhooks, is_webhook_down, release_webhooks_for

INVENTORY_NAMESPACE = ObjectRef(*NAMESPACE, "", SERVING_NAMESPACE)
# These limit what can be created in their namespace.
QUOTA_KINDS = (("", "ResourceQuota"), ("", "LimitRange"))
# A stage, and how many objects of that stage must be written one after the other before this one.
Position = tuple[Stage, int]


class WriteOrder:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._desired = facts, facts.desired
        self._written = {ref for ref in facts.desired.objects if ref in facts.changes.objects}
        self._positions: dict[ObjectRef, Position] = {}
        self._needs: dict[ObjectRef, list[ObjectRef]] = {}
        # For each object, the declared webhooks that must answer before it is written.
        self._webhooks: dict[ObjectRef, list[DeclaredWebhook]] = {}
        for webhook in declared_webhooks(facts) if self._written else ():
            self._add_webhook(webhook)

    def position(self, ref: ObjectRef) -> Position:
        """Return the object's place: its own stage, or the place just after the last written object that it needs.

        An object that is not written has no stage, but it may become ready only after something that it needs.
        """
        if ref not in self._positions:
            own = (self._stage(ref) if ref in self._written else Stage.CRDS, 0)
            self._positions[ref] = own  # This ends a cycle of references.
            self._positions[ref] = max([own, *map(self._after, self._needs_of(ref))])
        return self._positions[ref]

    def needs_ready(self, ref: ObjectRef) -> frozenset[ObjectRef]:
        """Return the objects that must be ready before this one is written."""
        stage = self._stage(ref)
        needed = set(self._desired.depends_on.get(ref, ()))
        needed |= {server for webhook in self._webhooks.get(ref, ()) for server in webhook.servers}
        if ref in self._desired.release.objects and stage > Stage.NAMESPACES:
            needed |= self._written_release_crds
        elif crd := self._crds.get(ref.type):
            needed |= {crd} & self._written
        if stage == Stage.EXTRAS:
            needed |= self._release_deployments & self._written
        elif stage > Stage.WEBHOOKS:
            needed |= self._release_deployments | {webhook.configuration for webhook in self._desired.webhooks}
        if stage > Stage.EXTRAS:
            # A new revision gets traffic only once the Deployments that it may call have rolled out.
            needed |= {other for other in self._written_deployments if self.position(other) < self.position(ref)}
            needed |= {other for other in self._unfinished_rollouts if other.namespace == ref.namespace}
        return frozenset(needed - self._facts.changes.finished)

    def reason(self, ref: ObjectRef) -> str:
        """Return what the object waits for that the user has declared, as the end of a sentence."""
        reasons = [f"the webhook of {each.configuration} answers" for each in self._webhooks.get(ref, ())[:1]]
        if dependencies := self._desired.depends_on.get(ref):
            reasons.insert(0, f"{some(dependencies)} {'is' if len(dependencies) == 1 else 'are'} ready")
        return " and ".join(reasons)

    def _after(self, ref: ObjectRef) -> Position:
        stage, depth = self.position(ref)
        return (stage, depth + 1) if ref in self._written else (stage, depth)

    def _needs_of(self, ref: ObjectRef) -> list[ObjectRef]:
        if ref not in self._needs:
            self._needs[ref] = [other for other in self._prerequisites(ref) if other in self._desired.objects]
        return self._needs[ref]

    def _prerequisites(self, ref: ObjectRef) -> Iterator[ObjectRef]:
        """Yield what must be written before the object. For the release's own objects, the stages alone see to that."""
        if ref in self._desired.release.objects:
            return
        yield from self._desired.depends_on.get(ref, ())
        yield ObjectRef(*NAMESPACE, "", ref.namespace)
        if ref.type in self._crds:
            yield self._crds[ref.type]
        for reference in references(ref, self._desired.objects[ref], optional_too=True):
            yield self._secret_makers.get(reference.target, reference.target)
        if ref.type not in QUOTA_KINDS and self._stage(ref) >= Stage.EXTRAS:
            yield from (quota for quota in self._written_quotas if quota.namespace == ref.namespace)

    def _add_webhook(self, webhook: DeclaredWebhook) -> None:
        """Make the objects that the webhook intercepts wait for it, unless the webhook itself needs them."""
        own = self._closure([webhook.configuration, *webhook.servers, *webhook.services])
        if webhook.configuration.type != CRD:
            # A configuration that fails closed must not be there before its server is.
            self._needs_of(webhook.configuration).extend(webhook.servers)
        namespaces = {server.namespace for server in webhook.servers}
        for ref in sorted(self._written - own - self._desired.release.objects.keys()):
            # A pod does not reference its RBAC rules or its CRDs, and may not start without them.
            may_be_needed = self._stage(ref) < Stage.EXTRAS and ref.namespace in ("", *namespaces)
            if not may_be_needed and webhook.intercepts(ref):
                self._needs_of(ref).extend([webhook.configuration, *webhook.servers])
                self._webhooks.setdefault(ref, []).append(webhook)

    def _closure(self, refs: list[ObjectRef]) -> set[ObjectRef]:
        """Return the objects, and all that they need."""
        found, open_refs = set(), list(refs)
        while open_refs:
            if (ref := open_refs.pop()) not in found:
                found.add(ref)
                open_refs += self._needs_of(ref)
        return found

    def _stage(self, ref: ObjectRef) -> Stage:
        facts, stage = self._facts, self._desired.stage(ref)
        if ref == config_map(FEATURES) and users_losing_flags(facts):
            return Stage.FLAGS_AFTER_SERVICES
        if stage in (Stage.FOUNDATION, Stage.SETTINGS) and release_webhooks_for(facts, ref):
            return Stage.SETTINGS_AFTER_REPAIR if is_webhook_down(facts, ref) else Stage.SETTINGS
        if kind_of(ref).rewrites_apps and ref.namespace in self._namespaces_of_changed_services:
            return Stage.BINDINGS_AFTER_SERVICES
        if stage == Stage.EXTRAS and release_webhooks_for(facts, ref):
            return Stage.INTERCEPTED_EXTRAS
        return stage

    @cached_property
    def _crds(self) -> dict[tuple[str, str], ObjectRef]:
        """The declared CRDs, by the group and kind that each defines."""
        crds = {ref: obj["spec"] for ref, obj in self._desired.objects.items() if ref.type == CRD}
        return {(spec["group"], spec["names"]["kind"]): ref for ref, spec in crds.items()}

    @cached_property
    def _secret_makers(self) -> dict[ObjectRef, ObjectRef]:
        """For each Secret that a controller makes, such as a certificate's, the declared object that asks for it."""
        return {
            ObjectRef(*SECRET, ref.namespace, get(obj, field) or ref.name): ref
            for ref, obj in self._desired.objects.items()
            if (field := kind_of(ref).makes_secret)
        }

    @cached_property
    def _release_deployments(self) -> set[ObjectRef]:
        return {ref for ref in self._desired.release.objects if ref.type == DEPLOYMENT and ref in self._desired.objects}

    @cached_property
    def _written_release_crds(self) -> set[ObjectRef]:
        return {ref for ref in self._written if ref.type == CRD and ref in self._desired.release.objects}

    @cached_property
    def _written_deployments(self) -> list[ObjectRef]:
        return [ref for ref in self._written if ref.type == DEPLOYMENT]

    @cached_property
    def _unfinished_rollouts(self) -> list[ObjectRef]:
        """The Deployments that a failed `up` may have been waiting for, and that this one does not write again."""
        live = self._facts.live
        if not live.stored.is_unfinished:
            return []
        unchanged = (ref for ref in self._desired.objects.keys() - self._written if ref.type == DEPLOYMENT)
        return [ref for ref in unchanged if not_ready(live.objects[ref]) and not self._needs_later_write(ref)]

    def _needs_later_write(self, ref: ObjectRef) -> bool:
        return self.position(ref)[0] > Stage.EXTRAS

    @cached_property
    def _written_quotas(self) -> list[ObjectRef]:
        return [ref for ref in self._written if ref.type in QUOTA_KINDS]

    @cached_property
    def _namespaces_of_changed_services(self) -> set[str]:
        return {
            ref.namespace for ref in self._written if ref.type == KNATIVE_SERVICE and ref in self._facts.live.objects
        }
