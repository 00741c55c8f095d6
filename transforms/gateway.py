"""The settings under `gateway`: the ingress's own proxy, and the Service in front of it."""

from collections.abc import Iterator, Mapping

from knative_stack.config.stack import GatewayConfig
from knative_stack.errors import Advice, Problem
from knative_stack.knative.model import Gateway, Ingress
from knative_stack.kube.objects import ImageName, ObjectRef, Objects
from knative_stack.kube.paths import Item, Path, container, get
from knative_stack.transforms.transform import Declared, FieldCauses, Transform, declare_each

SERVICE_TYPE: Path = ("spec", "type")
ADDRESS: Path = ("spec", "loadBalancerIP")
NODE_PORTS: dict[str, Path] = {
    "http": ("spec", "ports", Item("port", 80), "nodePort"),
    "https": ("spec", "ports", Item("port", 443), "nodePort"),
}

_USUAL_NODE_PORTS = range(30000, 32768)
_DRAIN_COMMAND: Path = ("lifecycle", "preStop", "exec", "command")


def configure_gateway(config: GatewayConfig, ingress: Ingress, upstream: Objects) -> Declared:
    """Yield the transforms for the ingress's gateway. If the stack installs no gateway, only `probe` may be set."""
    if ingress.gateway:
        yield from _shape_service(config, ingress.gateway.service)
        yield from _pin_image(config.image, ingress.title, ingress.gateway, upstream)
    elif config.written().keys() - {"probe"}:
        yield Problem(
            ("gateway",), f"the stack installs no gateway for {ingress.title}. Set that where it is installed."
        )


def probe_problems(config: GatewayConfig, ingress: Ingress) -> Iterator[Problem]:
    if config.probe and not ingress.entrances:
        yield Problem(("gateway", "probe"), f"cannot reach {ingress.title}. {how_to_reach(ingress)}")


def how_to_reach(ingress: Ingress) -> str:
    """Return the advice that ends a message about a probe that cannot find the ingress's Services."""
    place = ingress.config_map.name if ingress.config_map else "ingress.service"
    return f"List its Services in {place}, or turn the probe off. They must not require the PROXY protocol."


def _shape_service(gateway: GatewayConfig, service: ObjectRef) -> Declared:
    """Yield the transforms for the gateway's Service.

    The type is declared up front, so that a Service of another type never exists as a LoadBalancer.
    """
    if gateway.service_type:
        yield Transform(("gateway", "serviceType"), service, {SERVICE_TYPE: gateway.service_type})
    if gateway.load_balancer_ip:
        yield Transform(("gateway", "loadBalancerIP"), service, {ADDRESS: gateway.load_balancer_ip})
    node_ports = gateway.node_ports.written() if gateway.node_ports else {}
    for name, port in node_ports.items():
        yield Transform(("gateway", "nodePorts", name), service, {NODE_PORTS[name]: port})
        if port not in _USUAL_NODE_PORTS:
            message = f"{port} is outside 30000–32767, and `up` fails unless the cluster has another node port range."
            yield Advice(("gateway", "nodePorts", name), message)
    yield from declare_each(("gateway", "annotations"), service, ("metadata", "annotations"), gateway.annotations)


def _pin_image(image: str | None, ingress: str, gateway: Gateway, upstream: Objects) -> Declared:
    """Set the proxy's image, with a warning if its minor version differs from the one that the ingress ships with."""
    if not image:
        return
    yield Transform(("gateway", "image"), gateway.deployment, {gateway.image: image})
    shipped = get(upstream[gateway.deployment], gateway.image)
    series = _series(image)
    if series and series != _series(shipped):
        message = f"pins {gateway.title} {series}, and this {ingress} ships with {shipped}. Pin a digest of that tag."
        yield Advice(("gateway", "image"), message)


def image_problems(
    gateway: Gateway | None, objects: Objects, field_causes: Mapping[ObjectRef, FieldCauses]
) -> Iterator[Problem]:
    """Yield the problems with the proxy's image, whichever setting or patch chose it. Upstream's is not checked."""
    if not gateway:
        return
    cause, deployment = field_causes[gateway.deployment].cause(gateway.image), objects.get(gateway.deployment)
    if not cause or not (image := get(deployment, gateway.image)):
        return
    if "@sha256:" not in image and cause[0] == "patches":
        yield Problem(cause, f"{gateway.title}'s image needs a digest, because a tag can move. Set gateway.image.")
    elif "@sha256:" not in image:
        yield Problem(cause, f"found {image}, expected {gateway.title}'s image with a digest, because a tag can move.")
    drain = get(deployment, (*container(gateway.container), *_DRAIN_COMMAND)) or [""]
    if "distroless" in _name_and_tag(image) and drain[0].rpartition("/")[2] in ("sh", "bash"):
        yield Problem(
            cause,
            f"found {_name_and_tag(image)}, expected an {gateway.title} image with a shell. The gateway drains its "
            "connections with /bin/sh before it stops, so each restart would drop requests. Pin an image that is not "
            "distroless.",
        )


def _name_and_tag(image: str) -> str:
    """Return `envoy:v1.37-latest` for `docker.io/envoyproxy/envoy:v1.37-latest@sha256:…`."""
    return image.partition("@")[0].rpartition("/")[2]


def _series(image: str) -> str:
    """Return `v1.37` for the tag `v1.37-latest` or `v1.37.2`, and an empty string for an image without a tag."""
    version = ImageName.of(image).tag.removeprefix("distroless-").partition("-")[0]
    return ".".join(version.split(".")[:2])
