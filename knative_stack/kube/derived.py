"""Defaults that follow from another field.

Once it is stored, such a value stays when the other field changes. So `up` has the cluster work it out anew.
"""

from typing import Any

from knative_stack.kube.objects import STATEFUL_SET, ImageName, Obj, ObjectRef
from knative_stack.kube.paths import POD_SPEC, Path, by_item, get

# By path, the value that a new object gets if it declares none there. None stands for no value.
Defaults = dict[Path, Any]

_SESSION_SECONDS = 10800


def pull_policy(container: Obj) -> str:
    """The `imagePullPolicy` of a container that declares none."""
    _, tag, digest = ImageName.of(str(container.get("image", "")))
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def below(outer: Path, defaults: Defaults) -> Defaults:
    """The same defaults, for a mapping that lies at `outer`."""
    return {(*outer, *path): value for path, value in defaults.items()}


def derived_in_pod(obj: Obj, at: Path = POD_SPEC) -> Defaults:
    """Those of a workload's pod template."""
    pod = get(obj, at) or {}
    # The second is an older name of the first, and each puts the other back.
    name, alias = pod.get("serviceAccountName") or None, pod.get("serviceAccount") or None
    defaults: Defaults = {("serviceAccountName",): None if name else alias, ("serviceAccount",): name}
    for field in ("containers", "initContainers"):
        for item, container in (by_item(field, pod.get(field)) or {}).items():
            defaults[field, item, "imagePullPolicy"] = pull_policy(container)
    return below(at, defaults)


def derived_in_workload(obj: Obj, field: str, rolling: Obj) -> Defaults:
    """Those of its pods, and of the update strategy in `field`, whose defaults for a rolling update are given."""
    strategy = get(obj, ("spec", field)) or {}
    rolls = strategy.get("type") in (None, "", "RollingUpdate")
    if ObjectRef.of(obj).type == STATEFUL_SET and strategy.get("type") and "rollingUpdate" not in strategy:
        rolls = False  # It alone gets no such mapping once it names its type.
    own: Defaults = {("spec", field, "rollingUpdate", name): each if rolls else None for name, each in rolling.items()}
    return derived_in_pod(obj) | own


def pod_replacement_policy(spec: Obj) -> str:
    """That of a Job that declares none."""
    return "TerminatingOrFailed" if spec.get("podFailurePolicy") is None else "Failed"


def derived_in_job(job: Obj) -> Defaults:
    return derived_in_pod(job) | {("spec", "podReplacementPolicy"): pod_replacement_policy(job.get("spec") or {})}


def policy_types(spec: Obj) -> list[str]:
    """Those of a NetworkPolicy that declares none."""
    return ["Ingress", "Egress"] if spec.get("egress") else ["Ingress"]


def derived_in_core_service(service: Obj) -> Defaults:
    spec = service.get("spec") or {}
    kind = spec.get("type") or "ClusterIP"
    is_external = kind in ("NodePort", "LoadBalancer") or (kind == "ClusterIP" and spec.get("externalIPs"))
    is_sticky = spec.get("sessionAffinity") == "ClientIP"
    return {
        ("spec", "allocateLoadBalancerNodePorts"): True if kind == "LoadBalancer" else None,
        ("spec", "externalTrafficPolicy"): "Cluster" if is_external else None,
        ("spec", "internalTrafficPolicy"): None if kind == "ExternalName" else "Cluster",
        ("spec", "sessionAffinityConfig", "clientIP", "timeoutSeconds"): _SESSION_SECONDS if is_sticky else None,
    }
