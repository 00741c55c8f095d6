"""What the receipt remembers of the last completed change's config, so that `up` can tell what a delegate altered."""

from typing import Any

from pydantic import BaseModel, ConfigDict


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
    # A digest of everything else in the declared objects, the images' repositories included.
    rest: str
    # The settings that steer the gate and need not show in any object, such as `discard`.
    settings: dict[str, Any]
