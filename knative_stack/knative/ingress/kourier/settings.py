"""The keys of config-kourier, as Kourier reads them from 1.15 to 1.23. No webhook validates this ConfigMap."""

import ipaddress
import re
from dataclasses import replace

from knative_stack.knative.settings.forms import (
    BOOLEAN,
    DURATION,
    INT64,
    NUMBER,
    STRING,
    TRIMMED_STRING,
    UINT32,
    Form,
    one_of,
)
from knative_stack.knative.settings.model import Consequence, Rule, Setting, Table

_LAST_PORT = 65535
_HOST_AND_PORT = r"(?:\[[^\]/\s]*\]|[^\[\]:/\s]*):([0-9]{1,9})"


def _port_in(pattern: str, text: str) -> int:
    if not (match := re.fullmatch(pattern, text)):
        raise ValueError
    return int(match[1])


def _address(pattern: str, example: str) -> Form:
    expected = f"an address with its port, such as {example}"
    return Form(expected, in_range=lambda text: _port_in(pattern, text) <= _LAST_PORT).or_empty()


def _ip_addresses(text: str) -> list[str]:
    try:
        return [str(ipaddress.ip_address(item.strip())) for item in text.split(",")]
    except ValueError:
        raise ValueError from None


_AUTHORIZER = _address(_HOST_AND_PORT, "auth.example.com:9000")
_COLLECTOR = _address(rf"{_HOST_AND_PORT}(?:[/?]\S*)?", "zipkin.example.com:9411/api/v2/spans")
_COLLECTOR_URL = _address(rf"(?:[a-zA-Z][-+.\w]*:)?//(?:[^/\s]*@)?{_HOST_AND_PORT}(?:[/?#].*)?", "http://otel:4317")
_SHARE = NUMBER.where(lambda n: not (n < 0 or n > 1), "a number from 0 to 1")

_ROWS: tuple[Setting | Rule, ...] = (
    Setting("certs-secret-name", TRIMMED_STRING, since=(1, 19)),
    Setting("certs-secret-namespace", TRIMMED_STRING, since=(1, 19)),
    Setting("cipher-suites", STRING),
    Setting("cluster-cert-secret", TRIMMED_STRING),
    Setting("disable-envoy-server-header", BOOLEAN, since=(1, 17)),
    Setting("enable-cryptomb", BOOLEAN),
    Setting("enable-proxy-protocol", BOOLEAN),
    Setting("enable-service-access-logging", BOOLEAN),
    Setting("extauthz-failure-mode-allow", BOOLEAN, only_with="extauthz-host", since=(1, 19)),
    Setting("extauthz-host", _AUTHORIZER, since=(1, 19)),
    Setting("extauthz-max-request-body-bytes", UINT32, only_with="extauthz-host", since=(1, 19)),
    Setting("extauthz-pack-as-bytes", BOOLEAN, only_with="extauthz-host", since=(1, 19)),
    Setting("extauthz-path-prefix", STRING, only_with="extauthz-host", since=(1, 19)),
    Setting("extauthz-protocol", one_of("grpc", "http", "https"), only_with="extauthz-host", since=(1, 19)),
    Setting("extauthz-timeout", INT64, only_with="extauthz-host", since=(1, 19)),
    Setting("listen-ip-addresses", Form("IP addresses, with commas between them", _ip_addresses), since=(1, 21)),
    Setting("service-access-log-template", STRING, since=(1, 19)),
    Setting("stream-idle-timeout", DURATION),
    Setting("tracing-collector-full-endpoint", _COLLECTOR, until=(1, 20)),
    Setting("tracing-endpoint", _COLLECTOR_URL, since=(1, 21)),
    Setting(
        "tracing-protocol", one_of("grpc", "http/protobuf").or_empty(), only_with="tracing-endpoint", since=(1, 21)
    ),
    Setting("tracing-sampling-rate", _SHARE.or_empty(), only_with="tracing-endpoint", since=(1, 21)),
    Setting("tracing-service-name", STRING, only_with="tracing-endpoint", since=(1, 21)),
    Setting("trusted-hops-count", UINT32),
    Setting("use-remote-address", BOOLEAN, since=(1, 16)),
    Rule(
        ("extauthz-host", "extauthz-protocol"),
        lambda host, protocol: protocol or not host,
        "a protocol for the host: grpc, http or https",
        since=(1, 19),
    ),
)

_WHOLE_SECRET_NAME = Rule(
    ("certs-secret-name", "certs-secret-namespace"),
    lambda name, namespace: bool(name) == bool(namespace),
    "both or neither",
    Consequence.FALLS_BACK,
    since=(1, 19),
)

KOURIER_SETTINGS: Table = {
    "config-kourier": (*(replace(row, if_wrong=Consequence.EXITS) for row in _ROWS), _WHOLE_SECRET_NAME)
}
