"""The feature flags that guard the fields of a Knative Service."""

from collections.abc import Iterator

from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import Obj, Objects
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, get

FEATURES = "config-features"
SECURE_DEFAULTS = "secure-pod-defaults"

_ADD_CAPABILITIES = "kubernetes.containerspec-addcapabilities"
_SECURITY_CONTEXT = "kubernetes.podspec-securitycontext"
POD_INFO = "queueproxy.mount-podinfo"
POD_INFO_ANNOTATION = "features.knative.dev/queueproxy-podinfo"

# The flag for each of these pod fields is `kubernetes.podspec-` followed by the field's name in lower case. The first
# group needs its flag even when the value is empty or false. The second group needs it only otherwise.
_FIELDS_IF_PRESENT = ("affinity", "dnsConfig", "runtimeClassName", "securityContext", "shareProcessNamespace")
_FIELDS_IF_FILLED = (
    "dnsPolicy",
    "hostAliases",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "nodeSelector",
    "priorityClassName",
    "schedulerName",
    "tolerations",
    "topologySpreadConstraints",
)
_FIELD_FLAGS = {field: f"kubernetes.podspec-{field.lower()}" for field in (*_FIELDS_IF_PRESENT, *_FIELDS_IF_FILLED)}
_FIELD_REF = "kubernetes.podspec-fieldref"
_VOLUME_FLAGS = {
    "csi": "kubernetes.podspec-volumes-csi",
    "emptyDir": "kubernetes.podspec-volumes-emptydir",
    "ephemeral": "kubernetes.podspec-volumes-ephemeral",
    "hostPath": "kubernetes.podspec-volumes-hostpath",
    "image": "kubernetes.podspec-volumes-image",
    "persistentVolumeClaim": "kubernetes.podspec-persistent-volume-claim",
}
# The flags for which the value `allowed` is enough. Every other flag must be `enabled`.
_ALLOWED_IS_ENOUGH = {*_FIELD_FLAGS.values(), _FIELD_REF, POD_INFO}


def flags_used(service: Obj) -> list[str]:
    """Return the flags that guard the fields of this Knative Service, whether or not they are on."""
    spec = get(service, POD_SPEC) or {}
    flags = {*_pod_flags(spec)}
    for container in _all_containers(spec):
        flags.update(_container_flags(container))
    return sorted(flags)


def is_on(flag: str, objects: Objects) -> bool:
    """Return whether the flag's value makes Knative accept the fields that it guards."""
    value = Settings.of(objects, FEATURES)[flag]
    return value in ("enabled", "allowrootbounded") or (value == "allowed" and flag in _ALLOWED_IS_ENOUGH)


def missing_flags(service: Obj, objects: Objects) -> list[str]:
    """Return the flags that must be turned on before Knative accepts the Service, given the config in `objects`."""
    missing = [flag for flag in flags_used(service) if not is_on(flag, objects)]
    if missing and is_on(SECURE_DEFAULTS, objects):
        return [flag for flag in missing if flag not in _waived_by_secure_defaults(service)]
    return missing


def _all_containers(spec: Obj) -> list[Obj]:
    return [*(spec.get("containers") or []), *(spec.get("initContainers") or [])]


def _pod_flags(spec: Obj) -> Iterator[str]:
    for field, flag in _FIELD_FLAGS.items():
        if spec.get(field) or (field in _FIELDS_IF_PRESENT and spec.get(field) is not None):
            yield flag
    if spec.get("initContainers"):
        yield "kubernetes.podspec-init-containers"
    containers = spec.get("containers") or []
    if len(containers) > 1:
        yield "multi-container"
        # The container with the port is the main one, and may always have probes.
        sidecars = [container for container in containers if not container.get("ports")]
        if any(sidecar.get("livenessProbe") or sidecar.get("readinessProbe") for sidecar in sidecars):
            yield "multi-container-probing"
    for volume in spec.get("volumes") or []:
        yield from (flag for source, flag in _VOLUME_FLAGS.items() if source in volume)
        if "persistentVolumeClaim" in volume and not get(volume, ("persistentVolumeClaim", "readOnly")):
            yield "kubernetes.podspec-persistent-volume-write"


def _container_flags(container: Obj) -> Iterator[str]:
    for variable in container.get("env") or []:
        if get(variable, ("valueFrom", "fieldRef")) or get(variable, ("valueFrom", "resourceFieldRef")):
            yield _FIELD_REF
    if _added_capabilities(container):
        yield _ADD_CAPABILITIES
    if any(get(mount, ("mountPropagation",)) for mount in container.get("volumeMounts") or []):
        yield "kubernetes.podspec-volumes-mount-propagation"


def _added_capabilities(container: Obj) -> list[str]:
    return get(container, ("securityContext", "capabilities", "add")) or []


def _waived_by_secure_defaults(service: Obj) -> list[str]:
    """Return the flags that this Service does not need while secure-pod-defaults is on."""
    spec, waived = get(service, POD_SPEC), []
    if all(_added_capabilities(container) in ([], ["NET_BIND_SERVICE"]) for container in _all_containers(spec)):
        waived.append(_ADD_CAPABILITIES)
    # Knative also waives this flag for a plain seccompProfile. That is ignored here, so that existing stacks with such
    # a Service keep the flag.
    if not spec.get("securityContext"):
        waived.append(_SECURITY_CONTEXT)
    return waived


def asks_for_pod_info(service: Obj) -> bool:
    return str(get(service, (*POD_METADATA, "annotations", POD_INFO_ANNOTATION))).lower() == "enabled"
