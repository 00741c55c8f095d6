"""How many pods Knative keeps of a Service, and what each requests. `config_maps` has Knative's ConfigMaps."""

import math
from fractions import Fraction

from knative_stack.knative.serving.annotations import MIN_SCALE, SIDECAR_PERCENTAGE, sidecar_resource
from knative_stack.knative.serving.service_defaults import RESOURCES
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import Obj, Objects
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, get
from knative_stack.kube.quantity import value_of
from knative_stack.kube.scheduling import Amounts, amounts, pod_requests

# What the queue-proxy requests of memory under the flag `queueproxy.resource-defaults`.
_DEFAULT_MEMORY = value_of("400Mi")
# The least and the most that it is given as a percentage of the serving container's request.
_SHARE_BOUNDS = {"cpu": (value_of("25m"), value_of("100m")), "memory": (value_of("50Mi"), value_of("200Mi"))}


def fewest_pods(service: Obj, config_maps: Objects) -> int:
    """Return how many pods of the Service's newest revision run while no request comes."""
    scaler, own = Settings.of(config_maps, "config-autoscaler"), MIN_SCALE.read(get(service, POD_METADATA))
    return max(int(scaler["min-scale"] if own is None else own), 0 if scaler["enable-scale-to-zero"] else 1)


def revision_requests(service: Obj, config_maps: Objects) -> Amounts:
    """Return what one pod requests, with the queue-proxy and the defaults of `config-defaults`."""
    defaults, spec = Settings.of(config_maps, "config-defaults"), get(service, POD_SPEC) or {}
    containers = [_requests(container, defaults) for container in spec.get("containers") or []]
    has_port = [bool(container.get("ports")) for container in spec.get("containers") or []]
    serving = containers[has_port.index(True) if any(has_port) else 0] if containers else {}
    every = [*containers, _sidecar_requests(get(service, POD_METADATA), serving, config_maps)]
    return pod_requests(spec | {"containers": [{"resources": {"requests": _as_text(each)}} for each in every]})


def _requests(container: Obj, defaults: Settings) -> dict[str, Fraction]:
    """Knative fills in its default request and limit. Kubernetes then takes the limit where there is no request."""
    merged: dict[str, Fraction] = {}
    for bound in ("limit", "request"):
        own = get(container, ("resources", f"{bound}s")) or {}
        merged |= _given({name: defaults[f"revision-{name}-{bound}"] for name in RESOURCES})
        merged |= {name: value_of(str(own[name])) for name in amounts(own)}
    return merged


def _sidecar_requests(metadata: Obj | None, serving: dict[str, Fraction], config_maps: Objects) -> dict[str, Fraction]:
    """Return the queue-proxy's requests. Each source overrides those before it."""
    configured = Settings.of(config_maps, "config-deployment")
    requests = _given({name: configured[f"queue-sidecar-{name}-limit"] for name in RESOURCES})
    requests |= _given({name: sidecar_resource(name, "limit").read(metadata) for name in RESOURCES})
    if Settings.of(config_maps, "config-features")["queueproxy.resource-defaults"] == "enabled":
        requests["memory"] = _DEFAULT_MEMORY
    requests |= _given({name: configured[f"queue-sidecar-{name}-request"] for name in RESOURCES})
    percentage = SIDECAR_PERCENTAGE.read(metadata)
    if percentage is not None and math.isfinite(percentage):
        for name, (least, most) in _SHARE_BOUNDS.items():
            if serving.get(name):
                requests[name] = min(max(serving[name] * Fraction(str(percentage)) / 100, least), most)
    return requests | _given({name: sidecar_resource(name, "request").read(metadata) for name in RESOURCES})


def _given(values: dict[str, Fraction | None]) -> dict[str, Fraction]:
    return {name: value for name, value in values.items() if value is not None}


def _as_text(requests: dict[str, Fraction]) -> dict[str, str]:
    return {name: f"{math.ceil(value * 1000)}m" for name, value in requests.items()}
