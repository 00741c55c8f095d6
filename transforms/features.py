"""Knative's feature flags. Its webhook refuses a field whose flag is off, and does not say which flag that is."""

from collections.abc import Iterator

from knative_stack.errors import Problem
from knative_stack.kube.knative import config_map, example_settings, settings
from knative_stack.kube.objects import KNATIVE_SERVICE, Obj
from knative_stack.kube.paths import POD_SPEC, get
from knative_stack.transforms.transform import Declared, Objects, declare

FEATURES = "config-features"

_POD_FIELDS = (
    "affinity dnsConfig dnsPolicy hostAliases hostIPC hostNetwork hostPID nodeSelector priorityClassName "
    "runtimeClassName schedulerName securityContext shareProcessNamespace tolerations topologySpreadConstraints"
)
_VOLUMES = {
    "csi": "volumes-csi",
    "emptyDir": "volumes-emptydir",
    "hostPath": "volumes-hostpath",
    "image": "volumes-image",
    "persistentVolumeClaim": "persistent-volume-claim",
}


def flags_used(service: Obj) -> list[str]:
    spec = get(service, POD_SPEC) or {}
    several = ["multi-container"] * (len(spec.get("containers") or []) > 1)
    return sorted({*several, *(f"kubernetes.podspec-{name}" for name in _gated(spec))})


def is_on(flag: str, objects: Objects) -> bool:
    """A value that Knative cannot read leaves the release's default."""
    given = settings(objects, FEATURES).get(flag, "").lower()
    if given not in ("enabled", "allowed", "disabled"):
        given = example_settings(objects.get(config_map(FEATURES))).get(flag, "disabled")
    return given != "disabled"


def turn_on_flags(objects: Objects) -> Declared:
    declared, known = settings(objects, FEATURES), example_settings(objects.get(config_map(FEATURES)))
    users: dict[str, list[str]] = {}
    for ref in (ref for ref in objects if ref.type == KNATIVE_SERVICE):
        for flag in flags_used(objects[ref]):
            users.setdefault(flag, []).append(ref.key)
    for flag, services in users.items():
        if flag not in known:
            yield Problem(("services", services[0]), f"needs the flag {flag}, which this release lacks. Upgrade first.")
        elif is_on(flag, objects):
            continue
        elif flag in declared:
            message = f"is {declared[flag]}, and is needed by the Service {', '.join(services)}. Remove this line."
            yield Problem(("configMaps", FEATURES, flag), message)
        else:
            yield declare(("services", services[0]), config_map(FEATURES), {("data", flag): "enabled"})


def _gated(spec: Obj) -> Iterator[str]:
    yield from (field.lower() for field in _POD_FIELDS.split() if spec.get(field))
    if spec.get("initContainers"):
        yield "init-containers"
    for volume in spec.get("volumes") or []:
        yield from (name for source, name in _VOLUMES.items() if source in volume)
        if "persistentVolumeClaim" in volume and not get(volume, ("persistentVolumeClaim", "readOnly")):
            yield "persistent-volume-write"
    for container in [*(spec.get("containers") or []), *(spec.get("initContainers") or [])]:
        for variable in container.get("env") or []:
            if get(variable, ("valueFrom", "fieldRef")) or get(variable, ("valueFrom", "resourceFieldRef")):
                yield "fieldref"
