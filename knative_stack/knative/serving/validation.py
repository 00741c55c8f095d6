"""Validate a declared Knative Service and fill in its defaults, whether it comes from a manifest or from `services`."""

import itertools
import re
from collections.abc import Mapping

from knative_stack.errors import StackError
from knative_stack.knative.serving.names import SERVICE_NAME, USER_CONTAINER
from knative_stack.knative.serving.routing import fill_template
from knative_stack.knative.serving.traffic import TRAFFIC
from knative_stack.kube.objects import Obj, ObjectRef, annotations, without_empty
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, get, put

RESERVED_PORTS = (8008, 8012, 8013, 8022, 9090, 9091)
RESERVED_VARIABLES = ("K_CONFIGURATION", "K_REVISION", "K_SERVICE", "PORT")
_PLAIN_MAPS = ("nodeSelector", "resources")
# For each list of containers: the config-defaults key with the template for missing names, and that key's default.
_NAME_TEMPLATES = {
    "containers": ("container-name-template", USER_CONTAINER),
    "initContainers": ("init-container-name-template", "init-container"),
}


def as_knative_stores(service: Obj, config_defaults: Mapping[str, str]) -> Obj:
    """Return the Service with named containers, complete traffic targets and no empty fields.

    Knative's webhook would fill in the same names and targets. Raise a StackError for what the webhook would reject.
    The Service must already have passed `shape_mistakes`.
    """
    ref = ObjectRef.of(service)
    try:
        _check_names(service)
        _check_containers(service)
        _check_traffic(service)
        pod = _without_unstored(get(service, POD_SPEC))
        for field in _NAME_TEMPLATES.keys() & pod.keys():
            pod[field] = [_tidy(c) for c in with_names(pod[field], field, ref, config_defaults)]
    except StackError as error:
        raise StackError(f"{ref}: {error}") from None
    template_metadata = without_empty(get(service, POD_METADATA) or {})
    targets = [_complete_target(target) for target in get(service, TRAFFIC) or []]
    service = put(service, POD_SPEC, pod)
    service = put(service, POD_METADATA, template_metadata or None)
    service = put(service, TRAFFIC, targets or None)
    return {**service, "metadata": without_empty(service["metadata"])}


def with_names(containers: list[Obj], field: str, ref: ObjectRef, config_defaults: Mapping[str, str]) -> list[Obj]:
    """Return the containers, with Knative's default name on each unnamed one. It is numbered if there are several."""
    if all(container.get("name") for container in containers):
        return containers
    base = _default_name(field, ref, config_defaults)
    taken = {container.get("name") for container in containers}
    numbered = (f"{base}-{number}" for number in itertools.count())
    free = iter([base]) if len(containers) == 1 else (name for name in numbered if name not in taken)
    named = []
    for container in containers:
        rest = {key: value for key, value in container.items() if key != "name"}
        named.append({"name": container.get("name") or next(free), **rest})
    return named


def _default_name(field: str, ref: ObjectRef, config_defaults: Mapping[str, str]) -> str:
    key, default = _NAME_TEMPLATES[field]
    name = fill_template(config_defaults.get(key) or default, Name=ref.name, Namespace=ref.namespace)
    if "{{" in name:
        raise StackError(f"one of its {field} has no name, and only Knative can compute {key}. Give it a name.")
    return name


def _tidy(container: Obj) -> Obj:
    """Return the container without the empty fields that `kn` writes, and without empty `env` values.

    The API server does not store those.
    """
    variables = [{key: value for key, value in v.items() if value != ""} for v in container.get("env", [])]
    resources = without_empty(container.get("resources", {}))
    return _without_unstored({**container, "env": variables, "resources": resources})


def _without_unstored(fields: Obj) -> Obj:
    """Return the fields without empty lists, and without an empty `nodeSelector` or `resources`.

    Any other `{}` is kept, because Knative treats an empty `securityContext`, for example, differently from a missing
    one.
    """
    return {key: value for key, value in fields.items() if value != [] and not (value == {} and key in _PLAIN_MAPS)}


def _complete_target(target: Obj) -> Obj:
    given = {key: value for key, value in target.items() if value != ""}
    return {"latestRevision": "revisionName" not in given, **given, "percent": given.get("percent", 0)}


def _check_names(service: Obj) -> None:
    name, revision = service["metadata"]["name"], get(service, (*POD_METADATA, "name"))
    if not re.fullmatch(SERVICE_NAME, name):
        raise StackError("a Service's name starts with a letter, and has at most 63 of a-z, 0-9 and -. Rename it.")
    if revision and not revision.startswith(f"{name}-"):
        raise StackError(f"found the revision {revision}, expected a name that starts with {name}-")
    for key in annotations(service):
        if key.startswith("autoscaling.knative.dev/"):
            raise StackError(f"Knative refuses {key} on the Service. Move it to spec.template.metadata.annotations.")


def _check_containers(service: Obj) -> None:
    containers = get(service, (*POD_SPEC, "containers"))
    if not containers:
        raise StackError("it has no spec.template.spec.containers. Add a container with an image.")
    everyone = [*containers, *(get(service, (*POD_SPEC, "initContainers")) or [])]
    names = [container["name"] for container in everyone if container.get("name")]
    if len(set(names)) < len(names):
        raise StackError(f"its containers are named {', '.join(names)}. Give each a name of its own.")
    for container in everyone:
        if not container.get("image"):
            raise StackError("one of its containers has no image. Add one.")
        for port in container.get("ports", []):
            if port.get("containerPort") in RESERVED_PORTS:
                raise StackError(
                    f"the port {port['containerPort']} is reserved for the queue-proxy. Listen on another port."
                )
        for variable in container.get("env", []):
            if _is_reserved(variable.get("name"), is_sidecar=len(containers) > 1 and not container.get("ports")):
                raise StackError(f"env has {variable['name']}, which Knative sets itself. Remove it.")


def _is_reserved(variable: object, *, is_sidecar: bool) -> bool:
    """Return whether Knative sets the variable in this container. It sets PORT only in the serving container."""
    return variable in RESERVED_VARIABLES and not (is_sidecar and variable == "PORT")


def _check_traffic(service: Obj) -> None:
    targets = [_complete_target(target) for target in get(service, TRAFFIC) or []]
    for target in targets:
        if target["latestRevision"] == ("revisionName" in target):
            raise StackError("a target of spec.traffic needs a revisionName or latestRevision: true, and not both.")
        if not 0 <= target["percent"] <= 100:
            raise StackError(f"spec.traffic: found {target['percent']} percent, expected 0 to 100.")
    total = sum(target["percent"] for target in targets)
    if targets and total != 100:
        raise StackError(f"the traffic adds up to {total} percent. Make it 100.")
