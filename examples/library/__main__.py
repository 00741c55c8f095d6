"""Knative as one part of your own program. Set `context`, and for `up` also `uid`, with `pulumi config set`."""

import pulumi
import pulumi_kubernetes as kubernetes

from knative_stack.components import KnativeService, KnativeServing, gate, make_provider

config = pulumi.Config()

# First, so that a refusal stops the program before it has registered anything.
plan = gate(
    {
        "cluster": {"context": config.require("context"), "uid": config.get("uid")},
        "version": "v1.22.0",
        "gateway": {"serviceType": "ClusterIP"},
        "configMaps": {"config-features": {"kubernetes.podspec-tolerations": "enabled"}},
    }
)
provider = make_provider(plan.context)
serving = KnativeServing("knative", plan, pulumi.ResourceOptions(provider=provider))

namespace = kubernetes.core.v1.Namespace("shop", pulumi.ResourceOptions(provider=provider), metadata={"name": "shop"})
checkout = KnativeService(
    "shop/checkout",
    {"image": "dev.local/checkout", "tolerations": ["Key=dedicated,Value=web,Effect=NoSchedule"]},
    serving,
    pulumi.ResourceOptions(depends_on=[namespace]),
)

pulumi.export("checkout", checkout.url)
