"""What the API server and Knative's webhook fill in or leave out, so that a report can fold it away.

Ownership cannot tell these from hand edits: kubectl owns the defaults of whatever it created. Nothing here decides what
is written, permitted or confirmed. A missing row makes a report longer, and a wrong one makes the referee stop a write.
"""

from collections.abc import Mapping
from typing import Any

from knative_stack.kube.derived import pull_policy
from knative_stack.kube.objects import CRD, DEPLOYMENT, HPA, KNATIVE_SERVICE, NAMESPACE, SECRET, SERVICE, Obj, ObjectRef
from knative_stack.kube.quantity import holds_quantity, is_quantity, value_of

# (the enclosing field, the field) -> its default, or a function of the enclosing mapping that gives it.
Table = Mapping[tuple[str, str], Any]

_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
# Mappings in which the server fills in each missing resource, also where others are given.
_FILLED_IN_BY_KEY = {("limits", "default"), ("limits", "defaultRequest"), ("resources", "requests")}


def _as_numbers(quantities: Any) -> Obj:
    return {name: value_of(str(text)) for name, text in (quantities or {}).items() if is_quantity(text)}


def _requests_of_limits(resources: Obj) -> Obj:
    return _as_numbers(resources.get("limits"))


def _default_limits(limit: Obj) -> Obj:
    """Those of a LimitRange's entry that gives only bounds."""
    return _as_numbers(limit.get("max"))


def _default_requests(limit: Obj) -> Obj:
    return _as_numbers(limit.get("min")) | _default_limits(limit) | _as_numbers(limit.get("default"))


def _each(parents: tuple[str, ...], **fields: Any) -> Table:
    return {(parent, field): default for parent in parents for field, default in fields.items()}


_ANY_KIND: Table = {
    **_each(
        ("containers", "initContainers"),
        imagePullPolicy=pull_policy,
        terminationMessagePath="/dev/termination-log",
        terminationMessagePolicy="File",
        stdin=False,
        stdinOnce=False,
        tty=False,
    ),
    **_each(_PROBES, failureThreshold=3, initialDelaySeconds=0, periodSeconds=10, successThreshold=1, timeoutSeconds=1),
    **_each(
        ("spec",),
        dnsPolicy="ClusterFirst",
        hostIPC=False,
        hostNetwork=False,
        hostPID=False,
        restartPolicy="Always",
        schedulerName="default-scheduler",
        serviceAccount=lambda pod: pod.get("serviceAccountName"),
        terminationGracePeriodSeconds=30,
        volumeMode="Filesystem",
    ),
    **_each(("httpGet",), path="/", scheme="HTTP"),
    **_each(("fieldRef",), apiVersion="v1"),
    **_each(("resourceFieldRef",), divisor="0"),
    **_each(("ports",), protocol="TCP", hostPort=0, nodePort=0),
    **_each(("volumeMounts", "nfs", "persistentVolumeClaim"), readOnly=False),
    **_each(("configMap", "secret", "projected", "downwardAPI"), defaultMode=0o644),
    **_each(("serviceAccountToken",), expirationSeconds=3600),
    **_each(
        ("subjects",), apiGroup=lambda s: None if s.get("kind") == "ServiceAccount" else "rbac.authorization.k8s.io"
    ),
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
    **_each(("matchConstraints", "matchResources"), matchPolicy="Equivalent", namespaceSelector={}, objectSelector={}),
}

_JOB: Table = _each(
    ("spec",),
    backoffLimit=6,
    completionMode="NonIndexed",
    completions=1,
    manualSelector=False,
    parallelism=1,
    podReplacementPolicy=lambda spec: "Failed" if spec.get("podFailurePolicy") else "TerminatingOrFailed",
    suspend=False,
)
_CPU_AT_80_PERCENT = [
    {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}}}
]
_SCALE_DOWN = [{"type": "Percent", "value": 100, "periodSeconds": 15}]
_SCALE_UP = [{"type": "Pods", "value": 4, "periodSeconds": 15}, *_SCALE_DOWN]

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
    ("apps", "DaemonSet"): {
        **_each(("spec",), minReadySeconds=0, revisionHistoryLimit=10),
        **_each(("updateStrategy",), type="RollingUpdate"),
        **_each(("rollingUpdate",), maxSurge=0, maxUnavailable=1),
    },
    ("apps", "ReplicaSet"): _each(("spec",), minReadySeconds=0, replicas=1),
    ("apps", "StatefulSet"): {
        **_each(("spec",), minReadySeconds=0, podManagementPolicy="OrderedReady", replicas=1, revisionHistoryLimit=10),
        **_each(("updateStrategy",), type="RollingUpdate"),
        **_each(("rollingUpdate",), partition=0),
        **_each(("persistentVolumeClaimRetentionPolicy",), whenDeleted="Retain", whenScaled="Retain"),
        **_each(("volumeClaimTemplates",), apiVersion="v1", kind="PersistentVolumeClaim", status={"phase": "Pending"}),
    },
    ("batch", "Job"): _JOB,
    ("batch", "CronJob"): {
        **_each(("spec",), concurrencyPolicy="Allow", failedJobsHistoryLimit=1, successfulJobsHistoryLimit=3),
        **_each(("spec",), suspend=False),
    },
    ("", "Pod"): {
        **_each(("spec",), enableServiceLinks=True, preemptionPolicy="PreemptLowerPriority", priority=0),
        **_each(("spec",), serviceAccountName="default"),
        **_each(("resources",), requests=_requests_of_limits),
    },
    ("", "PersistentVolume"): _each(("spec",), persistentVolumeReclaimPolicy="Retain"),
    ("", "LimitRange"): _each(("limits",), default=_default_limits, defaultRequest=_default_requests),
    ("storage.k8s.io", "StorageClass"): _each(("",), reclaimPolicy="Delete", volumeBindingMode="Immediate"),
    ("admissionregistration.k8s.io", "ValidatingAdmissionPolicy"): _each(("spec",), failurePolicy="Fail"),
    HPA: {
        **_each(("spec",), minReplicas=1, metrics=_CPU_AT_80_PERCENT),
        **_each(("scaleUp",), policies=_SCALE_UP, selectPolicy="Max", stabilizationWindowSeconds=0),
        **_each(("scaleDown",), policies=_SCALE_DOWN, selectPolicy="Max"),
    },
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
}
# Knative fills in few of Kubernetes' defaults. derived.py and service_defaults.py have those that depend on anything.
_KNATIVE_SERVICE: Table = {
    **_each(("spec",), traffic=[{"percent": 100}]),
    **_each(("traffic",), percent=0, latestRevision=lambda target: "revisionName" not in target),
    **_each(("tcpSocket", "httpGet"), port=0),
    **_each(("ports",), protocol="TCP", containerPort=0),
    **_each(("resourceFieldRef",), divisor="0"),
    **_each(("volumeMounts", "persistentVolumeClaim"), readOnly=False),
    **_each(("readinessProbe",), successThreshold=1),
    **_each(("containers",), readinessProbe={}),
}
# In these, an empty text is a value like any other.
_TEXT_MAPS = ("annotations", "binaryData", "data", "labels", "matchLabels", "nodeSelector", "parameters", "selector")
_MAY_BE_EMPTY = ("reclaimPolicy", "storageClassName", "volumeAttributesClassName", "volumeBindingMode")
# For these, an empty mapping is the same as none. Any other says something by being there, as `emptyDir` does.
_EMPTY_OR_MISSING = (
    *_TEXT_MAPS,
    *("conversion", "hard", "limits", "metadata", "persistentVolumeClaimRetentionPolicy", "requests", "resources"),
    *("rollingUpdate", "spec", "strategy", "updateStrategy"),
)
# In a spec, these three are the other way round.
_IN_A_SPEC = {"resources": False, "securityContext": True, "selector": False}


def normalized(obj: Obj) -> Obj:
    """The object without defaults and empty values, and with its quantities as numbers. For comparing only."""
    ref = ObjectRef.of(obj)
    kind = ref.type
    table = _KNATIVE_SERVICE if kind == KNATIVE_SERVICE else {**_ANY_KIND, **_BY_KIND.get(kind, {})}

    def reduce(value: Any, parent: str) -> Any:
        if isinstance(value, list):
            # A CRD's schemas are most of a release's bytes, and the server adds nothing to them.
            return value if kind == CRD and parent == "versions" else [reduce(item, parent) for item in value]
        if not isinstance(value, dict):
            return value
        kept = {}
        for field, raw in value.items():
            item = value_of(str(raw)) if holds_quantity(parent, field) and is_quantity(raw) else reduce(raw, field)
            default = table.get((parent, field))
            if callable(default):
                default = default(value)
            if default and (parent, field) in _FILLED_IN_BY_KEY and isinstance(item, dict):
                item = {name: amount for name, amount in item.items() if amount != default.get(name)}
            if item != default and not _is_nothing(parent, field, item):
                kept[field] = item
        return kept

    if ref.is_custom:
        return dict(_with_distinct_booleans(obj | {"metadata": reduce(obj["metadata"], "metadata")}))
    return dict(reduce(obj, ""))


def _with_distinct_booleans(value: Any) -> Any:
    """To Python 0 equals False, and a custom resource may hold either in one field. A tuple equals no number."""
    if isinstance(value, dict):
        return {key: _with_distinct_booleans(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_distinct_booleans(item) for item in value]
    return (value,) if isinstance(value, bool) else value


def _is_nothing(parent: str, field: str, value: Any) -> bool:
    if value == "":
        return parent not in _TEXT_MAPS and field not in _MAY_BE_EMPTY
    if value == {}:
        return _IN_A_SPEC.get(field, field in _EMPTY_OR_MISSING) if parent == "spec" else field in _EMPTY_OR_MISSING
    return value is None or value == []
