"""The settings under `gateway`: Kourier's Envoy, and the Service in front of it."""

from collections.abc import Iterator, Mapping

from knative_stack.config.stack import GatewayConfig
from knative_stack.errors import Advice, Problem
from knative_stack.knative.ingress.kourier import GATEWAY, GATEWAY_CONTAINER, GATEWAY_IMAGE, GATEWAY_SERVICE
from knative_stack.kube.objects import Obj, ObjectRef, Objects
from knative_stack.kube.paths import Item, Path, container, get
from knative_stack.transforms.transform import Claims, Declared, Transform, declare_each

SERVICE_TYPE: Path = ("spec", "type")
ADDRESS: Path = ("spec", "loadBalancerIP")
NODE_PORTS: dict[str, Path] = {
    "http": ("spec", "ports", Item("port", 80), "nodePort"),
    "https": ("spec", "ports", Item("port", 443), "nodePort"),
}

_USUAL_NODE_PORTS = range(30000, 32768)
_DRAIN_COMMAND: Path = (*container(GATEWAY_CONTAINER), "lifecycle", "preStop", "exec", "command")


def shape_service(gateway: GatewayConfig) -> Declared:
    """The type is declared up front, so that the Service never exists as a LoadBalancer."""
    if gateway.service_type:
        yield Transform(("gateway", "serviceType"), GATEWAY_SERVICE, {SERVICE_TYPE: gateway.service_type})
    if gateway.load_balancer_ip:
        yield Transform(("gateway", "loadBalancerIP"), GATEWAY_SERVICE, {ADDRESS: gateway.load_balancer_ip})
    node_ports = gateway.node_ports.written() if gateway.node_ports else {}
    for name, port in node_ports.items():
        yield Transform(("gateway", "nodePorts", name), GATEWAY_SERVICE, {NODE_PORTS[name]: port})
        if port not in _USUAL_NODE_PORTS:
            message = f"{port} is outside 30000–32767, and `up` fails unless the cluster has another node port range."
            yield Advice(("gateway", "nodePorts", name), message)
    yield from declare_each(
        ("gateway", "annotations"), GATEWAY_SERVICE, ("metadata", "annotations"), gateway.annotations
    )


def pin_image(gateway: GatewayConfig, upstream: Objects) -> Declared:
    """Set Envoy's image, with a warning if it is of another series than the one that Kourier ships with."""
    if not gateway.image:
        return
    yield Transform(("gateway", "image"), GATEWAY, {GATEWAY_IMAGE: gateway.image})
    shipped = get(upstream[GATEWAY], GATEWAY_IMAGE)
    series = _series(gateway.image)
    if series and series != _series(shipped):
        message = f"pins Envoy {series}, and this Kourier ships with {shipped}. Pin a digest of that tag."
        yield Advice(("gateway", "image"), message)


def image_problems(objects: Objects, claims: Mapping[ObjectRef, Claims]) -> Iterator[Problem]:
    """What is wrong with an Envoy image that the config chose, by whichever setting."""
    cause = claims[GATEWAY].cause(GATEWAY_IMAGE)
    image = get(objects.get(GATEWAY), GATEWAY_IMAGE)
    if not cause or not image:
        return
    if "@sha256:" not in image and cause[0] == "patches":
        yield Problem(cause, "Envoy's image needs a digest, because a tag can move. Set gateway.image.")
    elif "@sha256:" not in image:
        yield Problem(cause, f"found {image}, expected Envoy's image with a digest, because a tag can move.")
    if "distroless" in _name_and_tag(image) and _drains_with_a_shell(objects[GATEWAY]):
        yield Problem(
            cause,
            f"found {_name_and_tag(image)}, expected an Envoy image with a shell. The gateway drains its connections "
            "with /bin/sh before it stops, so each restart would drop requests. Pin an image that is not distroless.",
        )


def _drains_with_a_shell(deployment: Obj) -> bool:
    command = get(deployment, _DRAIN_COMMAND) or [""]
    return command[0].rpartition("/")[2] in ("sh", "bash")


def _name_and_tag(image: str) -> str:
    """`envoy:v1.37-latest`, of `docker.io/envoyproxy/envoy:v1.37-latest@sha256:…`."""
    return image.partition("@")[0].rpartition("/")[2]


def _series(image: str) -> str:
    """`v1.37`, of the tags `v1.37-latest` and `v1.37.2` alike. It is empty for an image without a tag."""
    tag = _name_and_tag(image).partition(":")[2]
    version = tag.removeprefix("distroless-").partition("-")[0]
    return ".".join(version.split(".")[:2])
