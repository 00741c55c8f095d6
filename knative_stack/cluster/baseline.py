"""What the receipt remembers of the last completed change's config, so that `up` can tell what a delegate altered."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class ServiceBaseline(BaseModel):
    """The parts of one Knative Service that a delegate may alter."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # In the order of the containers.
    images: list[str]
    revision: str | None
    traffic: list[dict[str, Any]]


class Baseline(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # By `namespace/name`.
    services: dict[str, ServiceBaseline]
    # The images of the apps' other workloads, by `Kind/namespace/name`. A receipt that has none stays without the key.
    workloads: dict[str, list[str]] = Field(default={}, exclude_if=lambda workloads: not workloads)
    # A digest of the declared objects without what `services` has, but with the images' repositories.
    rest: str
    # The settings that steer the gate and need not show in any object, such as `discard`.
    settings: dict[str, Any]
