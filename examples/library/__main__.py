"""Knative as one part of your own program. Set `context`, and for `up` also `uid`, with `pulumi config set`."""

import pulumi
import pulumi_kubernetes as kubernetes

from knative_stack.components import KnativeServing, gate, make_provider

config = pulumi.Config()

# First, so that a refusal stops the program before it has registered anything.
plan = gate(
    {
        "cluster": {"context": config.require("context"), "uid": config.get("uid")},
        "version": "v1.23.0",
        "gateway": {"serviceType": "ClusterIP"},
        "services": {
            "default/checkout": {
                "image": "dev.local/checkout",
                "tolerations": ["Key=dedicated,Value=web,Effect=NoSchedule"],
            }
        },
    }
)
provider = make_provider(plan.context)
serving = KnativeServing("knative", plan, pulumi.ResourceOptions(provider=provider))

# A resource of your own. The gate does not see it.
url = serving.urls["default/checkout"]
options = pulumi.ResourceOptions(provider=provider, depends_on=serving.ready)
kubernetes.core.v1.ConfigMap("links", options, metadata={"name": "links"}, data={"checkout": url})

pulumi.export("checkout", url)
