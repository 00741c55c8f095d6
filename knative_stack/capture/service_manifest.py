"""Export live Knative Services as a file for `manifests`.

A field is left out only if Knative's webhook fills it in again with the same value. Applying the file therefore leaves
the template unchanged, and creates no new revision.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

from knative_stack.cluster.client import Client
from knative_stack.desired.exports import as_declared
from knative_stack.errors import StackError, choose_from
from knative_stack.knative.serving.names import KNATIVE_SERVICE, SERVICE_API_VERSION, config_map
from knative_stack.knative.serving.service_defaults import derived_in_service, service_defaults
from knative_stack.knative.serving.traffic import TRAFFIC
from knative_stack.knative.serving.validation import with_names
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import Obj, ObjectRef, Objects, controller_of, to_yaml, without_empty
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, Path, get, put

_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_ALL_TO_LATEST = [{"latestRevision": True, "percent": 100}]
_NO_SPREAD_REMARK = (
    "# The empty podAntiAffinity keeps the stack from spreading the pods over nodes, which would make a new revision.\n"
    "# Remove it with your next change of the template.\n"
)


def capture_service(client: Client, namespace: str, name: str) -> str:
    """Return the Knative Service as YAML. Raise StackError if it does not exist."""
    ref = ObjectRef(*KNATIVE_SERVICE, namespace, name)
    service = client.get(SERVICE_API_VERSION, ref)
    if not service:
        others = [ObjectRef.of(other).key for other in client.each(SERVICE_API_VERSION, "Service", namespace)]
        choices = choose_from(ref.key, others, "That namespace has")
        raise StackError(f'Context "{client.context}" has no Knative Service {ref.key}.{choices}')
    return service_as_yaml(service, _settings(client))


def capture_namespace(client: Client, namespace: str) -> str:
    """Return the namespace's Knative Services as a YAML stream. One that a controller owns gets only a comment."""
    services = {ObjectRef.of(obj): obj for obj in client.each(SERVICE_API_VERSION, "Service")}
    if not (inside := sorted(ref for ref in services if ref.namespace == namespace)):
        others = sorted({ref.namespace for ref in services})
        choices = choose_from(namespace, others, "These namespaces have Knative Services") if others else ""
        raise StackError(f'Context "{client.context}" has no Knative Service in the namespace {namespace}.{choices}')
    owners, settings = {ref: controller_of(services[ref]) for ref in inside}, _settings(client)
    remarks = [f"# Left out: {ref}, which {owner} manages.\n" for ref, owner in owners.items() if owner]
    return "".join(remarks + [f"---\n{service_as_yaml(services[ref], settings)}" for ref in inside if not owners[ref]])


def _settings(client: Client) -> Objects:
    return {ref: client.get("v1", ref) or {} for ref in map(config_map, ("config-defaults", "config-features"))}


def service_as_yaml(service: Obj, config_maps: Objects) -> str:
    """Return the Service's manifest as YAML. `config_maps` has the cluster's config-defaults and config-features."""
    ref, pod = ObjectRef.of(service), _plain_pod(service, config_maps)
    remark = ""
    if pod.get("affinity") and not get(pod, ("affinity", "podAntiAffinity")):
        pod, remark = put(pod, ("affinity", "podAntiAffinity"), {}), _NO_SPREAD_REMARK
    declared = as_declared(service)
    template = {"metadata": without_empty(get(declared, POD_METADATA) or {}), "spec": pod}
    targets = get(service, TRAFFIC) or _ALL_TO_LATEST
    traffic = [] if targets == _ALL_TO_LATEST else [_drop(target, ("latestRevision",), False) for target in targets]
    manifest = {
        "apiVersion": SERVICE_API_VERSION,
        "kind": "Service",
        "metadata": {"name": ref.name, "namespace": ref.namespace} | declared["metadata"],
        "spec": without_empty({"template": without_empty(template), "traffic": traffic}),
    }
    return remark + to_yaml(manifest)


def _drop(holder: Obj, path: Path, default: Any) -> Obj:
    """Return the mapping without the field if that has its default value, and without parents that become empty."""
    if get(holder, path) != default:
        return holder
    holder = put(holder, path, None)
    return _drop(holder, path[:-1], {}) if len(path) > 1 else holder


def _plain_pod(service: Obj, config_maps: Objects) -> Obj:
    """Return the template's pod spec without the defaults that Knative's webhook fills in."""
    for path, default in (service_defaults(service, config_maps) | derived_in_service(service)).items():
        if default is not None:
            service = _drop(service, path, default)
    pod = dict(get(service, POD_SPEC))
    pod["containers"] = [_plain_container(container, pod) for container in pod["containers"]]
    for field in pod.keys() & {"containers", "initContainers"}:
        containers = [_drop(container, ("resources",), {}) for container in pod[field]]
        defaults = Settings.of(config_maps, "config-defaults").data
        pod[field] = _without_default_names(containers, field, ObjectRef.of(service), defaults)
    return pod


def _plain_container(container: Obj, pod: Obj) -> Obj:
    if "ports" in container:
        container = container | {"ports": [_drop(port, ("protocol",), "TCP") for port in container["ports"]]}
    # Knative's webhook writes port 0 for a probe that specifies no port.
    for probe in _PROBES:
        for handler in ("httpGet", "tcpSocket"):
            if get(container, (probe, handler, "port")) == 0:
                container = put(container, (probe, handler, "port"), None)
        if get(container, (probe, "grpc", "service")) == "":
            container = put(container, (probe, "grpc", "service"), None)
    serves = len(pod["containers"]) == 1 or "ports" in container
    return _drop(container, ("readinessProbe", "tcpSocket"), {}) if serves else container


def _without_default_names(containers: list[Obj], field: str, ref: ObjectRef, defaults: Mapping[str, str]) -> list[Obj]:
    """Return the containers without names if those are Knative's defaults, and otherwise with `name` as first key."""
    unnamed = [put(container, ("name",), None) for container in containers]
    with contextlib.suppress(StackError):
        if with_names(unnamed, field, ref, defaults) == containers:
            return unnamed
    return [without_empty({"name": container.get("name")}) | container for container in containers]
