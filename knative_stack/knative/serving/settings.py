"""The keys of Serving's ConfigMaps, and the rules between them, as its parsers read them from 1.15 to 1.23.

tests/e2e/test_settings.py checks this table against the real webhook. A condition such as `not n < 1` mirrors Knative's
own comparison, because it differs from `n >= 1` for NaN.
"""

from dataclasses import replace

from knative_stack.knative.serving import usability
from knative_stack.knative.settings import documents, templates
from knative_stack.knative.settings.forms import (
    BOOLEAN,
    DURATION,
    INT32,
    INT64,
    NUMBER,
    QUANTITY,
    STRING,
    TRIMMED_STRING,
    UINT63,
    Form,
    is_whole,
    one_of,
)
from knative_stack.knative.settings.model import Consequence, Minor, Rule, Setting, Table
from knative_stack.knative.settings.shared import (
    LEADER_ELECTION,
    LOGGING,
    METRICS_PROTOCOL,
    PERIOD,
    SHARE,
    TELEMETRY,
    exporter,
)

_HOSTS = "{{.Name}}.{{.Namespace}}.{{.Domain}}"
_LEAST_TARGET = 0.01
_MOST_PERCENT = 100
_SHORTEST_WINDOW, _LONGEST_WINDOW = 6, 3600

_COUNT = INT32.where(lambda n: n >= 0, "an integer of 0 or more")
_RATE = NUMBER.where(lambda n: not n <= 1, "a number above 1")
_POSITIVE_PERIOD = DURATION.where(lambda s: s > 0, "a duration with its unit, above 0s")
_FLAG = one_of("enabled", "allowed", "disabled", parse=str.lower)
_SWITCH = one_of("enabled", "disabled", parse=str.lower)


def _or_disabled(form: Form) -> Form:
    """Return a form that also accepts the word `disabled` and the empty string, and parses them as None."""
    return Form(
        f"{form.expected}, or disabled", lambda text: None if text.lower() == "disabled" else form.read(text)
    ).or_empty()


def _flag(key: str, default: str = "disabled", since: Minor | None = None, until: Minor | None = None) -> Setting:
    return Setting(key, _FLAG, default, since=since, until=until, if_wrong=Consequence.IGNORED)


def _as_share(percentage: float) -> float:
    """Return the percentage as a fraction. Knative treats a value of 1 or less as a fraction already."""
    return percentage / _MOST_PERCENT if percentage > 1 else percentage


_AUTOSCALER = (
    Setting("activator-capacity", NUMBER.where(lambda n: not n < 1, "a number of 1 or more")),
    Setting("allow-zero-initial-scale", BOOLEAN, "false"),
    Setting("container-concurrency-target-default", NUMBER, "100"),
    Setting(
        "container-concurrency-target-percentage",
        NUMBER.where(lambda n: not (n <= 0 or n > _MOST_PERCENT), "a number above 0, and at most 100"),
        "70",
    ),
    Setting("enable-scale-to-zero", BOOLEAN, "true"),
    Setting("initial-scale", _COUNT, "1"),
    Setting("max-scale", _COUNT, "0"),
    Setting("max-scale-down-rate", _RATE),
    Setting("max-scale-limit", _COUNT, "0"),
    Setting("max-scale-up-rate", _RATE),
    Setting("min-scale", _COUNT, "0"),
    Setting("panic-threshold-percentage", NUMBER),
    Setting(
        "panic-window-percentage", NUMBER.where(lambda n: not (n < 1 or n > _MOST_PERCENT), "a number from 1 to 100")
    ),
    Setting("pod-autoscaler-class", TRIMMED_STRING, "kpa.autoscaling.knative.dev"),
    Setting(
        "requests-per-second-target-default", NUMBER.where(lambda n: not n < _LEAST_TARGET, "a number of 0.01 or more")
    ),
    Setting("scale-down-delay", DURATION.where(lambda s: s >= 0 and is_whole(s), "a duration of whole seconds")),
    Setting("scale-to-zero-grace-period", _POSITIVE_PERIOD),
    Setting("scale-to-zero-pod-retention-period", PERIOD),
    Setting(
        "stable-window",
        DURATION.where(
            lambda s: _SHORTEST_WINDOW <= s <= _LONGEST_WINDOW and is_whole(s),
            "a duration of whole seconds, from 6s to 1h",
        ),
    ),
    Setting("target-burst-capacity", NUMBER.where(lambda n: not n < 0 or n == -1, "a number of 0 or more, or -1")),
    Rule(
        ("container-concurrency-target-default", "container-concurrency-target-percentage"),
        lambda target, percentage: not target * _as_share(percentage) < _LEAST_TARGET,
        "that percentage of the target to be 0.01 or more",
    ),
    Rule(
        ("initial-scale", "allow-zero-initial-scale"),
        lambda initial, zero_allowed: initial > 0 or zero_allowed,
        "an initial scale of 0 only where that is allowed",
    ),
    Rule(
        ("max-scale", "max-scale-limit"),
        lambda most, limit: limit == 0 or 1 <= most <= limit,
        "max-scale to be from 1 to the limit",
    ),
    Rule(
        ("min-scale", "max-scale"),
        lambda least, most: most == 0 or least <= most,
        "the minimum to be at most the maximum",
    ),
)

_DEFAULTS = (
    Setting("allow-container-concurrency-zero", BOOLEAN, "true"),
    Setting("container-concurrency", INT64.where(lambda n: n >= 0, "an integer of 0 or more"), "0"),
    Setting("container-concurrency-max-limit", INT64.where(lambda n: n >= 1, "an integer of 1 or more"), "1000"),
    Setting("container-name-template", templates.CONTAINER_NAME),
    # Any value other than true and false leaves the field unset, so that Kubernetes' default applies.
    Setting("enable-service-links", Form("a string", str.lower), "false"),
    Setting("init-container-name-template", templates.CONTAINER_NAME),
    Setting("max-revision-timeout-seconds", INT64, "600"),
    Setting("revision-cpu-limit", QUANTITY),
    Setting("revision-cpu-request", QUANTITY),
    Setting("revision-ephemeral-storage-limit", QUANTITY),
    Setting("revision-ephemeral-storage-request", QUANTITY),
    Setting("revision-idle-timeout-seconds", INT64),
    Setting("revision-memory-limit", QUANTITY),
    Setting("revision-memory-request", QUANTITY),
    Setting("revision-response-start-timeout-seconds", INT64),
    Setting("revision-timeout-seconds", INT64, "300"),
    Rule(
        ("container-concurrency", "container-concurrency-max-limit"),
        lambda concurrency, limit: concurrency <= limit,
        "the concurrency to be at most its limit",
    ),
    Rule(
        ("revision-timeout-seconds", "max-revision-timeout-seconds"),
        lambda timeout, most: timeout <= most,
        "the timeout to be at most its maximum",
    ),
    Rule(
        ("revision-idle-timeout-seconds", "revision-timeout-seconds"),
        lambda idle, timeout: idle is None or idle <= max(timeout, 0),
        "the idle timeout to be at most the timeout",
    ),
    Rule(
        ("revision-response-start-timeout-seconds", "revision-timeout-seconds"),
        lambda start, timeout: start is None or start <= max(timeout, 0),
        "the timeout for a response's start to be at most the timeout",
    ),
)

_DEPLOYMENT = (
    Setting("default-affinity-type", one_of("none", "prefer-spread-revision-over-nodes")),
    Setting("digest-resolution-timeout", _POSITIVE_PERIOD, old=("digestResolutionTimeout",)),
    Setting("pod-is-always-schedulable", BOOLEAN, since=(1, 21)),
    Setting(
        "progress-deadline",
        DURATION.where(lambda s: s > 0 and is_whole(s), "a duration of whole seconds, such as 600s"),
        old=("progressDeadline",),
    ),
    Setting("queue-sidecar-cpu-limit", QUANTITY, old=("queueSidecarCPULimit",)),
    Setting("queue-sidecar-cpu-request", QUANTITY, "25m", old=("queueSidecarCPURequest",)),
    Setting("queue-sidecar-ephemeral-storage-limit", QUANTITY, old=("queueSidecarEphemeralStorageLimit",)),
    Setting("queue-sidecar-ephemeral-storage-request", QUANTITY, old=("queueSidecarEphemeralStorageRequest",)),
    Setting("queue-sidecar-image", TRIMMED_STRING, old=("queueSidecarImage",)),
    Setting("queue-sidecar-memory-limit", QUANTITY, old=("queueSidecarMemoryLimit",)),
    Setting("queue-sidecar-memory-request", QUANTITY, old=("queueSidecarMemoryRequest",)),
    Setting("queue-sidecar-rootca", STRING),
    Setting("queue-sidecar-tls-cipher-suites", STRING, since=(1, 22)),
    Setting("queue-sidecar-tls-curve-preferences", STRING, since=(1, 22)),
    Setting("queue-sidecar-tls-max-version", STRING, since=(1, 22)),
    Setting("queue-sidecar-tls-min-version", STRING, since=(1, 22)),
    Setting("queue-sidecar-token-audiences", STRING),
    Setting("registries-skipping-tag-resolving", STRING, old=("registriesSkippingTagResolving",)),
    Setting("runtime-class-name", documents.RUNTIME_CLASSES),
    Rule(("queue-sidecar-image",), bool, "an image"),
)

_FEATURES = (
    _flag("autodetect-http2"),
    _flag("kubernetes.containerspec-addcapabilities"),
    _flag("kubernetes.podspec-affinity"),
    _flag("kubernetes.podspec-dnsconfig"),
    _flag("kubernetes.podspec-dnspolicy"),
    _flag("kubernetes.podspec-dryrun", "allowed", until=(1, 19)),
    _flag("kubernetes.podspec-fieldref"),
    _flag("kubernetes.podspec-hostaliases"),
    _flag("kubernetes.podspec-hostipc", since=(1, 16)),
    _flag("kubernetes.podspec-hostnetwork", since=(1, 16)),
    _flag("kubernetes.podspec-hostpid", since=(1, 16)),
    _flag("kubernetes.podspec-init-containers"),
    _flag("kubernetes.podspec-nodeselector"),
    _flag("kubernetes.podspec-persistent-volume-claim"),
    _flag("kubernetes.podspec-persistent-volume-write"),
    _flag("kubernetes.podspec-priorityclassname"),
    _flag("kubernetes.podspec-runtimeclassname"),
    _flag("kubernetes.podspec-schedulername"),
    _flag("kubernetes.podspec-securitycontext"),
    _flag("kubernetes.podspec-shareprocessnamespace"),
    _flag("kubernetes.podspec-tolerations"),
    _flag("kubernetes.podspec-topologyspreadconstraints"),
    _flag("kubernetes.podspec-volumes-csi", since=(1, 18)),
    _flag("kubernetes.podspec-volumes-emptydir", "enabled"),
    _flag("kubernetes.podspec-volumes-ephemeral", since=(1, 23)),
    _flag("kubernetes.podspec-volumes-hostpath", since=(1, 17)),
    _flag("kubernetes.podspec-volumes-image", since=(1, 19)),
    _flag("kubernetes.podspec-volumes-mount-propagation", since=(1, 18)),
    _flag("multi-container", "enabled"),
    _flag("multi-container-probing"),
    _flag("queueproxy.mount-podinfo"),
    _flag("queueproxy.resource-defaults"),
    _flag("secure-pod-defaults", until=(1, 19)),
    replace(
        _flag("secure-pod-defaults", since=(1, 20)),
        form=one_of("enabled", "AllowRootBounded", "disabled", parse=str.lower),
    ),
    _flag("tag-header-based-routing"),
)

_GC = (
    Setting("max-non-active-revisions", _or_disabled(UINT63), "1000"),
    Setting("min-non-active-revisions", INT64.where(lambda n: n >= 0, "an integer of 0 or more"), "20"),
    Setting("retain-since-create-time", _or_disabled(PERIOD)),
    Setting("retain-since-last-active-time", _or_disabled(PERIOD)),
    Rule(
        ("min-non-active-revisions", "max-non-active-revisions"),
        lambda least, most: most is None or least <= most,
        "the minimum to be at most the maximum",
    ),
)

_NETWORK = (
    Setting("autocreate-cluster-domain-claims", BOOLEAN, "false", old=("autocreateClusterDomainClaims",)),
    Setting("certificate-class", STRING, old=("certificate.class",)),
    Setting("cluster-local-domain-tls", _SWITCH.or_empty(), "disabled"),
    Setting("default-external-scheme", STRING, old=("defaultExternalScheme",)),
    Setting("domain-template", templates.DOMAIN_NAME, _HOSTS, old=("domainTemplate",), until=(1, 18)),
    Setting(
        "domain-template",
        replace(templates.DOMAIN_NAME, parse=str.strip),
        _HOSTS,
        old=("domainTemplate",),
        since=(1, 19),
    ),
    Setting("enable-mesh-pod-addressability", BOOLEAN, "false"),
    Setting("external-domain-tls", _SWITCH, "disabled", old=("auto-tls", "autoTLS"), if_wrong=Consequence.IGNORED),
    Setting(
        "http-protocol", one_of("enabled", "redirected", "disabled", parse=str.lower).or_empty(), old=("httpProtocol",)
    ),
    Setting("ingress-class", STRING, "istio.ingress.networking.knative.dev", old=("ingress.class",)),
    # This turns system-internal-tls on, regardless of that key's own value.
    Setting("internal-encryption", BOOLEAN, "false"),
    Setting(
        "mesh-compatibility-mode",
        one_of("auto", "enabled", "disabled", parse=str.lower),
        "auto",
        if_wrong=Consequence.FALLS_BACK,
    ),
    Setting("namespace-wildcard-cert-selector", documents.LABEL_SELECTOR),
    Setting("rollout-duration", INT64.where(lambda n: n >= 0, "a number of seconds"), old=("rolloutDuration",)),
    Setting("system-internal-tls", _SWITCH.or_empty(), "disabled"),
    Setting("tag-template", templates.TAG_NAME, "{{.Tag}}-{{.Name}}", old=("tagTemplate",)),
)

_OBSERVABILITY = (
    Setting("logging.enable-probe-request-log", BOOLEAN),
    Setting("logging.enable-request-log", BOOLEAN, "false"),
    Setting("logging.enable-var-log-collection", BOOLEAN),
    Setting("logging.request-log-template", templates.REQUEST_LOG),
    Setting("logging.revision-url-template", STRING),
    Rule(
        ("logging.enable-request-log", "logging.request-log-template"),
        lambda enabled, template: not enabled or template != "",
        "a template for the log",
    ),
    # OpenTelemetry, from 1.19.
    *TELEMETRY,
    *exporter("request-metrics", METRICS_PROTOCOL),
    Setting("request-metrics-export-interval", PERIOD, "0s", since=(1, 19)),
    # OpenCensus, before that.
    Setting(
        "metrics.backend-destination",
        one_of("prometheus", "opencensus", "none", parse=str.lower),
        until=(1, 18),
        if_wrong=Consequence.FALLS_BACK,
    ),
    Setting("metrics.opencensus-address", STRING, until=(1, 18)),
    Setting("metrics.opencensus-require-tls", BOOLEAN.or_empty(), until=(1, 18), if_wrong=Consequence.FALLS_BACK),
    Setting("metrics.reporting-period-seconds", INT64.or_empty(), until=(1, 18)),
    Setting("metrics.request-metrics-backend-destination", STRING, until=(1, 18)),
    Setting("metrics.request-metrics-reporting-period-seconds", INT64, until=(1, 18)),
    Setting("profiling.enable", BOOLEAN, until=(1, 18)),
)

_TRACING = (
    Setting("backend", one_of("zipkin", "none"), until=(1, 19)),
    Setting("debug", BOOLEAN, until=(1, 19)),
    Setting("enable", BOOLEAN, until=(1, 19)),
    Setting("sample-rate", SHARE, until=(1, 19)),
    Setting("zipkin-endpoint", STRING, until=(1, 19)),
    Rule(
        ("backend", "enable", "zipkin-endpoint"),
        lambda backend, enabled, endpoint: endpoint or backend == "none" or not (backend or enabled),
        "an endpoint for Zipkin",
        until=(1, 19),
    ),
)

SERVING_SETTINGS: Table = {
    "config-autoscaler": _AUTOSCALER,
    "config-certmanager": (
        Setting("clusterLocalIssuerRef", documents.ISSUER),
        Setting("issuerRef", documents.ISSUER),
        Setting("systemInternalIssuerRef", documents.ISSUER),
    ),
    "config-defaults": (*_DEFAULTS, *usability.DEFAULTS),
    "config-deployment": (*_DEPLOYMENT, *usability.DEPLOYMENT),
    "config-domain": (Setting("*", documents.DOMAIN),),
    "config-features": _FEATURES,
    "config-gc": _GC,
    "config-leader-election": LEADER_ELECTION,
    "config-logging": LOGGING,
    "config-network": (*_NETWORK, *usability.NETWORK),
    "config-observability": _OBSERVABILITY,
    "config-tracing": _TRACING,
}
