"""The settings that every product reads through Knative's common library."""

from fractions import Fraction

from knative_stack.knative.settings import documents
from knative_stack.knative.settings.forms import DURATION, NUMBER, STRING, TRIMMED_STRING, UINT32, Form, one_of
from knative_stack.knative.settings.model import Consequence, Rule, Setting

_MOST_BUCKETS = 10
# Kubernetes' leader election waits up to this many times the retry period.
_JITTER = Fraction(6, 5)

SHARE = NUMBER.where(lambda n: not (n < 0 or n > 1), "a number from 0 to 1")
PERIOD = DURATION.where(lambda s: s >= 0, "a duration with its unit, 0s or more")
_LOG_LEVEL = one_of("debug", "info", "warn", "warning", "error", "dpanic", "panic", "fatal", parse=str.lower)
METRICS_PROTOCOL = one_of("grpc", "http/protobuf", "prometheus", "none", parse=str.strip)
_TRACING_PROTOCOL = one_of("grpc", "http/protobuf", "stdout", "none", parse=str.strip)


def _endpoint_fits(protocol: str, endpoint: str) -> bool:
    if protocol in ("grpc", "http/protobuf"):
        return bool(endpoint)
    return protocol == "prometheus" or not endpoint


def exporter(prefix: str, protocols: Form) -> tuple[Setting | Rule, ...]:
    protocol, endpoint = f"{prefix}-protocol", f"{prefix}-endpoint"
    expected = "an endpoint with grpc and http/protobuf, and no endpoint with none or stdout"
    return (
        Setting(protocol, protocols, "none", since=(1, 19)),
        Setting(endpoint, TRIMMED_STRING, "", since=(1, 19)),
        Rule((protocol, endpoint), _endpoint_fits, expected, since=(1, 19)),
    )


LEADER_ELECTION = (
    Setting("buckets", UINT32.where(lambda n: 1 <= n <= _MOST_BUCKETS, "a number from 1 to 10"), "1"),
    Setting("lease-duration", DURATION, "60s", old=("leaseDuration",)),
    Setting("map-lease-prefix.*", STRING),
    Setting("renew-deadline", DURATION, "40s", old=("renewDeadline",)),
    Setting("retry-period", DURATION, "10s", old=("retryPeriod",)),
    Rule(
        ("lease-duration", "renew-deadline", "retry-period"),
        lambda lease, renew, retry: lease > renew > retry * _JITTER > 0,
        "the lease duration to exceed the renew deadline, and the deadline to exceed 1.2 times the retry period, "
        "which must be above 0s",
        Consequence.EXITS,
    ),
)

LOGGING = (
    Setting("loglevel.*", _LOG_LEVEL.or_empty()),
    Setting("zap-logger-config", documents.JSON_OBJECT, if_wrong=Consequence.FALLS_BACK),
)

# OpenTelemetry's keys of config-observability.
TELEMETRY = (
    *exporter("metrics", METRICS_PROTOCOL),
    *exporter("tracing", _TRACING_PROTOCOL),
    Setting("metrics-export-interval", PERIOD, "0s", since=(1, 19)),
    Setting("runtime-export-interval", PERIOD, "15s", since=(1, 19)),
    Setting("runtime-profiling", one_of("enabled", "disabled", parse=str.strip), "disabled", since=(1, 19)),
    Setting("tracing-sampling-rate", SHARE, "0", since=(1, 19)),
)
