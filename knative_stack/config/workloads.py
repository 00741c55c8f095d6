"""Settings for Knative's own Deployments."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, WithJsonSchema

from knative_stack.config.containers import ContainerConfig
from knative_stack.config.placement import LabelSelector, Placement
from knative_stack.config.values import (
    Annotations,
    AnyCase,
    AnyCaseModel,
    Count,
    LabelKey,
    Labels,
    Name,
    OneKeyModel,
    Positive,
    Sorted,
)

_MOST_PODS = 10_000


def _count_or_percent(value: Any) -> int | str:
    is_percentage = str(value).endswith("%")
    digits = str(value).removesuffix("%")
    largest = 100 if is_percentage else _MOST_PODS
    if not (digits.isascii() and digits.isdigit() and int(digits) <= largest):
        raise ValueError("expected a number of pods, or a percentage such as 50%")
    return f"{int(digits)}%" if is_percentage else int(digits)


CountOrPercent = Annotated[
    int | str, BeforeValidator(_count_or_percent), WithJsonSchema({"type": ["integer", "string"]})
]


class DisruptionBudget(OneKeyModel):
    min_available: CountOrPercent | None = None
    max_unavailable: CountOrPercent | None = None


class Spread(AnyCaseModel):
    topology_key: LabelKey
    max_skew: Positive = 1
    when_unsatisfiable: Annotated[Literal["ScheduleAnyway", "DoNotSchedule"], AnyCase] = "ScheduleAnyway"
    label_selector: LabelSelector | None = None


class WorkloadConfig(Placement, ContainerConfig):
    containers: Annotated[dict[str, ContainerConfig], Sorted] = {}
    """`requests`, `limits` and `env` by container name. Without it they are for the Deployment's first container."""
    labels: Labels = {}
    """For the Deployment and its pods."""
    annotations: Annotations = {}
    """For the Deployment and its pods."""
    topology_spread_constraints: list[Spread] = []
    """`topologyKey`, `maxSkew` (1), `whenUnsatisfiable` (ScheduleAnyway) and `labelSelector` (the Deployment's own)."""
    priority_class_name: Name | None = None
    """The pods' PriorityClass."""
    replicas: Count | None = None
    """The number of pods; under an HPA, its minimum."""
    max_replicas: Positive | None = None
    """The HPA's maximum."""
    target_cpu_utilization: Positive | None = None
    """The HPA's target, in percent of the CPU request."""
    disruption_budget: DisruptionBudget | None = None
    """`minAvailable` or `maxUnavailable`. A Deployment that has no budget gets one."""
