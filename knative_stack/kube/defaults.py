"""What the API server and Knative's webhook fill in or leave out, so that it never shows as a difference.

Ownership cannot tell these from hand edits: kubectl owns the defaults of whatever it created.
"""

from collections.abc import Callable, Mapping
from typing import Any

from knative_stack.kube.objects import CRD, DEPLOYMENT, HPA, KNATIVE_SERVICE, NAMESPACE, SECRET, SERVICE, Obj, ObjectRef
from knative_stack.kube.quantity import holds_quantity, is_quantity, value_of

# (the enclosing field, the field) -> its default, or a function of the enclosing mapping that gives it.
Table = Mapping[tuple[str, str], Any]

_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


def _pull_policy(container: Obj) -> str:
    name, _, digest = str(container.get("image", "")).partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _each(parents: tuple[str, ...], **fields: Any) -> Table:
    return {(parent, field): default for parent in parents for field, default in fields.items()}


_ANY_KIND: Table = {
    **_each(
        ("containers", "initContainers"),
        imagePullPolicy=_pull_policy,
        terminationMessagePath="/dev/termination-log",
        terminationMessagePolicy="File",
        stdin=False,
        tty=False,
        workingDir="",
    ),
    **_each(_PROBES, failureThreshold=3, initialDelaySeconds=0, periodSeconds=10, successThreshold=1, timeoutSeconds=1),
    **_each(
        ("spec",),
        dnsPolicy="ClusterFirst",
        hostIPC=False,
        hostNetwork=False,
        hostPID=False,
        priorityClassName="",
        restartPolicy="Always",
        schedulerName="default-scheduler",
        serviceAccount=lambda pod: pod.get("serviceAccountName"),
        terminationGracePeriodSeconds=30,
    ),
    **_each(("httpGet",), path="/", scheme="HTTP"),
    **_each(("grpc",), service=""),
    **_each(("env",), value=""),
    **_each(("fieldRef",), apiVersion="v1"),
    **_each(("resourceFieldRef",), divisor="0"),
    **_each(("ports",), protocol="TCP"),
    **_each(("volumeMounts",), readOnly=False),
    **_each(("configMap", "secret", "projected", "downwardAPI"), defaultMode=0o644),
    **_each(("serviceAccountToken",), expirationSeconds=3600),
    **_each(("hostPath",), type=""),
    **_each(("tolerations",), key="", value="", effect=""),
    **_each(("subjects",), apiGroup=lambda s: "" if s.get("kind") == "ServiceAccount" else "rbac.authorization.k8s.io"),
    **_each(("roleRef",), apiGroup="rbac.authorization.k8s.io"),
    **_each(
        ("webhooks",),
        failurePolicy="Fail",
        matchPolicy="Equivalent",
        namespaceSelector={},
        objectSelector={},
        reinvocationPolicy="Never",
        timeoutSeconds=10,
    ),
    **_each(("service",), port=443),
    **_each(("rules", "resourceRules"), scope="*"),
    **_each(("matchConstraints",), matchPolicy="Equivalent", namespaceSelector={}, objectSelector={}),
}

_BY_KIND: dict[tuple[str, str], Table] = {
    DEPLOYMENT: {
        **_each(
            ("spec",), minReadySeconds=0, paused=False, progressDeadlineSeconds=600, replicas=1, revisionHistoryLimit=10
        ),
        **_each(("strategy",), type="RollingUpdate"),
        **_each(("rollingUpdate",), maxSurge="25%", maxUnavailable="25%"),
    },
    SERVICE: {
        **_each(
            ("spec",),
            allocateLoadBalancerNodePorts=True,
            externalTrafficPolicy="Cluster",
            internalTrafficPolicy="Cluster",
            ipFamilyPolicy="SingleStack",
            publishNotReadyAddresses=False,
            sessionAffinity="None",
            type="ClusterIP",
        ),
        **_each(("ports",), targetPort=lambda port: port.get("port")),
        **_each(("clientIP",), timeoutSeconds=10800),
    },
    HPA: _each(("spec",), minReplicas=1),
    SECRET: _each(("",), type="Opaque"),
    NAMESPACE: {
        ("labels", "kubernetes.io/metadata.name"): lambda labels: labels["kubernetes.io/metadata.name"],
        ("spec", "finalizers"): ["kubernetes"],
    },
    ("scheduling.k8s.io", "PriorityClass"): _each(("",), globalDefault=False, preemptionPolicy="PreemptLowerPriority"),
    ("networking.k8s.io", "NetworkPolicy"): {
        ("spec", "policyTypes"): lambda spec: ["Ingress", "Egress"] if spec.get("egress") else ["Ingress"]
    },
    CRD: {
        **_each(("spec",), preserveUnknownFields=False),
        **_each(("conversion",), strategy="None"),
        **_each(("names",), listKind=lambda n: f"{n.get('kind')}List", singular=lambda n: str(n.get("kind")).lower()),
    },
    KNATIVE_SERVICE: {
        **_each(("spec",), containerConcurrency=0, enableServiceLinks=False, timeoutSeconds=300),
        **_each(("spec",), traffic=[{"percent": 100}]),
        **_each(("traffic",), percent=0, latestRevision=lambda target: "revisionName" not in target),
        **_each(("tcpSocket", "httpGet"), port=0),
        **_each(("volumeMounts",), readOnly=True),
    },
}


def knative_defaults(config_defaults: Mapping[str, str]) -> Table:
    """The resources that Knative's webhook gives a container, by the keys of `config-defaults`."""
    return {
        (f"{bound}s", resource): value_of(text)
        for bound in ("request", "limit")
        for resource in ("cpu", "memory", "ephemeral-storage")
        if is_quantity(text := config_defaults.get(f"revision-{resource}-{bound}", ""))
    }


def essence(obj: Obj, knative: Table | None = None) -> Obj:
    """The object without defaults and empty values, and with its quantities as numbers. For comparing only."""
    ref = ObjectRef.of(obj)
    kind = ref.type
    table = {**_ANY_KIND, **_BY_KIND.get(kind, {}), **(knative if knative and kind == KNATIVE_SERVICE else {})}

    def reduce(value: Any, parent: str) -> Any:
        if isinstance(value, list):
            # A CRD's schemas are most of a release's bytes, and the server adds nothing to them.
            return value if kind == CRD and parent == "versions" else [reduce(item, parent) for item in value]
        if not isinstance(value, dict):
            return value
        kept = {}
        for field, raw in value.items():
            item = value_of(str(raw)) if holds_quantity(parent, field) and is_quantity(raw) else reduce(raw, field)
            default: Callable[[Obj], Any] | Any = table.get((parent, field))
            if item != (default(value) if callable(default) else default) and not _is_nothing(field, item):
                kept[field] = item
        return kept

    reduced: Obj = obj | {"metadata": reduce(obj["metadata"], "metadata")} if ref.is_custom else reduce(obj, "")
    return reduced


def _is_nothing(field: str, value: Any) -> bool:
    return value is None or value == [] or (value == {} and not _counts_when_empty(field))


def _counts_when_empty(field: str) -> bool:
    """An empty label selector selects everything, which is not what a missing one does."""
    return field == "emptyDir" or (field.endswith("Selector") and field != "nodeSelector")
