"""Knative Eventing as a product: its CRDs, its core, and three add-ons."""

from knative_stack.knative.eventing.names import (
    API_GROUPS,
    BROKER_DEFAULTS,
    CHANNEL_DEFAULTS,
    CONTROLLER,
    DISPATCHER,
    EVENTING_NAMESPACE,
    FEATURES,
    PING_ADAPTER,
    config_map,
    deployment,
)
from knative_stack.knative.eventing.settings import CHANNEL_SETTINGS, CORE_SETTINGS
from knative_stack.knative.model import Part, Product, StartupSetting, Webhook
from knative_stack.knative.serving.product import controller_settings, exporter_settings
from knative_stack.kube.objects import CRD, JOB, SECRET, STATEFUL_SET, ObjectRef
from knative_stack.kube.paths import Path, container
from knative_stack.kube.runtime import REPLICAS

_REPOSITORY = "knative/eventing"
_MIGRATION_JOB = "storage-version-migration-eventing-"
_WEBHOOK = deployment("eventing-webhook")
_CHANNEL_CONTROLLER = deployment("imc-controller")
_BROKER_CONTROLLER = deployment("mt-broker-controller")
_BROKER_PROXIES = (deployment("mt-broker-ingress"), deployment("mt-broker-filter"))
_JOB_SINK = deployment("job-sink")
_REPLIER = ObjectRef(*STATEFUL_SET, EVENTING_NAMESPACE, "request-reply")
_IMAGE_LISTS = (config_map("eventing-integrations-images"), config_map("eventing-transformations-images"))
_READ_BY_WEBHOOKS = (BROKER_DEFAULTS, CHANNEL_DEFAULTS, FEATURES, config_map("config-ping-defaults"))
_CONVERSION: Path = ("spec", "conversion", "webhook", "clientConfig")

# The workloads that events pass through, or start from.
EVENT_CARRIERS = (PING_ADAPTER, DISPATCHER, *_BROKER_PROXIES, _JOB_SINK, _REPLIER)


def _configuration(kind: str, name: str) -> ObjectRef:
    return ObjectRef("admissionregistration.k8s.io", f"{kind}WebhookConfiguration", "", name)


def _webhooks(name: str, server: ObjectRef, groups: tuple[str, ...]) -> tuple[Webhook, ...]:
    """Return the mutating and the validating webhook for these API groups."""
    names = {"Mutating": name, "Validating": f"validation.{name}"}
    return tuple(Webhook(_configuration(*each), server, groups, settings=_READ_BY_WEBHOOKS) for each in names.items())


def _filled_at_run_time(*secrets: str) -> dict[ObjectRef, tuple[Path, ...]]:
    return {ObjectRef(*SECRET, EVENTING_NAMESPACE, name): (("data",),) for name in secrets}


_BINDINGS = _configuration("Mutating", "sinkbindings.webhook.sources.knative.dev")

CRDS = Part(
    name="eventing-crds",
    title="Eventing",
    repository=_REPOSITORY,
    file="1-eventing-crds.yaml",
    landmark=ObjectRef(*CRD, "", "brokers.eventing.knative.dev"),
    landmark_api_version="apiextensions.k8s.io/v1",
    owns_crds=True,
    handed_over={
        ObjectRef(*CRD, "", name): ((*_CONVERSION, "caBundle"), (*_CONVERSION, "service", "path"))
        for name in ("eventtypes.eventing.knative.dev", "pingsources.sources.knative.dev")
    },
)

CORE = Part(
    name="eventing-core",
    title="Eventing",
    repository=_REPOSITORY,
    file="2-eventing-core.yaml",
    landmark=CONTROLLER,
    webhooks=(
        Webhook(_configuration("Validating", "config.webhook.eventing.knative.dev"), _WEBHOOK, ("",)),
        *_webhooks("webhook.eventing.knative.dev", _WEBHOOK, API_GROUPS),
        Webhook(_BINDINGS, _WEBHOOK, on_demand=True),
    ),
    runtime_fields=_filled_at_run_time("eventing-webhook-certs", "request-reply-keys"),
    # The adapter has no replicas until a PingSource exists. The controller then scales it, and replaces its `env`.
    handed_over={PING_ADAPTER: (REPLICAS, (*container("dispatcher"), "env"))},
    settings=CORE_SETTINGS,
    startup_settings=(
        *controller_settings(CONTROLLER, _WEBHOOK),
        exporter_settings(_JOB_SINK),
        *(StartupSetting(images, ("*",), (CONTROLLER,)) for images in _IMAGE_LISTS),
    ),
    image_referrers=(CONTROLLER, *_IMAGE_LISTS),
)

IN_MEMORY_CHANNEL_ADDON = Part(
    name="in-memory-channel",
    title="the in-memory channel",
    repository=_REPOSITORY,
    file="3-in-memory-channel.yaml",
    landmark=DISPATCHER,
    addon="inMemoryChannel",
    webhooks=_webhooks("inmemorychannel.eventing.knative.dev", _CHANNEL_CONTROLLER, ("messaging.knative.dev",)),
    runtime_fields=_filled_at_run_time("inmemorychannel-webhook-certs"),
    settings=CHANNEL_SETTINGS,
    startup_settings=controller_settings(_CHANNEL_CONTROLLER, DISPATCHER),
    image_referrers=(_CHANNEL_CONTROLLER,),
    caveat="The in-memory channel is not for production: it loses its undelivered events whenever its pod stops.",
)

CHANNEL_BROKER_ADDON = Part(
    name="channel-broker",
    title="the channel-based broker",
    repository=_REPOSITORY,
    file="4-mt-channel-broker.yaml",
    landmark=_BROKER_CONTROLLER,
    addon="channelBroker",
    startup_settings=(*controller_settings(_BROKER_CONTROLLER), exporter_settings(*_BROKER_PROXIES)),
)

STORAGE_MIGRATION = Part(
    name="eventing-storage-migration",
    title="Eventing's storage version migration",
    repository=_REPOSITORY,
    file="5-eventing-post-install.yaml",
    landmark=ObjectRef(*JOB, EVENTING_NAMESPACE, _MIGRATION_JOB),
    landmark_api_version="batch/v1",
    addon="storageMigration",
    jobs=(_MIGRATION_JOB,),
)

EVENTING = Product(
    name="eventing",
    title="Eventing",
    controller=CONTROLLER,
    parts=[CRDS, CORE, IN_MEMORY_CHANNEL_ADDON, CHANNEL_BROKER_ADDON, STORAGE_MIGRATION],
    minimum_kubernetes={(1, 21): "1.33", (1, 22): "1.34"},
    newest_known=(1, 23),
)
