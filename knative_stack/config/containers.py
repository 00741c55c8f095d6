"""A container's resources and environment."""

from collections import Counter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from knative_stack.config.values import DataKey, Model, Name, OneKeyModel, Quantity, Sorted, Text, matching
from knative_stack.kube.objects import Obj, without_empty

ResourceName = Annotated[
    str,
    matching(
        r"cpu|memory|ephemeral-storage|hugepages-\w+|[-a-z0-9.]+/[-\w.]+",
        "cpu, memory, ephemeral-storage, or an extended resource such as example.com/gpu",
    ),
]
Resources = Annotated[dict[ResourceName, Quantity], Sorted]


class KeyRef(Model):
    name: Name
    key: DataKey
    optional: bool | None = None


class FieldRef(Model):
    field_path: str


class EnvSource(OneKeyModel):
    secret_key_ref: KeyRef | None = None
    config_map_key_ref: KeyRef | None = None
    field_ref: FieldRef | None = None


class EnvVar(Model):
    name: Annotated[Text, matching(r"[-.A-Za-z_][-.\w]*", "a variable's name such as LOG_LEVEL")]
    value: Text | None = None
    value_from: EnvSource | None = None

    @model_validator(mode="after")
    def _value_or_source(self) -> Self:
        if self.value is not None and self.value_from:
            raise ValueError("has both value and valueFrom. Keep one of the two.")
        return self

    def manifest(self) -> Obj:
        # The API server drops an empty value, which would then differ for ever.
        return {key: value for key, value in self.written().items() if value != ""}


def _variables(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return [
        {"name": name, **({"valueFrom": item.get("valueFrom", item)} if isinstance(item, dict) else {"value": item})}
        for name, item in sorted(value.items())
    ]


def env_as_written(variables: list[Obj]) -> Obj | list[Obj]:
    """The short form, unless the order would be lost."""
    names = [variable["name"] for variable in variables]
    return (
        {v["name"]: v.get("valueFrom", v.get("value", "")) for v in variables} if names == sorted(names) else variables
    )


def _distinct(variables: list[EnvVar]) -> list[EnvVar]:
    if twice := [name for name, times in Counter(v.name for v in variables).items() if times > 1]:
        raise ValueError(f"has {', '.join(twice)} twice. Keep one of each.")
    return variables


Env = Annotated[
    list[EnvVar],
    BeforeValidator(_variables, json_schema_input_type=dict[str, Text | EnvSource] | list[EnvVar]),
    AfterValidator(_distinct),
]


class ContainerConfig(Model):
    requests: Resources = {}
    """Resource requests, such as `{cpu: 50m}`. Only those that are named change."""
    limits: Resources = {}
    """Resource limits."""
    env: Env = []
    """Variables by name: a value, `secretKeyRef`, `configMapKeyRef` or `fieldRef`. Or Kubernetes' list form."""

    def resources(self) -> Obj:
        return without_empty({"requests": self.requests, "limits": self.limits})
