"""Defaults that follow from another field.

Once it is stored, such a value stays when the other field changes. So `up` has the cluster work it out anew.
"""

from typing import Any

from knative_stack.kinds.references import POD_SPECS
from knative_stack.kube.objects import DEPLOYMENT, KNATIVE_SERVICE, SERVICE, Obj, ObjectRef
from knative_stack.kube.paths import POD_SPEC, Path, by_item, get

# By path, the value that a new object gets if it declares none there. None stands for no value.
Defaults = dict[Path, Any]

_STRATEGIES: dict[tuple[str, str], tuple[str, Obj]] = {
    DEPLOYMENT: ("strategy", {"maxSurge": "25%", "maxUnavailable": "25%"}),
    ("apps", "DaemonSet"): ("updateStrategy", {"maxSurge": 0, "maxUnavailable": 1}),
    ("apps", "StatefulSet"): ("updateStrategy", {"partition": 0}),
}
_SESSION_SECONDS = 10800


def derived_defaults(obj: Obj) -> Defaults:
    """The object's derived fields, each with the value that follows from the rest of it."""
    kind, spec = ObjectRef.of(obj).type, obj.get("spec") or {}
    if kind == KNATIVE_SERVICE:
        return _of_knative_containers(get(obj, POD_SPEC) or {})
    defaults: Defaults = {}
    # A Pod's own spec cannot change, and admission has a say in it.
    if kind in POD_SPECS and kind != ("", "Pod"):
        defaults |= _below(POD_SPECS[kind], _of_pod(get(obj, POD_SPECS[kind]) or {}))
    if kind in _STRATEGIES:
        defaults |= _of_strategy(kind, spec)
    if kind == SERVICE:
        defaults |= _below(("spec",), _of_service(spec))
    if kind == ("networking.k8s.io", "NetworkPolicy"):
        defaults["spec", "policyTypes"] = ["Ingress", "Egress"] if spec.get("egress") else ["Ingress"]
    return defaults


def pull_policy(container: Obj) -> str:
    """The `imagePullPolicy` of a container that declares none."""
    name, _, digest = str(container.get("image", "")).partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _below(outer: Path, defaults: Defaults) -> Defaults:
    return {(*outer, *path): value for path, value in defaults.items()}


def _of_pod(pod: Obj) -> Defaults:
    # The second is an older name of the first, and each puts the other back.
    name, alias = pod.get("serviceAccountName") or None, pod.get("serviceAccount") or None
    defaults: Defaults = {("serviceAccountName",): None if name else alias, ("serviceAccount",): name}
    for field in ("containers", "initContainers"):
        for item, container in (by_item(field, pod.get(field)) or {}).items():
            defaults[field, item, "imagePullPolicy"] = pull_policy(container)
    return defaults


def _of_strategy(kind: tuple[str, str], spec: Obj) -> Defaults:
    field, rolling = _STRATEGIES[kind]
    strategy = spec.get(field) or {}
    rolls = strategy.get("type") in (None, "", "RollingUpdate")
    if kind == ("apps", "StatefulSet") and strategy.get("type") and "rollingUpdate" not in strategy:
        rolls = False  # It alone gets no such mapping once it names its type.
    return {("spec", field, "rollingUpdate", name): value if rolls else None for name, value in rolling.items()}


def _of_service(spec: Obj) -> Defaults:
    kind = spec.get("type") or "ClusterIP"
    is_external = kind in ("NodePort", "LoadBalancer") or (kind == "ClusterIP" and spec.get("externalIPs"))
    is_sticky = spec.get("sessionAffinity") == "ClientIP"
    return {
        ("allocateLoadBalancerNodePorts",): True if kind == "LoadBalancer" else None,
        ("externalTrafficPolicy",): "Cluster" if is_external else None,
        ("internalTrafficPolicy",): None if kind == "ExternalName" else "Cluster",
        ("sessionAffinityConfig", "clientIP", "timeoutSeconds"): _SESSION_SECONDS if is_sticky else None,
    }


def _of_knative_containers(pod: Obj) -> Defaults:
    writable = {v.get("name") for v in pod.get("volumes") or [] if "emptyDir" in v or "persistentVolumeClaim" in v}
    containers = by_item("containers", pod.get("containers")) or {}
    defaults: Defaults = {}
    for item, container in containers.items():
        own = _below(("readinessProbe",), _of_readiness_probe(container, is_alone=len(containers) == 1))
        for mount_item, mount in (by_item("volumeMounts", container.get("volumeMounts")) or {}).items():
            own["volumeMounts", mount_item, "readOnly"] = None if mount.get("name") in writable else True
        defaults |= _below((*POD_SPEC, "containers", item), own)
    return defaults


def _of_readiness_probe(container: Obj, *, is_alone: bool) -> Defaults:
    serves, probe = is_alone or bool(container.get("ports")), container.get("readinessProbe")
    has_period = bool(get(probe, ("periodSeconds",)))
    has_handler = any(get(probe, (handler,)) is not None for handler in ("exec", "grpc", "httpGet", "tcpSocket"))
    return {
        ("successThreshold",): 1 if serves or probe is not None else None,
        ("failureThreshold",): 3 if has_period else None,
        ("timeoutSeconds",): 1 if has_period else None,
        ("tcpSocket",): {"port": 0} if serves and not has_handler else None,
    }
