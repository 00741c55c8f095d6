"""The settings under `gateway`, from a live ingress."""

from collections.abc import Iterator
from typing import Any

from knative_stack.capture.draft import Draft
from knative_stack.capture.gaps import Gaps, values_below
from knative_stack.cluster.pods import pods_of, running_digests
from knative_stack.knative.model import Gateway
from knative_stack.kube.objects import Obj, Objects, without_empty
from knative_stack.kube.paths import Location, get
from knative_stack.transforms.gateway import ADDRESS, NODE_PORTS, SERVICE_TYPE
from knative_stack.transforms.tls import CERTIFICATE_MARK


def guess_gateway(gateway: Gateway, gaps: Gaps, live: Objects, registry: Obj) -> Obj:
    """The section `gateway`. `registry` is the guess for that section, whose overrides may have the image."""
    image = get(live[gateway.deployment], gateway.image)
    is_pinned_here = "@" in str(image) and gateway.deployment.name not in registry.get("overrides", {})
    node_ports = {name: gaps.get(Location(gateway.service, path)) for name, path in NODE_PORTS.items()}
    return without_empty(
        {
            "serviceType": gaps.get(Location(gateway.service, SERVICE_TYPE)),
            "image": image if is_pinned_here else None,
            "nodePorts": without_empty(node_ports),
            "loadBalancerIP": gaps.get(Location(gateway.service, ADDRESS)),
            "annotations": values_below(gaps, gateway.service, ("metadata", "annotations")),
        }
    )


def is_not_for_a_patch(draft: Draft, gap: Location, value: Any) -> bool:
    """Whether this is a moving tag, which `pin_running_image` deals with, or a mark that `tls` works out itself."""
    gateway = draft.desired.release.ingress.gateway
    is_moving_tag = gateway is not None and gap == Location(gateway.deployment, gateway.image) and "@" not in str(value)
    return is_moving_tag or gap.path == CERTIFICATE_MARK


def pin_running_image(draft: Draft) -> Iterator[str]:
    """If the gateway has a moving tag, pin the digest that its pods run. Gives the comments that say what was done."""
    if not (gateway := draft.desired.release.ingress.gateway):
        return
    deployment = draft.live.objects[gateway.deployment]
    image = get(deployment, gateway.image)
    if "@" in str(image):
        return
    digests = running_digests(pods_of(deployment, draft.live.pods), gateway.container)
    if len(digests) != 1:
        yield f"Not expressed: the gateway runs the moving tag {image}. Set gateway.image, with a digest."
        yield f"  Its pods report {' and '.join(sorted(digests)) or 'no digest'}."
        return
    draft.add({"gateway": draft.values.get("gateway", {}) | {"image": f"{image}@{digests.pop()}"}})
    if "image" in draft.values.get("gateway", {}):
        yield "gateway.image pins the digest that its pods run. The first `up` restarts them once, with that image."
    else:
        yield f"Not expressed: the gateway runs {image}, which gateway.image does not accept."
