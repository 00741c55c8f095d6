"""The rules that differ by kind, for Kubernetes' built-in kinds and for a few common custom resources."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from knative_stack.kube import status
from knative_stack.kube.defaults import DefaultsTable, each_of
from knative_stack.kube.derived import (
    Defaults,
    derived_in_core_service,
    derived_in_job,
    derived_in_pod,
    derived_in_workload,
    pod_replacement_policy,
    policy_types,
)
from knative_stack.kube.objects import (
    CONFIG_MAP,
    CRD,
    CRON_JOB,
    DAEMON_SET,
    DEPLOYMENT,
    HPA,
    JOB,
    NAMESPACE,
    PDB,
    POD,
    PRIORITY_CLASS,
    PVC,
    REPLICA_SET,
    RUNTIME_CLASS,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    STATEFUL_SET,
    VOLUME,
    WEBHOOK_KINDS,
    Listing,
    Obj,
)
from knative_stack.kube.paths import POD_SPEC, Path
from knative_stack.kube.quantity import is_quantity, value_of
from knative_stack.kube.runtime import cpu_metrics
from knative_stack.kube.shapes import (
    ANY_KEY,
    COUNT_OR_PERCENT,
    INTEGER,
    POD_SHAPE,
    SELECTOR,
    STRING,
    TOLERATION,
    WORKLOAD,
    Required,
    Shape,
)
from knative_stack.kube.storage import STORAGE_CLASS

_RBAC = "rbac.authorization.k8s.io"
_CRON_POD: Path = ("spec", "jobTemplate", *POD_SPEC)
_VOLUME_SOURCES = (
    "awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume flocker gcePersistentDisk glusterfs "
    "hostPath iscsi local nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume"
)
_HPA_SPEC = {
    "scaleTargetRef": Required({"kind": STRING, "name": Required(STRING)}),
    "minReplicas": INTEGER,
    "maxReplicas": Required(INTEGER),
    "metrics": [{"resource": {"name": STRING, "target": {"averageUtilization": INTEGER}}}],
}
_CRD_SPEC = {
    "group": Required(STRING),
    "scope": Required(STRING),
    "names": Required({"kind": Required(STRING)}),
    "versions": Required([{"name": Required(STRING), "schema": {"openAPIV3Schema": {}}}]),
}
_SERVICE_SPEC = {
    "type": STRING,
    "selector": {ANY_KEY: STRING},
    "ports": [{"port": Required(INTEGER), "nodePort": INTEGER}],
}
_WEBHOOK = {"name": Required(STRING), "clientConfig": Required({})}
_STRATEGY = {"type": STRING, "rollingUpdate": {"maxSurge": COUNT_OR_PERCENT, "maxUnavailable": COUNT_OR_PERCENT}}
_SCALED = each_of("spec", minReadySeconds=0, replicas=1)
_JOB_DEFAULTS = each_of(
    "spec",
    backoffLimit=6,
    completionMode="NonIndexed",
    completions=1,
    manualSelector=False,
    parallelism=1,
    podReplacementPolicy=pod_replacement_policy,
    suspend=False,
)
_SCALE_DOWN = [{"type": "Percent", "value": 100, "periodSeconds": 15}]
_SCALE_UP = [{"type": "Pods", "value": 4, "periodSeconds": 15}, *_SCALE_DOWN]


@dataclass(frozen=True)
class Kind:
    """The rules of one kind. A kind that is not in any table gets the default values below."""

    # The path of its pod spec, if it has one.
    pod: Path | None = None
    # Whether a change of its pod template replaces its pods.
    rolls: bool = False
    # Its top-level fields besides apiVersion, kind and metadata, separated by spaces. It is empty if they are unknown.
    fields: str = ""
    # The types of the fields that our code reads.
    shape: dict[str, Shape] = field(default_factory=dict)
    # The values that the API server fills in, which a report omits.
    defaults: DefaultsTable = field(default_factory=dict)
    # Whether the defaults of `OF_ANY_KIND`, such as those of a pod spec, apply to it too.
    has_common_defaults: bool = True
    # Returns the defaults that are derived from the object's other fields.
    derived: Callable[[Obj], Defaults] = lambda _: {}
    # The immutable fields. Changing one replaces the object.
    fixed: Sequence[Path] = ()
    # Whether deleting an object can lose data that its manifest does not restore.
    holds_data: bool = False
    # Returns why a live object is not ready. If it is None, `status.general_readiness` is used.
    readiness: Callable[[Obj], status.NotReady | None] | None = None
    # The names of the lists that controllers may extend. An addition to any other declared list is a hand edit.
    extended_by_controllers: tuple[str, ...] = ()
    # Whether a workload may need such an object in order to start, so that it must be written before the workloads.
    is_foundation: bool = False
    # Whether its controller modifies the workloads that it references, as a SinkBinding's does.
    rewrites_apps: bool = False
    # The field with the name of the Secret that its controller creates. If it is unset, the object's own name is used.
    makes_secret: Path | None = None
    # Returns the objects that its controller creates, whose names must therefore be free.
    makes: Callable[[Obj], Listing] = lambda _: {}
    # The names of the objects of this kind that Kubernetes creates by itself.
    built_in_names: tuple[str, ...] = ()


def _requests_of_limits(resources: Obj) -> Obj:
    return _as_numbers(resources.get("limits"))


def _default_limits(limit: Obj) -> Obj:
    """Return the default limits of a LimitRange entry that declares only a minimum and a maximum."""
    return _as_numbers(limit.get("max"))


def _default_requests(limit: Obj) -> Obj:
    return _as_numbers(limit.get("min")) | _default_limits(limit) | _as_numbers(limit.get("default"))


def _as_numbers(quantities: Any) -> Obj:
    return {name: value_of(str(text)) for name, text in (quantities or {}).items() if is_quantity(text)}


def _workload(strategy: str, rolling: Obj, defaults: DefaultsTable, spec: Shape = WORKLOAD, **rules: Any) -> Kind:
    """Return the rules of a kind that replaces its pods when its template changes.

    `strategy` is the name of the field with its update strategy, and `rolling` has the defaults of `rollingUpdate`.
    """
    return Kind(
        pod=POD_SPEC,
        rolls=True,
        shape={"spec": Required(spec)},
        defaults={**defaults, (strategy, "type"): "RollingUpdate", **each_of("rollingUpdate", **rolling)},
        derived=lambda obj: derived_in_workload(obj, strategy, rolling),
        **rules,
    )


def _spec(names: str) -> list[Path]:
    return [("spec", name) for name in names.split()]


def _top(names: str) -> list[Path]:
    return [(name,) for name in names.split()]


KUBERNETES_KINDS: dict[tuple[str, str], Kind] = {
    DEPLOYMENT: _workload(
        "strategy",
        {"maxSurge": "25%", "maxUnavailable": "25%"},
        _SCALED | each_of("spec", paused=False, progressDeadlineSeconds=600, revisionHistoryLimit=10),
        WORKLOAD | {"strategy": _STRATEGY},
        fixed=_spec("selector"),
        readiness=status.deployment_readiness,
    ),
    STATEFUL_SET: _workload(
        "updateStrategy",
        {"partition": 0},
        _SCALED
        | each_of("spec", podManagementPolicy="OrderedReady", revisionHistoryLimit=10)
        | each_of("persistentVolumeClaimRetentionPolicy", whenDeleted="Retain", whenScaled="Retain")
        | each_of("volumeClaimTemplates", apiVersion="v1", kind="PersistentVolumeClaim", status={"phase": "Pending"}),
        fixed=_spec("podManagementPolicy revisionHistoryLimit selector serviceName volumeClaimTemplates"),
        readiness=status.stateful_set_readiness,
    ),
    DAEMON_SET: _workload(
        "updateStrategy",
        {"maxSurge": 0, "maxUnavailable": 1},
        each_of("spec", minReadySeconds=0, revisionHistoryLimit=10),
        fixed=_spec("selector"),
        readiness=status.daemon_set_readiness,
    ),
    REPLICA_SET: Kind(
        pod=POD_SPEC,
        shape={"spec": Required(WORKLOAD)},
        defaults=_SCALED,
        derived=derived_in_pod,
        fixed=_spec("selector"),
        readiness=status.replica_set_readiness,
    ),
    JOB: Kind(
        pod=POD_SPEC,
        shape={"spec": Required(WORKLOAD)},
        defaults=_JOB_DEFAULTS,
        derived=derived_in_job,
        fixed=_spec(
            "backoffLimitPerIndex completionMode completions managedBy manualSelector parallelism podFailurePolicy "
            "podReplacementPolicy selector successPolicy template"
        ),
        readiness=status.job_readiness,
    ),
    CRON_JOB: Kind(
        pod=_CRON_POD,
        shape={"spec": {"jobTemplate": {"spec": WORKLOAD}}},
        defaults=each_of("spec", concurrencyPolicy="Allow", failedJobsHistoryLimit=1, successfulJobsHistoryLimit=3)
        | each_of("spec", suspend=False),
        derived=lambda obj: derived_in_pod(obj, _CRON_POD),
    ),
    POD: Kind(
        pod=("spec",),
        shape={"spec": POD_SHAPE},
        defaults=each_of("spec", enableServiceLinks=True, preemptionPolicy="PreemptLowerPriority", priority=0)
        | each_of("spec", serviceAccountName="default")
        | each_of("resources", requests=_requests_of_limits),
        readiness=status.pod_readiness,
    ),
    HPA: Kind(
        shape={"spec": Required(_HPA_SPEC)},
        defaults=each_of("spec", minReplicas=1, metrics=cpu_metrics(80))
        | each_of("scaleUp", policies=_SCALE_UP, selectPolicy="Max", stabilizationWindowSeconds=0)
        | each_of("scaleDown", policies=_SCALE_DOWN, selectPolicy="Max"),
    ),
    PDB: Kind(
        shape={"spec": {"selector": SELECTOR, "minAvailable": COUNT_OR_PERCENT, "maxUnavailable": COUNT_OR_PERCENT}}
    ),
    PVC: Kind(
        fixed=_spec("accessModes dataSource dataSourceRef selector storageClassName volumeMode volumeName"),
        holds_data=True,
        readiness=status.general_readiness,
    ),
    CONFIG_MAP: Kind(
        fields="binaryData data immutable",
        shape={"data": {ANY_KEY: STRING}},
        is_foundation=True,
        built_in_names=("kube-root-ca.crt",),
    ),
    CRD: Kind(
        shape={"spec": Required(_CRD_SPEC)},
        defaults={
            **each_of("spec", preserveUnknownFields=False),
            **each_of("conversion", strategy="None"),
            **each_of(
                "names", listKind=lambda n: f"{n.get('kind')}List", singular=lambda n: str(n.get("kind")).lower()
            ),
        },
        readiness=status.crd_readiness,
    ),
    NAMESPACE: Kind(
        defaults={
            ("labels", "kubernetes.io/metadata.name"): lambda labels: labels["kubernetes.io/metadata.name"],
            ("spec", "finalizers"): ["kubernetes"],
        }
    ),
    PRIORITY_CLASS: Kind(
        fields="description globalDefault preemptionPolicy value",
        defaults=each_of("", globalDefault=False, preemptionPolicy="PreemptLowerPriority"),
        fixed=_top("preemptionPolicy value"),
        is_foundation=True,
        built_in_names=("system-cluster-critical", "system-node-critical"),
    ),
    RUNTIME_CLASS: Kind(
        fields="handler overhead scheduling",
        shape={"scheduling": {"nodeSelector": {ANY_KEY: STRING}, "tolerations": [TOLERATION]}},
        fixed=_top("handler"),
        is_foundation=True,
    ),
    SECRET: Kind(
        fields="data immutable type",
        defaults=each_of("", type="Opaque"),
        fixed=_top("type"),
        holds_data=True,
        is_foundation=True,
    ),
    SERVICE: Kind(
        shape={"spec": _SERVICE_SPEC},
        defaults={
            **each_of(
                "spec",
                allocateLoadBalancerNodePorts=True,
                externalTrafficPolicy="Cluster",
                internalTrafficPolicy="Cluster",
                ipFamilyPolicy="SingleStack",
                publishNotReadyAddresses=False,
                sessionAffinity="None",
                type="ClusterIP",
            ),
            **each_of("ports", targetPort=lambda port: port.get("port")),
            **each_of("clientIP", timeoutSeconds=10800),
        },
        derived=derived_in_core_service,
        fixed=_spec("clusterIP"),
        is_foundation=True,
    ),
    SERVICE_ACCOUNT: Kind(
        fields="automountServiceAccountToken imagePullSecrets secrets",
        extended_by_controllers=("imagePullSecrets", "secrets"),
        is_foundation=True,
        built_in_names=("default",),
    ),
    VOLUME: Kind(
        defaults=each_of("spec", persistentVolumeReclaimPolicy="Retain"),
        fixed=_spec(f"{_VOLUME_SOURCES} volumeMode"),
        holds_data=True,
    ),
    ("", "Endpoints"): Kind(fields="subsets"),
    ("", "LimitRange"): Kind(defaults=each_of("limits", default=_default_limits, defaultRequest=_default_requests)),
    ("", "ReplicationController"): Kind(readiness=status.replica_set_readiness),
    ("", "ResourceQuota"): Kind(fixed=_spec("scopes")),
    ("admissionregistration.k8s.io", "ValidatingAdmissionPolicy"): Kind(defaults=each_of("spec", failurePolicy="Fail")),
    ("apiregistration.k8s.io", "APIService"): Kind(readiness=status.api_service_readiness),
    ("bitnami.com", "SealedSecret"): Kind(makes_secret=("spec", "template", "metadata", "name")),
    ("cert-manager.io", "Certificate"): Kind(
        readiness=status.certificate_readiness, makes_secret=("spec", "secretName")
    ),
    ("discovery.k8s.io", "EndpointSlice"): Kind(fields="addressType endpoints ports"),
    ("external-secrets.io", "ExternalSecret"): Kind(makes_secret=("spec", "target", "name")),
    ("networking.k8s.io", "IngressClass"): Kind(fixed=_spec("controller")),
    ("networking.k8s.io", "NetworkPolicy"): Kind(
        defaults={("spec", "policyTypes"): policy_types},
        derived=lambda policy: {("spec", "policyTypes"): policy_types(policy.get("spec") or {})},
    ),
    STORAGE_CLASS: Kind(
        fields="allowVolumeExpansion allowedTopologies mountOptions parameters provisioner reclaimPolicy "
        "volumeBindingMode",
        defaults=each_of("", reclaimPolicy="Delete", volumeBindingMode="Immediate"),
        fixed=_top("parameters provisioner reclaimPolicy volumeBindingMode"),
    ),
    (_RBAC, "ClusterRole"): Kind(fields="aggregationRule rules", is_foundation=True),
    (_RBAC, "ClusterRoleBinding"): Kind(fields="roleRef subjects", fixed=_top("roleRef"), is_foundation=True),
    (_RBAC, "Role"): Kind(fields="rules", is_foundation=True),
    (_RBAC, "RoleBinding"): Kind(fields="roleRef subjects", fixed=_top("roleRef"), is_foundation=True),
    **dict.fromkeys(
        WEBHOOK_KINDS,
        Kind(
            fields="webhooks",
            shape={"webhooks": [_WEBHOOK]},
            extended_by_controllers=("namespaceSelector", "objectSelector", "rules"),
        ),
    ),
}
