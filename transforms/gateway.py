"""Kourier's Envoy, and the Service in front of it."""

from knative_stack.config.stack import GatewayConfig
from knative_stack.errors import Advice
from knative_stack.kube.knative import GATEWAY, GATEWAY_IMAGE, GATEWAY_SERVICE
from knative_stack.kube.paths import Item, Path, get
from knative_stack.transforms.transform import Declared, Objects, declare, declare_each

SERVICE_TYPE: Path = ("spec", "type")
ADDRESS: Path = ("spec", "loadBalancerIP")
NODE_PORTS: dict[str, Path] = {
    "http": ("spec", "ports", Item("port", 80), "nodePort"),
    "https": ("spec", "ports", Item("port", 443), "nodePort"),
}


def shape_service(gateway: GatewayConfig) -> Declared:
    """The type is declared up front, so that the Service never exists as a LoadBalancer."""
    if gateway.service_type:
        yield declare(("gateway", "serviceType"), GATEWAY_SERVICE, {SERVICE_TYPE: gateway.service_type})
    if gateway.load_balancer_ip:
        yield declare(("gateway", "loadBalancerIP"), GATEWAY_SERVICE, {ADDRESS: gateway.load_balancer_ip})
    for name, port in (gateway.node_ports.written() if gateway.node_ports else {}).items():
        yield declare(("gateway", "nodePorts", name), GATEWAY_SERVICE, {NODE_PORTS[name]: port})
        if not 30000 <= port <= 32767:
            message = f"{port} is outside 30000–32767, and `up` fails unless the cluster has another node port range."
            yield Advice(("gateway", "nodePorts", name), message)
    yield from declare_each(
        ("gateway", "annotations"), GATEWAY_SERVICE, ("metadata", "annotations"), gateway.annotations
    )


def pin_image(gateway: GatewayConfig, upstream: Objects) -> Declared:
    if not gateway.image:
        return
    yield declare(("gateway", "image"), GATEWAY, {GATEWAY_IMAGE: gateway.image})
    shipped = get(upstream[GATEWAY], GATEWAY_IMAGE)
    if _series(gateway.image) not in ("", _series(shipped)):
        message = (
            f"pins Envoy {_series(gateway.image)}, and this Kourier ships with {shipped}. Pin a digest of that tag."
        )
        yield Advice(("gateway", "image"), message)


def _series(image: str) -> str:
    """`v1.37`, of the tags `v1.37-latest` and `v1.37.2` alike."""
    tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    return ".".join(tag.removeprefix("distroless-").partition("-")[0].split(".")[:2])
