"""The rules of Eventing's kinds."""

from knative_stack.knative.eventing.names import (
    BROKER,
    BROKER_CLASS,
    CHANNEL,
    IN_MEMORY_CHANNEL,
    SINK_BINDING,
    SUBSCRIPTION,
    TRIGGER,
)
from knative_stack.kube.kinds import Kind
from knative_stack.kube.objects import Obj, condition
from knative_stack.kube.paths import Path
from knative_stack.kube.status import NotReady, explain, has_condition, is_observed

# Each kind that sends events somewhere, with its API version.
SENDERS = {
    BROKER: "v1",
    TRIGGER: "v1",
    CHANNEL: "v1",
    IN_MEMORY_CHANNEL: "v1",
    SUBSCRIPTION: "v1",
    SINK_BINDING: "v1",
    ("eventing.knative.dev", "EventTransform"): "v1alpha1",
    ("eventing.knative.dev", "RequestReply"): "v1alpha1",
    ("flows.knative.dev", "Parallel"): "v1",
    ("flows.knative.dev", "Sequence"): "v1",
    ("sources.knative.dev", "ApiServerSource"): "v1",
    ("sources.knative.dev", "ContainerSource"): "v1",
    ("sources.knative.dev", "IntegrationSource"): "v1alpha1",
    ("sources.knative.dev", "PingSource"): "v1",
}
_OTHERS = (
    ("eventing.knative.dev", "EventPolicy"),
    ("sinks.knative.dev", "IntegrationSink"),
    ("sinks.knative.dev", "JobSink"),
)
# The immutable fields. Eventing's webhook rejects a change to them.
_FIXED: dict[tuple[str, str], list[Path]] = {
    BROKER: [("spec", "config"), ("metadata", "annotations", BROKER_CLASS)],
    TRIGGER: [("spec", "broker")],
    CHANNEL: [("spec", "channelTemplate"), ("spec", "delivery")],
    SUBSCRIPTION: [("spec", "channel")],
}


def eventing_readiness(obj: Obj) -> NotReady | None:
    """Return why the object is not Ready, or None if it is.

    The result is never a permanent failure, because these kinds report Ready=False while their destination starts.
    """
    if not is_observed(obj) or not condition(obj, "Ready"):
        return NotReady(
            "no controller has reconciled it yet; that needs its Broker, and a controller for the Broker's class"
        )
    if has_condition(obj, "Ready", "True"):
        return None
    return NotReady(explain(condition(obj, "Ready")) or "Eventing gives no reason yet")


EVENTING_KINDS = {
    kind: Kind(readiness=eventing_readiness, fixed=_FIXED.get(kind, ()), rewrites_apps=kind == SINK_BINDING)
    for kind in (*SENDERS, *_OTHERS)
}
