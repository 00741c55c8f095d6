"""Knative Serving and Kourier, as the gate's plan has them."""

from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from knative_stack.components.manifest import Resources
from knative_stack.components.order import Dependencies, Order
from knative_stack.components.part import Part
from knative_stack.components.provider import make_provider
from knative_stack.gate import Plan
from knative_stack.kube.bookkeeping import stamp
from knative_stack.kube.knative import GATEWAY_SERVICE, INGRESS_CLASS, SERVING_NAMESPACE
from knative_stack.kube.objects import KNATIVE_SERVICE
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
        super().__init__("knative-stack:index:KnativeServing", name, None, opts)
        desired = plan.facts.desired
        # A parent's provider, which may be for any cluster, is never inherited.
        self.plan, self.provider = plan, _given_provider(opts) or make_provider(plan.context, name)
        self.order = Order(plan)
        child = pulumi.ResourceOptions(parent=self, providers=[self.provider])
        parts = [
            Part(name, part, plan, self.order, child) for part in dict.fromkeys(map(desired.part, desired.sources))
        ]
        self.order.resolve(pulumi.Output.all(*(part.resources for part in parts)).apply(_joined))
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
        receipt = stamp(self.plan.receipt.manifest(), self.plan.receipt.stack)
        options = pulumi.ResourceOptions(
            parent=self,
            provider=self.provider,
            depends_on=self.ready,
            retain_on_delete=True,
            protect=self.plan.receipt.approvers is not None,
        )
        kubernetes.core.v1.ConfigMap(f"{name}-receipt", options, metadata=receipt["metadata"], data=receipt["data"])


def _given_provider(opts: pulumi.ResourceOptions | None) -> pulumi.ProviderResource | None:
    several = (opts and opts.providers) or []
    given = [opts and opts.provider, *(several.values() if isinstance(several, dict) else several)]
    return next((provider for provider in given if isinstance(provider, kubernetes.Provider)), None)


def _joined(parts: list[Resources]) -> Resources:
    return {ref: resource for part in parts for ref, resource in part.items()}
