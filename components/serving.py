"""Knative Serving and Kourier, as the gate's plan has them."""

from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from knative_stack.cluster.ledger import Ledger
from knative_stack.components.manifest import Resources
from knative_stack.components.order import Dependencies, Order
from knative_stack.components.part import Part
from knative_stack.components.provider import given_provider, make_provider
from knative_stack.gate import Plan
from knative_stack.kube.bookkeeping import INVENTORY, stamp
from knative_stack.kube.knative import GATEWAY_SERVICE, INGRESS_CLASS, SERVING_NAMESPACE
from knative_stack.kube.objects import KNATIVE_SERVICE, Obj
from knative_stack.kube.paths import get
from knative_stack.transforms.gateway import SERVICE_TYPE


class KnativeServing(pulumi.ComponentResource):
    """`name` is in every URN, so it cannot change later. A provider in `opts` must come from `make_provider`."""

    plan: Plan
    provider: pulumi.ProviderResource
    # Every object's resource, once all are installed and the declared Services are Ready. For `depends_on`.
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
        child = pulumi.ResourceOptions(parent=self, providers=[self.provider])
        parts = [
            Part(name, part, plan, self.order, child) for part in dict.fromkeys(map(desired.part, desired.sources))
        ]
        resources = [part.resources for part in parts]
        if plan.inventory:
            options = pulumi.ResourceOptions(depends_on=self.order.before[INVENTORY])
            inventory = self._config_map(
                f"{name}-inventory", Ledger(inventory=plan.inventory).inventory_manifest(), options
            )
            resources.append(pulumi.Output.from_input({str(INVENTORY): inventory}))
        self.order.resolve(pulumi.Output.all(*resources).apply(_joined))
        services = [ref for ref in desired.objects if ref.type == KNATIVE_SERVICE]
        self.ready, self.urls = self.order.after_ready(self.order.everything, services)
        self._write_receipt(name)
        self.outputs = {
            "version": desired.release.version,
            "change": plan.receipt.change,
            "namespace": SERVING_NAMESPACE,
            "ingressClass": INGRESS_CLASS,
            "gateway": {
                "namespace": GATEWAY_SERVICE.namespace,
                "service": GATEWAY_SERVICE.name,
                "type": get(desired.objects.get(GATEWAY_SERVICE), SERVICE_TYPE),
            },
            "urls": self.urls,
        }
        self.register_outputs({})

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
