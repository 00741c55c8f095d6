"""The types that describe a part (one release file), a product and an ingress."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from knative_stack.knative.settings.model import Minor, Table, Versioned, minor_of
from knative_stack.kube.objects import CONFIG_MAP, CRD, CRD_API_VERSION, Listing, Obj, ObjectRef, Objects
from knative_stack.kube.paths import Item, Location, Path, container, get

VERSION_LABEL = "app.kubernetes.io/version"


@dataclass(frozen=True)
class Webhook:
    """An admission webhook. It is ready once its pod has written rules and a CA bundle into its configuration."""

    # The Mutating- or ValidatingWebhookConfiguration.
    configuration: ObjectRef
    deployment: ObjectRef
    # The API groups whose objects it admits. "" stands for the ConfigMaps in the namespace of its Deployment.
    groups: tuple[str, ...] = ()
    # The ConfigMaps that affect its decisions. A dry run is not reliable while the same change alters them.
    settings: tuple[ObjectRef, ...] = ()
    # Whether it has rules only while some object, such as a SinkBinding, needs them. Nothing waits for such a webhook.
    on_demand: bool = False

    def intercepts(self, ref: ObjectRef) -> bool:
        """Return whether a write of this object goes through the webhook."""
        if ref.group == "":
            return "" in self.groups and ref.type == CONFIG_MAP and ref.namespace == self.deployment.namespace
        return ref.group in self.groups

    def is_answering(self, live: Objects) -> bool | None:
        """Return whether the webhook has an available pod, or None if it has not registered and so is not called."""
        if self.configuration not in live or not has_rules(live[self.configuration]):
            return None
        return bool(get(live.get(self.deployment), ("status", "availableReplicas")))

    @property
    def runtime_fields(self) -> list[Path]:
        """The fields of the webhook configuration that the webhook's pod writes at run time."""
        hook: Path = ("webhooks", Item("name", self.configuration.name))
        # The ConfigMap webhook does not write its namespaceSelector. The shipped one limits it to its own product.
        selectors = [] if "" in self.groups else ["namespaceSelector"]
        selectors += ["objectSelector", "matchPolicy", "reinvocationPolicy"] if self.on_demand else []
        return [
            *((*hook, name) for name in ("rules", *selectors)),
            (*hook, "clientConfig", "caBundle"),
            (*hook, "clientConfig", "service", "path"),
        ]


@dataclass(frozen=True)
class StartupSetting:
    """Keys of a ConfigMap that some Deployments read only when they start."""

    config_map: ObjectRef
    # Key names, or shell patterns such as `tracing-*`.
    keys: tuple[str, ...]
    deployments: tuple[ObjectRef, ...]

    def at(self, moved: Mapping[ObjectRef, ObjectRef]) -> "StartupSetting":
        """Return this setting with its references updated for objects that moved to another namespace."""
        deployments = tuple(moved.get(ref, ref) for ref in self.deployments)
        return StartupSetting(moved.get(self.config_map, self.config_map), self.keys, deployments)

    def covers(self, key: str) -> bool:
        """Return whether a change to this key needs a restart. `_example` is documentation, and never does."""
        return key != "_example" and any(fnmatchcase(key, pattern) for pattern in self.keys)


@dataclass(frozen=True, eq=False)
class Part:
    """One release file, and what the rest of the program must know to install it.

    A part is ready when its Deployments have rolled out, its webhooks have their rules and its Jobs have finished.
    """

    # The name of the part's Pulumi component. It is in stored URNs, so it cannot change.
    name: str
    # The part's name in messages.
    title: str
    # The GitHub repository that publishes the file.
    repository: str
    # The file's name in the lock and the store: its position in the apply order, a dash, and upstream's file name.
    file: str
    # An object that the file must contain, by which the part is detected on a cluster. The part's pods run in this
    # object's namespace.
    landmark: ObjectRef
    landmark_api_version: str = "apps/v1"
    # The name under `addons` that selects the part. It is None for a required part, and for that of an ingress.
    addon: str | None = None
    # Whether it is versioned separately from its product, so that `releases lock` has an option for its version.
    has_own_version: bool = False
    # Whether it owns all of its product's CRDs, even those in other files. Its own file then contains only CRDs.
    owns_crds: bool = False
    webhooks: tuple[Webhook, ...] = ()
    # The fields that its controllers write at run time, besides those of its webhooks. They are never declared.
    runtime_fields: Mapping[ObjectRef, tuple[Path, ...]] = field(default_factory=dict)
    # Fields that its controllers take over. A new object gets the shipped value, and no later write changes them.
    handed_over: Mapping[ObjectRef, tuple[Path, ...]] = field(default_factory=dict)
    # The known settings of its ConfigMaps, by name, or by `namespace/name` outside Serving's namespace.
    settings: Table = field(default_factory=dict)
    startup_settings: tuple[StartupSetting, ...] = ()
    # The `generateName` of each Job that runs once for each version, after the rollouts. Other Jobs never run.
    jobs: tuple[str, ...] = ()
    # For an autoscaler: the class with which a Service selects it.
    autoscaler_class: str | None = None
    # Objects that list images for its controllers to run: ConfigMaps in their keys, workloads in `*_IMAGE` variables.
    image_referrers: tuple[ObjectRef, ...] = ()
    # A sentence that the report prints when a change installs the part.
    caveat: str = ""

    @property
    def asset(self) -> str:
        """Upstream's name for the file."""
        return self.file.partition("-")[2]

    def landmark_in(self, version: str) -> ObjectRef:
        """Return the landmark with the name that it has in this version. Only a Job's name depends on the version."""
        if self.landmark.name in self.jobs:
            return self.landmark._replace(name=job_name(self.landmark.name, version))
        return self.landmark


@dataclass(frozen=True, eq=False)
class Product:
    """A set of parts that are released together, such as Serving or Eventing. One of the parts owns the CRDs."""

    # The name of its section in the config and in the lock. Serving uses the top level of both instead.
    name: str
    title: str
    # The Deployment by which the product is detected on a cluster. Its label gives the installed version.
    controller: ObjectRef
    parts: list[Part]
    # The minimum Kubernetes version, keyed by the first minor release that requires it.
    minimum_kubernetes: Mapping[Minor, str]
    # The newest release that `minimum_kubernetes` and the settings tables cover.
    newest_known: Minor

    @property
    def crds(self) -> Part:
        """The part that owns its CRDs."""
        return next(part for part in self.parts if part.owns_crds)


def job_name(generate_name: str, version: str) -> str:
    """Return the fixed name of a Job for one version: `migrate-v1-22-0` for `migrate-` and `v1.22.0`."""
    return generate_name + version.replace(".", "-")


def version_of(obj: Obj | None) -> str | None:
    """Return the release in the object's version label, such as `v1.22.0`, or None if it has no valid one."""
    version = get(obj, ("metadata", "labels", VERSION_LABEL))
    return f"v{version}" if re.fullmatch(r"\d+\.\d+\.\d+", str(version)) else None


def has_rules(configuration: Obj) -> bool:
    """Return whether a running webhook has registered itself. Upstream's file has rules too, but no CA bundle."""
    return all(hook.get("rules") and hook["clientConfig"].get("caBundle") for hook in configuration["webhooks"])


def crds_named(group: str, *plurals: str) -> Listing:
    return {ObjectRef(*CRD, "", f"{plural}.{group}"): CRD_API_VERSION for plural in plurals}


class Gateway(NamedTuple):
    """A proxy that the ingress's release file installs. The settings under `gateway` apply to it."""

    # The proxy's name in messages, such as "Envoy".
    title: str
    deployment: ObjectRef
    container: str
    service: ObjectRef
    # The field that tells the ingress's controller the gateway's namespace. If there is one, the gateway can be moved
    # into the controller's namespace.
    namespace_field: Location | None = None

    def namespace_among(self, objects: Objects) -> str | None:
        """Return the gateway namespace that the controller in `objects` is configured with, or None."""
        return self.namespace_field and get(objects.get(self.namespace_field.ref), self.namespace_field.path)

    @property
    def image(self) -> Path:
        return (*container(self.container), "image")


class Entrances(NamedTuple):
    """The Services through which the probe is sent: one for public hosts, and one for cluster-local hosts."""

    public: ObjectRef
    local: ObjectRef
    # Those of the two that require the PROXY protocol, which the API server's proxy cannot speak.
    proxy_protocol: frozenset[ObjectRef] = frozenset()
    # Whether the local one routes the public hosts too.
    local_has_public_hosts: bool = False


@dataclass(frozen=True)
class CertificateFields(Versioned):
    """The fields of an object in which the ingress expects the namespace and name of the `tls.secret` Secret."""

    holder: ObjectRef
    namespace: Path
    name: Path


@dataclass(frozen=True, eq=False)
class Ingress:
    """An ingress implementation that Knative can route through. Only `name`, `title` and `class_name` are required."""

    # Its value for `ingress` in the config, and its name in messages.
    name: str
    title: str
    # Its value for Knative's `ingress-class` setting.
    class_name: str
    part: Part | None = None
    # What must be on the cluster already, such as a mesh's CRDs.
    needs: Listing = field(default_factory=dict)
    gateway: Gateway | None = None
    entrances: Entrances | None = None
    # Where it looks for the certificate, the preferred place first.
    certificate_fields: tuple[CertificateFields, ...] = ()
    # Its own ConfigMap. Any change to it makes the ingress reload the certificate.
    config_map: ObjectRef | None = None
    # The key in that ConfigMap that references the TLS Secret for cluster-local hosts, in the same namespace.
    local_certificate_key: str = ""
    # Returns the ingress with the `needs` and `entrances` that follow from the data of its ConfigMap.
    configure: Callable[["Ingress", Obj], "Ingress"] = lambda ingress, _: ingress

    def configured_by(self, objects: Objects) -> "Ingress":
        """Return the ingress as its ConfigMap in `objects` configures it. Raise ValueError for a malformed setting."""
        data = get(objects.get(self.config_map), ("data",)) if self.config_map else None
        return self.configure(self, data or {})

    def certificate_fields_in(self, version: str) -> list[CertificateFields]:
        """Return the certificate fields that this version reads, the preferred ones first."""
        return [each for each in self.certificate_fields if each.applies_to(minor_of(version))]
