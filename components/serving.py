"""The whole install, as the gate's plan has it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from knative_stack.cluster.ledger import Ledger
from knative_stack.components.hooks import Hooks
from knative_stack.components.manifest import Resources
from knative_stack.components.order import Dependencies, Order
from knative_stack.components.part import PartComponent
from knative_stack.components.provider import given_provider, make_provider
from knative_stack.components.state import GUARD, KEPT
from knative_stack.gate import Plan
from knative_stack.knative.serving.names import DOMAIN_MAPPING, INVENTORY, KNATIVE_SERVICE, SERVING_NAMESPACE
from knative_stack.kube.bookkeeping import stamp
from knative_stack.kube.objects import SECRET, Obj, ObjectRef, without_empty
from knative_stack.kube.paths import get


class KnativeServing(pulumi.ComponentResource):
    """`name` is in every URN, so it cannot change later. A provider in `opts` must come from `make_provider`."""

    plan: Plan
    provider: pulumi.ProviderResource
    # Every object's resource, once all are installed and ready. For `depends_on`.
    ready: Dependencies
    # Of the declared Services, by `namespace/name`.
    urls: pulumi.Output[dict[str, str]]
    # For `pulumi.export`.
    outputs: dict[str, Any]

    def __init__(self, name: str, plan: Plan, opts: pulumi.ResourceOptions | None = None) -> None:
        # A parent's provider, which may be for any cluster, is never inherited.
        given, desired = given_provider(opts, plan.context), plan.facts.desired
        super().__init__("knative-stack:index:KnativeServing", name, None, opts)
        # A state with another rate limit takes ours with its next change, so that an idle preview stays empty.
        idle = pulumi.ResourceOptions(ignore_changes=[] if plan.facts.changes.objects else ["kubeClientSettings"])
        self.plan, self.provider = plan, given or make_provider(plan.context, name, idle)
        self._hooks, self.order = Hooks(name, plan), Order(plan)
        self.order.resolve(self._register_objects(name))
        self.ready = self.order.everything
        self.urls = self._urls(KNATIVE_SERVICE, lambda ref: ref.key)
        self._let_go(name)
        self._drop_guard(f"{name}-guard")
        if plan.writes_receipt:
            self._write_receipt(name)
        self.outputs = {
            "version": desired.release.version,
            "change": plan.receipt.change,
            "namespace": SERVING_NAMESPACE,
        }
        ingress = desired.release.ingress
        if desired.objects:
            self.outputs["ingressClass"] = ingress.class_name
        if desired.objects and ingress.gateway:
            ref = ingress.gateway.service
            service_type = get(desired.objects.get(ref), ("spec", "type"))
            self.outputs["gateway"] = {"namespace": ref.namespace, "service": ref.name, "type": service_type}
        self.outputs["urls"] = self.urls
        if any(ref.type == DOMAIN_MAPPING for ref in desired.objects):
            self.outputs["domains"] = self._urls(DOMAIN_MAPPING, lambda ref: ref.name)
        self.register_outputs({})

    def _register_objects(self, name: str) -> pulumi.Output[Resources]:
        """A component for each part, and the inventory if there is one."""
        plan, desired = self.plan, self.plan.facts.desired
        hooks = self._hooks.of_objects
        child = pulumi.ResourceOptions(parent=self, providers=[self.provider])
        part_names = dict.fromkeys(map(desired.part, desired.sources))
        resources = [PartComponent(name, part, plan, self.order, hooks, child).resources for part in part_names]
        if plan.inventory:
            manifest = Ledger(inventory=plan.inventory).inventory_manifest()
            options = pulumi.ResourceOptions(depends_on=self.order.before[INVENTORY], hooks=hooks)
            inventory = self._config_map(f"{name}-inventory", pulumi.Output.from_input(manifest), options)
            resources.append(pulumi.Output.from_input({INVENTORY.qualified: inventory}))
        return pulumi.Output.all(*resources).apply(_joined)

    def _urls(self, kind: tuple[str, str], key: Callable[[ObjectRef], str]) -> pulumi.Output[dict[str, str]]:
        refs = [ref for ref in self.plan.facts.desired.objects if ref.type == kind]
        return self.ready.apply(lambda _: {key(ref): self.order.url(ref) for ref in refs})

    def _let_go(self, name: str) -> None:
        """Mark each kept object as retained, so that Pulumi only forgets it when it leaves `removals`."""
        state = self.plan.state
        if not state.kept:
            return
        parent = pulumi.ComponentResource(KEPT, f"{name}-kept", None, pulumi.ResourceOptions(parent=self))
        for ref in state.kept:
            entry = state.objects[ref]
            options = pulumi.ResourceOptions(
                parent=parent,
                provider=self.provider,
                aliases=[] if f"{KEPT}$" in entry.urn else [entry.urn],
                retain_on_delete=True,
                ignore_changes=["*"],
                hooks=self._hooks.of_writes,
                additional_secret_outputs=["data", "metadata"] if ref.type == SECRET else None,
            )
            token = entry.urn.split("::")[2].rpartition("$")[2]
            metadata = without_empty({"name": ref.name, "namespace": ref.namespace or None})
            inputs = {"apiVersion": entry.api_version, "kind": ref.kind, "metadata": metadata}
            pulumi.CustomResource(token, f"{name}-{ref.key}", inputs, options)
        parent.register_outputs({})

    def _drop_guard(self, name: str) -> None:
        """Some states have an empty component. It loses its protection first, and then goes with some other change."""
        guards = self.plan.state.guards
        if name in guards and (guards[name] or not self.plan.facts.changes.objects):
            pulumi.ComponentResource(GUARD, name, None, pulumi.ResourceOptions(parent=self)).register_outputs({})

    def _write_receipt(self, name: str) -> None:
        """It depends on all the rest, so it is written last, and `destroy` is stopped at it before any deletion."""
        receipt, hooks = self.plan.receipt, self._hooks
        bound = hooks.of_receipt if self.plan.facts.desired.objects else hooks.of_writes
        options = pulumi.ResourceOptions(depends_on=self.ready, retain_on_delete=True, hooks=bound)
        manifest = self.ready.apply(lambda _: replace(receipt, stored_forms=self.order.stored_forms).manifest())
        self._config_map(f"{name}-receipt", manifest, options)

    def _config_map(self, name: str, obj: pulumi.Output[Obj], options: pulumi.ResourceOptions) -> pulumi.CustomResource:
        options.parent, options.provider = self, self.provider
        stamped = obj.apply(lambda plain: stamp(plain, self.plan.receipt.stack))
        return kubernetes.core.v1.ConfigMap(name, options, metadata=stamped["metadata"], data=stamped["data"])


def _joined(parts: list[Resources]) -> Resources:
    return {ref: resource for part in parts for ref, resource in part.items()}
