"""The keys of Knative Eventing's ConfigMaps, as its parsers read them from 1.21 to 1.23.

tests/e2e/test_eventing.py checks this table against the real webhook, for the four ConfigMaps that it validates.
"""

import re

from knative_stack.knative.eventing.names import EVENTING_NAMESPACE
from knative_stack.knative.settings import documents
from knative_stack.knative.settings.forms import BOOLEAN, INT64, STRING, Form, one_of
from knative_stack.knative.settings.model import Consequence, Setting, Table
from knative_stack.knative.settings.shared import LEADER_ELECTION, LOGGING, TELEMETRY

_KIND = {"apiVersion": str, "kind": str}
_BROKER_CONFIG = _KIND | {"name": str, "namespace": str, "delivery": {"retry": int, "backoffPolicy": str}}
_BROKER_DEFAULTS = _BROKER_CONFIG | {"brokerClass": str, "brokerClasses": {documents.ANY_KEY: _BROKER_CONFIG}}
_MOST_VERBOSE = 9


def _defaults(shape: object, example: str) -> Form:
    """Return the form of a setting with a cluster default and per-namespace defaults. It may not be empty."""
    whole = {"clusterDefault": shape, "namespaceDefaults": {documents.ANY_KEY: shape}}
    expected = f'defaults such as "clusterDefault: {example}"'
    return Form(expected, lambda text: documents.document(text, whole), lambda value: value is not None)


CHANNEL_TEMPLATE = Form(
    'a channel such as "{apiVersion: messaging.knative.dev/v1, kind: InMemoryChannel}"',
    lambda text: documents.document(text, _KIND),
    lambda value: value and value.get("apiVersion") and value.get("kind"),
)
_PERIOD = Form(
    "an ISO 8601 period such as PT30S", in_range=lambda text: re.fullmatch(r"P[0-9][0-9.,YMWDTHS]*|PT.+", text)
)


def _flag(key: str, *values: str) -> Setting:
    form = one_of(*(values or ("enabled", "allowed", "disabled")), parse=str.lower)
    return Setting(key, form, if_wrong=Consequence.IGNORED)


_FEATURES = (
    Setting("apiserversources-nodeselector-*", STRING),
    _flag("authentication-oidc"),
    _flag("cross-namespace-event-links"),
    _flag("default-authorization-mode", "allow-all", "allow-same-namespace", "deny-all"),
    _flag("delivery-retryafter"),
    _flag("delivery-timeout"),
    _flag("eventtype-auto-create"),
    _flag("kreference-group"),
    _flag("kreference-mapping"),
    _flag("new-apiserversource-filters"),
    Setting("oidc-discovery-base-url", STRING),
    Setting("requestreply-default-timeout", _PERIOD, if_wrong=Consequence.BREAKS_EVENTS),
    _flag("transport-encryption", "disabled", "permissive", "strict"),
)
_VERBOSITY = INT64.where(lambda n: 0 <= n <= _MOST_VERBOSE, "a number from 0 to 9").or_empty()


def _in_namespace(table: Table) -> Table:
    return {f"{EVENTING_NAMESPACE}/{name}": rows for name, rows in table.items()}


CORE_SETTINGS = _in_namespace(
    {
        "config-br-default-channel": (
            Setting(
                "channel-template-spec",
                CHANNEL_TEMPLATE,
                None,
                ("channelTemplateSpec",),
                if_wrong=Consequence.BREAKS_EVENTS,
            ),
        ),
        "config-br-defaults": (
            Setting(
                "default-br-config",
                _defaults(_BROKER_DEFAULTS, "{brokerClass: MTChannelBasedBroker}"),
                if_wrong=Consequence.EXITS,
            ),
        ),
        "config-features": _FEATURES,
        "config-kreference-mapping": (Setting("*", STRING),),
        "config-leader-election": LEADER_ELECTION,
        "config-logging": (
            *LOGGING,
            Setting("klog-verbosity", _VERBOSITY, since=(1, 23), if_wrong=Consequence.FALLS_BACK),
        ),
        "config-observability": (*TELEMETRY, Setting("sink-event-error-reporting.enable", BOOLEAN)),
        "config-ping-defaults": (Setting("data-max-size", INT64, old=("dataMaxSize",), if_wrong=Consequence.EXITS),),
        "config-sugar": (
            Setting("namespace-selector", documents.LABEL_SELECTOR),
            Setting("trigger-selector", documents.LABEL_SELECTOR),
        ),
        "default-ch-webhook": (
            Setting(
                "default-ch-config",
                _defaults(_KIND, "{apiVersion: messaging.knative.dev/v1, kind: InMemoryChannel}"),
                if_wrong=Consequence.EXITS,
            ),
        ),
    }
)
CHANNEL_SETTINGS = _in_namespace(
    {
        "config-imc-event-dispatcher": (
            Setting("MaxIdleConnections", INT64, if_wrong=Consequence.EXITS),
            Setting("MaxIdleConnectionsPerHost", INT64, if_wrong=Consequence.EXITS),
        )
    }
)
