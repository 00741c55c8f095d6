"""The base class of the config's models, and the value types that they share."""

import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import InitErrorDetails, PydanticCustomError

from knative_stack.errors import choose_from, found
from knative_stack.kube import quantity
from knative_stack.kube.objects import DNS_NAME, Obj


class Model(BaseModel):
    """Frozen, and with camelCase keys as in Kubernetes. An empty value is as good as none."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=to_camel, use_attribute_docstrings=True, defer_build=True
    )
    any_case: ClassVar[bool] = False

    @classmethod
    def key_names(cls) -> list[str]:
        """Return the model's keys as a stack file spells them."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def from_shorthand(cls, value: Any) -> Any:
        """Return the value with any shorthand expanded to a mapping. Models that have a shorthand override this."""
        return value

    @model_validator(mode="wrap")
    @classmethod
    def _read_keys(cls, value: Any, validate: Callable[[Any], Self]) -> Self:
        """Return the model, or raise one error for both its unknown keys and its invalid values."""
        value = cls.from_shorthand({} if value is None else value)
        if not isinstance(value, dict):
            return validate(value)
        known, errors = cls._known_keys(value)
        try:
            model = validate(known)
        except ValidationError as error:
            errors += [_error(e["loc"], explain(e)) for e in error.errors()]
        if errors:
            raise ValidationError.from_exception_data(cls.__name__, errors)
        return model

    @classmethod
    def _known_keys(cls, mapping: Obj) -> tuple[Obj, list[InitErrorDetails]]:
        """Return the non-null entries under the model's spelling, and an error for each unknown or repeated key."""
        spellings = {(key.lower() if cls.any_case else key): key for key in cls.key_names()}
        known: Obj = {}
        errors: list[InitErrorDetails] = []
        for written, item in mapping.items():
            key = spellings.get(str(written).lower() if cls.any_case else written)
            if key is None:
                errors.append(_error((written,), f"unknown key.{cls._instead_of(str(written))}"))
            elif key in known:
                errors.append(_error((written,), f"repeats {key}. Keep one of the two."))
            elif item is not None:
                known[key] = item
        return known, errors

    @classmethod
    def _instead_of(cls, key: str) -> str:
        """Return the advice for an unknown key: the section that has it, or else the valid keys."""
        for name, field in cls.model_fields.items():
            section = _model_in(field.annotation)
            if section and key in section.key_names():
                return f" It belongs under {field.alias or name}. Indent it there."
        return choose_from(key, cls.key_names(), "Valid keys")

    def written(self) -> Obj:
        """Return the model as plain data, with only what was set."""
        return self.model_dump(by_alias=True, exclude_unset=True, exclude_none=True, mode="json")


class AnyCaseModel(Model):
    # Its keys may be written in any case.
    any_case = True


class OneKeyModel(Model):
    # Exactly one of its keys must be given.
    @model_validator(mode="after")
    def _one_key(self) -> Self:
        if len(self.model_fields_set) != 1:
            *others, last = self.key_names()
            raise ValueError(f"needs exactly one of {', '.join(others)} and {last}")
        return self


def _model_in(annotation: Any) -> type[Model] | None:
    """Return the model of a field whose type is `M`, `M | None` or `list[M]`."""
    for candidate in (annotation, *get_args(annotation)[:1]):
        if isinstance(candidate, type) and issubclass(candidate, Model):
            return candidate
    return None


def _error(key: tuple[str | int, ...], message: str) -> InitErrorDetails:
    return {"type": PydanticCustomError("explained", "{message}", {"message": message}), "loc": key, "input": None}


def explain(error: Any) -> str:
    """Return a pydantic error in this project's wording: what was found, and what was expected."""
    if error["type"] == "explained":
        return str(error["msg"])
    if error["type"] == "missing":
        return "is required. Add it."
    if error["type"] == "value_error":
        message = str(error["ctx"]["error"])
        return f"found {found(error['input'])}, {message}" if message.startswith("expected") else message
    shapes = {"model_type": "a mapping", "dict_type": "a mapping", "list_type": "a list", "tuple_type": "a list"}
    expected = shapes.get(error["type"]) or re.sub(r"^\w+ should (be |have )?", "", error["msg"])
    return f"found {found(error['input'])}, expected {expected}"


def as_text(value: Any) -> Any:
    """Return a number, a boolean or null as the string that was written, and anything else unchanged."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected an integer")
    return value


def _quantity(text: str) -> str:
    if (quantity.value_of(text) * 1000).denominator != 1:
        raise ValueError("expected a quantity no finer than 1m, which Kubernetes would round")
    return quantity.canonical(text)


def matching(pattern: str, expected: str, limit: int = 253) -> AfterValidator:
    """Return a validator for text that matches the whole pattern. `expected` describes it in the error."""

    def check(text: str) -> str:
        if len(text) > limit or not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


def one_of(*choices: str) -> BeforeValidator:
    """Return a validator that matches one of the choices case-insensitively, and returns its canonical spelling."""

    def check(value: Any) -> str:
        for choice in choices:
            if choice.lower() == str(value).lower():
                return choice
        raise ValueError(f"expected one of the valid choices.{choose_from(str(value), choices)}")

    return BeforeValidator(check)


def listed(value: Any) -> Any:
    """Return the value as a list, so that a single item can be written without one."""
    return value if isinstance(value, list | tuple) else [value]


def sorted_by_key(mapping: dict[str, Any]) -> dict[str, Any]:
    """Return the mapping sorted by key, as Pulumi passes it, so that the order in the file does not matter."""
    return dict(sorted(mapping.items()))


LABEL_VALUE = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
DIGEST = r"@sha256:[0-9a-f]{64}"
REPOSITORY = r"[A-Za-z0-9][-\w.]*(:\d+)?(/[a-z0-9][-a-z0-9_.]*)*"
_IMAGE = rf"{REPOSITORY}(:\w[-\w.]*)?"

# Makes the choices of a `Literal` case-insensitive.
AnyCase = GetPydanticSchema(lambda literal, handler: handler(Annotated[literal, one_of(*get_args(literal))]))
Sorted = AfterValidator(sorted_by_key)
Text = Annotated[str, BeforeValidator(as_text), WithJsonSchema({"type": ["string", "number", "boolean", "null"]})]
Integer = Annotated[int, BeforeValidator(_no_boolean)]
Count = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_no_boolean)]
Positive = Annotated[int, Field(ge=1, lt=2**31), BeforeValidator(_no_boolean)]
Quantity = Annotated[Text, AfterValidator(_quantity)]
Name = Annotated[Text, matching(DNS_NAME, "a Kubernetes name: lower-case letters, digits, - and .")]
Target = Annotated[
    str, matching(r"\w[-.\w]*(/[^/\s]+){1,2}", "Kind/namespace/name, or Kind/name without a namespace", 400)
]
DataKey = Annotated[Text, matching(r"[-\w.]+", "a key of letters, digits, -, _ and .")]
LabelKey = Annotated[Text, matching(rf"({DNS_NAME}/)?{LABEL_VALUE}", "a key such as zone or example.com/zone", 317)]
LabelValue = Annotated[Text, matching(f"({LABEL_VALUE})?", "a label value: at most 63 letters, digits, -, _ and .")]
Labels = Annotated[dict[LabelKey, LabelValue], Sorted]
Annotations = Annotated[dict[LabelKey, Text], Sorted]
Image = Annotated[Text, matching(f"{_IMAGE}({DIGEST})?", "an image such as registry.example.com/app:v1", 512)]
PinnedImage = Annotated[
    Text,
    matching(
        _IMAGE + DIGEST,
        "an image with its digest, NAME:TAG@sha256:…, because a tag can move. `knative-stack capture` prints the one "
        "that a cluster runs",
        512,
    ),
]
