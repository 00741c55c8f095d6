"""The top-level model of a stack's config."""

import ipaddress
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from knative_stack.config.approval import ApprovalConfig
from knative_stack.config.containers import Quantities
from knative_stack.config.ingress import IngressChoice, ingress_of
from knative_stack.config.manifests import Manifests
from knative_stack.config.placement import ClusterPlacement
from knative_stack.config.routing import Domains, TlsConfig
from knative_stack.config.secrets import Secrets
from knative_stack.config.services import ServiceConfig, ServiceKey
from knative_stack.config.values import (
    REPOSITORY,
    Annotations,
    AnyCase,
    DataKey,
    Image,
    Integer,
    Model,
    Name,
    OneKeyModel,
    PinnedImage,
    Sorted,
    Target,
    Text,
    listed,
    matching,
)
from knative_stack.config.workloads import WorkloadConfig
from knative_stack.errors import choose_from
from knative_stack.knative.catalog import PRODUCTS, addon_names
from knative_stack.knative.eventing.product import EVENTING
from knative_stack.knative.model import Product
from knative_stack.knative.serving.product import SERVING


def with_v(text: str) -> str:
    """Return the version with its leading `v`, whether or not it was written with one. Other text stays as it is."""
    return f"v{text}" if text[:1].isdigit() else text


def _addon_of(product: Product) -> AfterValidator:
    def known(name: str) -> str:
        if name not in addon_names(product):
            raise ValueError(f"expected the name of an add-on.{choose_from(name, addon_names(product))}")
        return name

    return AfterValidator(known)


def _setting(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError("expected a string. To give YAML as the value, put | after the key. A key's dots do not nest.")
    if isinstance(value, list):
        raise ValueError('expected a string. Write the items with commas between them, such as "a,b".')
    return value


def _keys_alone(keys: Any) -> Any:
    """Refuse a ConfigMap that was copied from a manifest, with its keys under `data`."""
    if isinstance(keys, dict) and isinstance(keys.get("data"), dict):
        raise ValueError(
            "has its keys under data:, as a manifest does. Remove that line, and put the keys directly under the "
            "ConfigMap's name."
        )
    return keys


def _address(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        raise ValueError("expected an IP address") from None


Version = Annotated[Text, matching(r"v?\d+\.\d+\.\d+", "an exact version such as v1.22.0", 20), AfterValidator(with_v)]
Addon = Annotated[str, _addon_of(SERVING), WithJsonSchema({"enum": addon_names()})]
EventingAddon = Annotated[str, _addon_of(EVENTING), WithJsonSchema({"enum": addon_names(EVENTING)})]
RemovalTarget = Annotated[
    Target, matching(r"[^*]+(/\*)?", "an object, Kind/namespace/* or Kind/*; a * matches only a whole name", 400)
]
FieldName = Annotated[str, Field(min_length=1)]
RemovalWish = Annotated[Literal["delete", "keep"], AnyCase]
NodePort = Annotated[Integer, Field(ge=1, le=65535)]
SettingText = Annotated[Text, BeforeValidator(_setting)]
Workloads = Annotated[dict[str, WorkloadConfig], Sorted]
ConfigMaps = Annotated[dict[str, Annotated[dict[DataKey, SettingText], BeforeValidator(_keys_alone), Sorted]], Sorted]


class ClusterConfig(Model):
    context: Annotated[Text, matching(r"\S(.*\S)?", "the name of a kubeconfig context", 1000)]
    """The kubeconfig context. The current context is never used."""
    uid: Annotated[Text, matching(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "kube-system's UID")] | None = None
    """The UID of the kube-system namespace. `up` needs it, and refuses any other cluster."""


class NodePorts(Model):
    http: NodePort | None = None
    https: NodePort | None = None


class GatewayConfig(Model):
    namespace: Name | None = None
    """`kourier-system`, which is upstream's, or `knative-serving`, where the Knative Operator puts it."""
    service_type: Annotated[Literal["ClusterIP", "NodePort", "LoadBalancer"], AnyCase] | None = None
    """`ClusterIP`, `NodePort` or `LoadBalancer`, which is upstream's."""
    image: PinnedImage | None = None
    """Envoy's image, with a digest."""
    node_ports: NodePorts | None = None
    """Fixed ports for `http` and `https`. Not for ClusterIP."""
    load_balancer_ip: Annotated[str, AfterValidator(_address)] | None = Field(None, alias="loadBalancerIP")
    """The address to ask for. For LoadBalancer only."""
    annotations: Annotations = {}
    """For the `kourier` Service, such as a cloud's load balancer settings."""
    probe: bool = False
    """Whether `up` and `verify` ask the gateway for each declared Service and domain."""

    @model_validator(mode="after")
    def _settings_of_the_type(self) -> Self:
        if self.node_ports and self.service_type == "ClusterIP":
            raise ValueError("a ClusterIP Service has no nodePorts. Remove them, or use NodePort or LoadBalancer.")
        if self.load_balancer_ip and self.service_type not in (None, "LoadBalancer"):
            raise ValueError(f"a {self.service_type} Service has no loadBalancerIP. Remove it, or use LoadBalancer.")
        if self.node_ports and self.node_ports.http and self.node_ports.http == self.node_ports.https:
            raise ValueError("nodePorts gives http and https the same port. Give each its own.")
        return self


class CertificateSource(OneKeyModel):
    config_map: Name | None = None
    secret: Name | None = None


class RegistryConfig(Model):
    mirror: (
        Annotated[
            str,
            matching(f"{REPOSITORY}/?", "a registry and path such as registry.example.com/knative, with no https://"),
            AfterValidator(lambda mirror: mirror.rstrip("/")),
        ]
        | None
    ) = None
    """Takes the place of the registry's host in each of the release's images. Paths, tags and digests stay."""
    overrides: Annotated[dict[str, Image], Sorted] = {}
    """Single images, by Deployment name, `queue-proxy` or `migrate`. The mirror leaves them alone."""
    pull_secrets: Annotated[list[Name], BeforeValidator(listed)] = []
    """Image pull secrets for the release's Deployments and Jobs. Each of their namespaces needs a copy."""
    ca: CertificateSource | None = None
    """The `configMap` or `secret` in knative-serving with the CA that the controller trusts for registries."""


class Patch(Model):
    target: Target
    """The object, as `Kind/namespace/name`, or as `Kind.group/namespace/name` where two kinds share a name."""
    patch: dict[str, Any]
    """A strategic merge patch."""


class Discard(Model):
    target: Target
    """The object, as `Kind/namespace/name`, or as `Kind.group/namespace/name` where two kinds share a name."""
    path: FieldName | None = None
    """The field's path as the report prints it, or that of a parent. By default, every hand edit of the object."""


class Ignore(Model):
    target: Target
    """The object, as for `discard`."""
    path: FieldName
    """The field's path as the report prints it, such as `spec.replicas` or `containers[web].image`."""


class CapacityConfig(Model):
    reserve: Quantities = {}
    """A pod of this size must still fit on some node."""


class ProductConfig(Model):
    """The section of a product other than Serving. Its keys mean what they do at the top level."""

    version: Version
    addons: Annotated[list[str], BeforeValidator(listed)] = []
    workloads: Workloads = {}
    """By the name of a Deployment or a StatefulSet; `default` is for all of the product's."""
    config_maps: ConfigMaps = {}
    """Keys by the name of one of the product's own ConfigMaps."""


class EventingConfig(ProductConfig):
    version: Version
    """The exact release of Knative Eventing, from `knative-stack releases list`."""
    addons: Annotated[
        list[EventingAddon], BeforeValidator(listed, json_schema_input_type=list[EventingAddon] | EventingAddon)
    ] = []
    """`inMemoryChannel`, which is not for production; `channelBroker`, the default class; and `storageMigration`."""


class StackConfig(Model):
    cluster: ClusterConfig
    """Which cluster this stack is for."""
    version: Version
    """The exact release of Knative Serving, from `knative-stack releases list`."""
    addons: Annotated[list[Addon], BeforeValidator(listed, json_schema_input_type=list[Addon] | Addon)] = []
    """Further parts of the release: `hpa`, the HPA autoscaler, and `storageMigration`, a Job for each version."""
    kubernetes_min_version: Version | None = None
    """Run on a Kubernetes older than the release supports, down to this version."""
    ingress: IngressChoice | None = None
    """By name, or as `{class: NAME}`. Unset, it is Kourier, but the gate then takes no routes from another."""
    gateway: GatewayConfig = Field(default_factory=GatewayConfig.model_construct)
    """Kourier's Envoy and its Service."""
    workloads: Workloads = {}
    """By Deployment name; `default` is for all of them."""
    config_maps: ConfigMaps = {}
    """Keys and values by ConfigMap name. They are validated by the same rules that Knative applies."""
    eventing: EventingConfig | None = None
    """Knative Eventing. `registry`, `kubernetesMinVersion` and `patches` reach it too."""
    restart_on_change: bool = True
    """Whether `up` replaces the pods that have read a value of a ConfigMap or a Secret when it changes that value."""
    registry: RegistryConfig = Field(default_factory=RegistryConfig.model_construct)
    """Where the images of Knative, and of `manifests` entries with a `url`, come from."""
    placement: ClusterPlacement = Field(default_factory=ClusterPlacement.model_construct)
    """The placement of every Knative Service."""
    services: Annotated[dict[ServiceKey, ServiceConfig], Sorted] = {}
    """Knative Services by `namespace/name`."""
    tls: TlsConfig | None = None
    """HTTPS for every Knative Service."""
    domains: Domains = {}
    """Domains of your own, each with the Knative Service that answers on it."""
    secrets: Secrets = {}
    """Secrets by `namespace/name`, with values from Pulumi's encrypted config."""
    manifests: Manifests = []
    """Further objects, Knative Services too, from files, kustomizations and URLs. Paths start at the project."""
    patches: list[Patch] = []
    """Any other field of any object."""
    discard: list[Discard] = []
    """Hand edits that the next `up` undoes."""
    ignore: list[Ignore] = []
    """Fields that someone else manages once the object exists."""
    removals: Annotated[dict[RemovalTarget, RemovalWish], Sorted] = {}
    """For objects that leave the config or are replaced: `delete` them, though data is lost, or `keep` them running.

    A key is `Kind/namespace/name`, `Kind/namespace/*` or `Kind/*`.
    """
    uninstall: bool = False
    """Whether `up` removes Knative, and everything else that the stack has on the cluster."""
    orphan: bool = False
    """Whether `up` stops managing every object of the stack, Knative's too, and leaves them all running."""
    approval: ApprovalConfig = Field(default_factory=ApprovalConfig.model_construct)
    """Who signs changes."""
    capacity: CapacityConfig = Field(default_factory=CapacityConfig.model_construct)
    """Room that must stay free."""

    @model_validator(mode="after")
    def _one_way_to_leave(self) -> Self:
        if self.uninstall and self.orphan:
            raise ValueError("uninstall deletes the stack's objects, and orphan leaves them running. Set only one.")
        return self

    @property
    def is_leaving(self) -> bool:
        """Whether the stack is being removed from the cluster, with `uninstall` or `orphan`."""
        return self.uninstall or self.orphan

    @property
    def options(self) -> list[str]:
        """The names that select Serving's optional parts: the add-ons and the ingress."""
        return [*self.addons, ingress_of(self.ingress).name]

    @property
    def versions(self) -> dict[Product, str]:
        """The version of each product that the stack has."""
        return {SERVING: self.version} | {product: section.version for product, section in self.products.items()}

    @property
    def products(self) -> dict[Product, ProductConfig]:
        """The config section of each product that the stack installs, other than Serving."""
        return {product: section for product in PRODUCTS if (section := getattr(self, product.name, None))}
