"""The limits that config-defaults and config-autoscaler put on the fields of a Knative Service."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from knative_stack.knative.serving.annotations import AUTOSCALER_CLASS, INITIAL_SCALE, MAX_SCALE, METRIC, Annotation
from knative_stack.knative.serving.service_defaults import TIMEOUT
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import Obj, Objects
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, Path, get

_CONCURRENCY: Path = (*POD_SPEC, "containerConcurrency")
_ANNOTATIONS: Path = (*POD_METADATA, "annotations")
_OWN_AUTOSCALER, _ITS_METRICS = "kpa.autoscaling.knative.dev", ("concurrency", "rps")


@dataclass(frozen=True)
class Excess:
    """A field of a Service that a setting does not allow."""

    path: Path
    value: Any
    # The setting, such as "max-scale-limit: 10".
    limit: str
    # A value that is allowed, for a Service that declares none. None removes the field.
    default: Any = None

    def __str__(self) -> str:
        return f"{self.path[-1]} {self.value}"


def excesses(service: Obj, config_maps: Objects) -> list[Excess]:
    """Return the fields for which Knative's webhook rejects the Service, given the settings in `config_maps`."""
    defaults, scaler = Settings.of(config_maps, "config-defaults"), Settings.of(config_maps, "config-autoscaler")
    return [*_above_defaults(service, defaults), *_above_autoscaler(service, scaler)]


def _above_defaults(service: Obj, defaults: Settings) -> Iterator[Excess]:
    timeout, concurrency = get(service, TIMEOUT), get(service, _CONCURRENCY)
    if isinstance(timeout, int) and timeout > defaults["max-revision-timeout-seconds"]:
        limit = _shown(defaults, "max-revision-timeout-seconds")
        yield Excess(TIMEOUT, timeout, limit, defaults["revision-timeout-seconds"])
    most = defaults["container-concurrency-max-limit"]
    # Zero means no limit. Where that is not allowed, the highest limit comes nearest to it.
    zero_allowed = defaults["allow-container-concurrency-zero"]
    default = defaults["container-concurrency"] or (0 if zero_allowed else most)
    if isinstance(concurrency, int) and concurrency > most:
        yield Excess(_CONCURRENCY, concurrency, _shown(defaults, "container-concurrency-max-limit"), default)
    elif concurrency == 0 and not zero_allowed:
        yield Excess(_CONCURRENCY, concurrency, _shown(defaults, "allow-container-concurrency-zero"), default)


def _above_autoscaler(service: Obj, scaler: Settings) -> Iterator[Excess]:
    metadata = get(service, POD_METADATA)

    def excess(annotation: Annotation, setting: str) -> Excess:
        return Excess(
            (*_ANNOTATIONS, str(annotation.key(metadata))), annotation.read(metadata), _shown(scaler, setting)
        )

    limit, most = scaler["max-scale-limit"], MAX_SCALE.read(metadata)
    if limit and most is not None and not 1 <= most <= limit:
        yield excess(MAX_SCALE, "max-scale-limit")
    if INITIAL_SCALE.read(metadata) == 0 and not scaler["allow-zero-initial-scale"]:
        yield excess(INITIAL_SCALE, "allow-zero-initial-scale")
    scaled_by_knative = not AUTOSCALER_CLASS.key(metadata) and scaler["pod-autoscaler-class"] == _OWN_AUTOSCALER
    if scaled_by_knative and METRIC.read(metadata) not in (None, *_ITS_METRICS):
        yield excess(METRIC, "pod-autoscaler-class")


def _shown(given: Settings, key: str) -> str:
    return f"{key}: {str(given[key]).lower()}"
