"""The fields that cannot change. To change one, Pulumi deletes the object and creates it again."""

from collections.abc import Iterable

from knative_stack.changes.deviations import Deviation
from knative_stack.knative.serving.service_defaults import keeps_its_revision
from knative_stack.kube.bookkeeping import is_template_redeclared
from knative_stack.kube.objects import CLAIM, CONFIG_MAP, KNATIVE_SERVICE, SECRET, SERVICE, VOLUME, Obj, ObjectRef
from knative_stack.kube.ownership import ownership
from knative_stack.kube.paths import POD_SPEC, Path, get, overlap, within

_VOLUME_SOURCES = (
    "awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume flocker gcePersistentDisk glusterfs "
    "hostPath iscsi local nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume"
)
_POD = ("", "Pod")
DATA_KINDS = (CLAIM, VOLUME, SECRET)


def _top(names: str) -> list[Path]:
    return [(name,) for name in names.split()]


def _spec(names: str) -> list[Path]:
    return [("spec", name) for name in names.split()]


# Those for which the provider replaces an object, and those that only the API server knows to be fixed.
_FIXED: dict[tuple[str, str], list[Path]] = {
    CLAIM: _spec("accessModes dataSource dataSourceRef selector storageClassName volumeMode volumeName"),
    VOLUME: _spec(f"{_VOLUME_SOURCES} volumeMode"),
    SECRET: _top("type"),
    SERVICE: _spec("clusterIP loadBalancerClass"),
    ("", "ResourceQuota"): _spec("scopes"),
    ("apps", "DaemonSet"): _spec("selector"),
    ("apps", "Deployment"): _spec("selector"),
    ("apps", "ReplicaSet"): _spec("selector"),
    ("apps", "StatefulSet"): _spec(
        "podManagementPolicy revisionHistoryLimit selector serviceName volumeClaimTemplates"
    ),
    ("batch", "Job"): _spec(
        "backoffLimitPerIndex completionMode completions managedBy manualSelector parallelism podFailurePolicy "
        "selector successPolicy template"
    ),
    ("networking.k8s.io", "IngressClass"): _spec("controller"),
    ("node.k8s.io", "RuntimeClass"): _top("handler"),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"): _top("roleRef"),
    ("rbac.authorization.k8s.io", "RoleBinding"): _top("roleRef"),
    ("scheduling.k8s.io", "PriorityClass"): _top("preemptionPolicy value"),
    ("storage.k8s.io", "StorageClass"): _top("parameters provisioner reclaimPolicy volumeBindingMode"),
}


def holds_data(live: Obj) -> bool:
    """Whether deleting the object can lose what no manifest brings back. A StatefulSet may take its claims with it."""
    deletes_claims = get(live, ("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")) == "Delete"
    return deletes_claims or ObjectRef.of(live).type in DATA_KINDS


def stays_when_undeclared(ref: ObjectRef, path: Path) -> bool:
    """Whether the field is a fixed one of a claim. To stop declaring it is no reason to lose the claim's data."""
    return ref.type == CLAIM and any(overlap(path, fixed) for fixed in _FIXED[CLAIM])


def replacing_fields(live: Obj, wanted: Obj, changes: Iterable[Deviation]) -> list[Path]:
    """The paths of those changes that need a new object."""
    fixed = _fixed_fields(live, wanted)
    return [change.path for change in changes if any(overlap(change.path, path) for path in fixed)]


def is_fixed(live: Obj, wanted: Obj, path: Path) -> bool:
    """Whether the field is, or is part of, one that cannot change."""
    return any(within(path, fixed) for fixed in _fixed_fields(live, wanted))


def pinned_fields(live: Obj, wanted: Obj, changes: Iterable[Deviation], defaulted: Iterable[Path]) -> list[Path]:
    """The fields that Pulumi is told to leave as they are, since writing them would cost more than the report says.

    The provider replaces an object when a fixed field is first declared, even at the value that it has. And writing a
    named revision's containers drops the defaults in them, which Knative denies.
    """
    if ObjectRef.of(wanted).type == KNATIVE_SERVICE:
        candidates = [path for path in defaulted if path[:-1] == POD_SPEC]
        if keeps_its_revision(live, wanted) and not is_template_redeclared(live, wanted):
            candidates += [(*POD_SPEC, field) for field in ("containers", "initContainers")]
    else:
        candidates = _fixed_fields(live, wanted)
    changing = [change.path for change in changes]
    pinned = []
    for path in candidates:
        # The provider takes ownership of a pinned field, so one that is the cluster's own is not pinned.
        is_ours = get(wanted, path) is not None or (get(live, path) is not None and ownership(live, path).removable)
        if is_ours and not any(overlap(path, other) for other in changing):
            pinned.append(path)
    return pinned


def _fixed_fields(live: Obj, wanted: Obj) -> list[Path]:
    kind = ObjectRef.of(wanted).type
    if kind == _POD:
        return [("spec", name) for name in sorted(live.get("spec", {}).keys() | wanted.get("spec", {}).keys())]
    fixed = list(_FIXED.get(kind, ()))
    if kind in (CONFIG_MAP, SECRET) and (live.get("immutable") or wanted.get("immutable")):
        fixed += _top("binaryData data" if kind == CONFIG_MAP else "data")
        if live.get("immutable"):
            fixed += _top("immutable")
    return fixed
