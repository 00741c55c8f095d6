"""The whole install, as the gate's plan has it."""

from collections.abc import Callable
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from knative_stack.cluster.ledger import Ledger
from knative_stack.components.hooks import hooks_for
from knative_stack.components.manifest import Resources
from knative_stack.components.order import Dependencies, Order
from knative_stack.components.part import Part
from knative_stack.components.provider import given_provider, make_provider
from knative_stack.gate import Plan
from knative_stack.kube.bookkeeping import INVENTORY, stamp
from knative_stack.kube.knative import SERVING_NAMESPACE
from knative_stack.kube.objects import KNATIVE_SERVICE, Obj, ObjectRef
from knative_stack.kube.status import DOMAIN_MAPPING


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
        self.plan, self.provider = plan, given or make_provider(plan.context, name)
        self.order = Order(plan)
        self.order.resolve(self._register_objects(name))
        self.ready = self.order.everything
        self.urls = self._urls(KNATIVE_SERVICE, lambda ref: ref.key)
        self._write_receipt(name)
        self.outputs = {
            "version": desired.release.version,
            "change": plan.receipt.change,
            "namespace": SERVING_NAMESPACE,
        }
        for part in desired.parts:
            self.outputs |= part.exports(desired.objects)
        self.outputs["urls"] = self.urls
        if any(ref.type == DOMAIN_MAPPING for ref in desired.objects):
            self.outputs["domains"] = self._urls(DOMAIN_MAPPING, lambda ref: ref.name)
        self.register_outputs({})

    def _register_objects(self, name: str) -> pulumi.Output[Resources]:
        """A component for each part, and the inventory if there is one."""
        plan, desired = self.plan, self.plan.facts.desired
        hooks = hooks_for(name, plan)
        child = pulumi.ResourceOptions(parent=self, providers=[self.provider])
        part_names = dict.fromkeys(map(desired.part, desired.sources))
        resources = [Part(name, part, plan, self.order, hooks, child).resources for part in part_names]
        if plan.inventory:
            manifest = Ledger(inventory=plan.inventory).inventory_manifest()
            options = pulumi.ResourceOptions(depends_on=self.order.before[INVENTORY])
            inventory = self._config_map(f"{name}-inventory", manifest, options)
            resources.append(pulumi.Output.from_input({str(INVENTORY): inventory}))
        return pulumi.Output.all(*resources).apply(_joined)

    def _urls(self, kind: tuple[str, str], key: Callable[[ObjectRef], str]) -> pulumi.Output[dict[str, str]]:
        refs = [ref for ref in self.plan.facts.desired.objects if ref.type == kind]
        return self.ready.apply(lambda _: {key(ref): self.order.url(ref) for ref in refs})

    def _write_receipt(self, name: str) -> None:
        """It depends on all the rest, so it is written last and, if protected, stops `destroy` before any deletion."""
        protect = self.plan.receipt.approvers is not None
        options = pulumi.ResourceOptions(depends_on=self.ready, retain_on_delete=True, protect=protect)
        receipt = self._config_map(f"{name}-receipt", self.plan.receipt.manifest(), options)
        # On a cluster without the receipt, a refresh forgets it and its protection. No refresh forgets a component.
        after = self.ready.apply(lambda resources: [*resources, receipt])
        options = pulumi.ResourceOptions(parent=self, depends_on=after, protect=protect)
        pulumi.ComponentResource("knative-stack:index:Guard", f"{name}-guard", None, options).register_outputs({})

    def _config_map(self, name: str, obj: Obj, options: pulumi.ResourceOptions) -> pulumi.CustomResource:
        options.parent, options.provider = self, self.provider
        metadata = stamp(obj, self.plan.receipt.stack)["metadata"]
        return kubernetes.core.v1.ConfigMap(name, options, metadata=metadata, data=obj["data"])


def _joined(parts: list[Resources]) -> Resources:
    return {ref: resource for part in parts for ref, resource in part.items()}
