"""Capture the settings under `gateway` from a live ingress."""

from collections.abc import Iterator
from typing import Any

from knative_stack.capture.draft import Draft
from knative_stack.capture.gaps import Gaps, values_below
from knative_stack.cluster.pods import pods_of, running_digests
from knative_stack.knative.model import Gateway
from knative_stack.kube.display import short_path
from knative_stack.kube.objects import Obj, Objects, without_empty
from knative_stack.kube.paths import Location, get
from knative_stack.transforms.gateway import ADDRESS, NODE_PORTS, SERVICE_TYPE
from knative_stack.transforms.tls import CERTIFICATE_DIGEST


def guess_namespace(gateway: Gateway | None, live: Objects) -> Obj:
    """Return the `gateway` section with its `namespace`, or nothing if the gateway is in upstream's namespace."""
    if not gateway or (namespace := gateway.namespace_among(live)) in (None, gateway.deployment.namespace):
        return {}
    return {"gateway": {"namespace": namespace}}


def guess_gateway(gateway: Gateway, gaps: Gaps, live: Objects, registry: Obj) -> Obj:
    """Return the `gateway` section. `registry` is the guessed section, whose overrides may already set the image."""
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
    """Return whether the gap needs no patch.

    That is so for a gateway image without a digest, which `keep_running_image` handles, and for the annotation that the
    `tls` setting computes.
    """
    gateway = draft.desired.release.ingress.gateway
    is_moving_tag = gateway is not None and gap == Location(gateway.deployment, gateway.image) and "@" not in str(value)
    return is_moving_tag or gap.path == CERTIFICATE_DIGEST


def keep_running_image(draft: Draft) -> Iterator[str]:
    """Keep a gateway image that has no digest, since pinning it would restart the gateway. Yield comments on that."""
    gateway = draft.desired.release.ingress.gateway
    if not gateway or not (deployment := draft.live.objects.get(gateway.deployment)):
        return
    image = get(deployment, gateway.image)
    if "@" in str(image):
        return
    digests = sorted(running_digests(pods_of(deployment, draft.live.pods), gateway.container))
    pinned = f"{image}@{digests[0] if len(digests) == 1 else 'sha256:DIGEST'}"
    yield (
        "The gateway's image has a mutable tag. To pin it later, which restarts the gateway, set gateway.image: "
        f"{pinned}"
    )
    if image != get(draft.desired.objects[gateway.deployment], gateway.image):
        draft.add({"ignore": [{"target": str(gateway.deployment), "path": short_path(gateway.image)}]})
        yield "  That is not the release's tag, so `ignore` keeps it until then. Remove that entry when you pin it."
