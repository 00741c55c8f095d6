"""The model for an entry of `services`, which declares a Knative Service."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from knative_stack.config.containers import ContainerConfig
from knative_stack.config.placement import Placement
from knative_stack.config.values import (
    Annotations,
    AnyCase,
    AnyCaseModel,
    Count,
    Image,
    Integer,
    Labels,
    Name,
    Positive,
    Text,
    listed,
    matching,
)
from knative_stack.knative.serving.names import SERVICE_NAME
from knative_stack.kube.objects import DNS_LABEL

ServiceKey = Annotated[str, matching(f"{DNS_LABEL}/{SERVICE_NAME}", "namespace/name, such as default/hello", 127)]


class TrafficTarget(AnyCaseModel):
    revision: Name = "latest"
    percent: Annotated[Integer, Field(ge=0, le=100)] = 0
    tag: Annotated[str, matching(SERVICE_NAME, "a tag of lower-case letters, digits and -")] | None = None


class ServiceConfig(Placement, ContainerConfig):
    image: Image
    """The container's image."""
    command: list[Text] = []
    """Replaces the image's entry point."""
    args: list[Text] = []
    """The command's arguments."""
    port: Annotated[Integer, Field(ge=1, le=65535)] | None = None
    """The port that the container listens on."""
    min_scale: Count | None = None
    """The fewest pods."""
    max_scale: Count | None = None
    """The most pods; 0 is no bound."""
    concurrency: Count | None = None
    """The most requests that one pod serves at once; 0 is no bound."""
    timeout_seconds: Positive | None = None
    """How long a request may take."""
    service_account: Name | None = None
    """The pods' service account."""
    pull_secrets: Annotated[list[Name], BeforeValidator(listed)] = []
    """Image pull secrets in the Service's namespace."""
    labels: Labels = {}
    """For the Service and its pods."""
    annotations: Annotations = {}
    """For the Service and its pods. Knative's own go only where it reads them."""
    visibility: Annotated[Literal["public", "cluster-local"], AnyCase] = "public"
    """`public` or `cluster-local`."""
    revision: Name | None = None
    """A name for this revision, to use in `traffic`. It starts with the Service's name. New pods need a new name."""
    traffic: list[TrafficTarget] = []
    """The split: `revision` (a name, or `latest`), `percent` and `tag`."""

    @model_validator(mode="after")
    def _scale_in_order(self) -> Self:
        if self.max_scale and (self.min_scale or 0) > self.max_scale:
            raise ValueError(f"minScale {self.min_scale} is above maxScale {self.max_scale}. Lower it.")
        return self
