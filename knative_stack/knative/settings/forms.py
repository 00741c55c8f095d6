"""The formats of settings' values. Each is parsed as Go parses it, since Knative is written in Go."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self

from knative_stack.kube.quantity import value_of

_INT32_MAX = 2**31 - 1
_INT64_MAX = 2**63 - 1
_UINT32_MAX = 2**32 - 1

_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_FALSE = ("0", "f", "F", "false", "False", "FALSE")

_DECIMAL = r"(?:[0-9]{1,999}(?:\.[0-9]{0,999})?|\.[0-9]{1,999})"
_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "\u03bcs": 10**3, "ms": 10**6, "s": 10**9}
_NANOSECONDS |= {"m": 60 * _NANOSECONDS["s"], "h": 3600 * _NANOSECONDS["s"]}
_DURATION_PART = rf"({_DECIMAL})({'|'.join(_NANOSECONDS)})"


@dataclass(frozen=True)
class Form:
    """The format of a setting's value. Like Knative, it first parses the string, and then checks the range."""

    # Completes the message "found X, expected …".
    expected: str
    # Returns the value, or raises ValueError.
    parse: Callable[[str], Any] = str
    in_range: Callable[[Any], object] = lambda _: True

    def where(self, in_range: Callable[[Any], object], expected: str) -> Self:
        """Return a copy of the form with this range check."""
        return replace(self, in_range=in_range, expected=expected)

    def or_empty(self) -> Self:
        """Return a copy of the form that parses the empty string as None."""
        return replace(
            self,
            parse=lambda text: self.parse(text) if text else None,
            in_range=lambda value: value is None or self.in_range(value),
        )

    def read(self, text: str) -> Any:
        """Return the value. Raise ValueError if the string cannot be parsed, or the value is out of range."""
        try:
            value = self.parse(text)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        if not self.in_range(value):
            raise ValueError
        return value


def one_of(*choices: str, parse: Callable[[str], str] = str) -> Form:
    """Return a form that accepts one of these words. With `parse=str.lower`, it is case-insensitive."""
    values = [parse(choice) for choice in choices]
    return Form(f"{', '.join(choices[:-1])} or {choices[-1]}", parse, lambda value: value in values)


def _boolean(text: str) -> bool:
    if text not in (*_TRUE, *_FALSE):
        raise ValueError
    return text in _TRUE


def _integer(text: str, most: int) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,999}", text) or not -most - 1 <= int(text) <= most:
        raise ValueError
    return int(text)


def _unsigned(text: str, most: int) -> int:
    if text.startswith(("+", "-")):
        raise ValueError
    return _integer(text, most)


def _number(text: str) -> float:
    if re.fullmatch(r"[-+]?inf(inity)?|nan", text.lower()):
        return float(text)
    if re.fullmatch(r"[-+]?0x[0-9a-f.]+p[-+]?[0-9]{1,2}", text.lower()):
        return float.fromhex(text)
    if not re.fullmatch(rf"[-+]?{_DECIMAL}(e[-+]?[0-9]+)?", text.lower()) or math.isinf(float(text)):
        raise ValueError
    return float(text)


def _seconds(text: str) -> Fraction:
    if re.match(rf"{_DECIMAL}[dw]", text):
        raise ValueError("the longest unit is h, so a day is 24h")
    if not re.fullmatch(rf"[-+]?(0|({_DURATION_PART})+)", text):
        raise ValueError
    nanoseconds = 0
    for number, unit in re.findall(rf"{_DURATION_PART}(?![a-z])", text):
        nanoseconds += int(Fraction(number) * _NANOSECONDS[unit])
    if nanoseconds > _INT64_MAX:
        raise ValueError
    return Fraction(-nanoseconds if text.startswith("-") else nanoseconds, _NANOSECONDS["s"])


def _quantity(text: str) -> Fraction:
    try:
        return -value_of(text[1:]) if re.match(r"-[0-9.]", text) else value_of(text)
    except ValueError:
        raise ValueError from None


def is_whole(seconds: Fraction) -> bool:
    return seconds.denominator == 1


STRING = Form("a string")
TRIMMED_STRING = Form("a string", str.strip)
BOOLEAN = Form("true or false", _boolean)
INT32 = Form("an integer", lambda text: _integer(text, _INT32_MAX))
INT64 = Form("an integer", lambda text: _integer(text, _INT64_MAX))
UINT32 = Form("an unsigned integer", lambda text: _unsigned(text, _UINT32_MAX))
UINT63 = Form("an unsigned integer", lambda text: _unsigned(text, _INT64_MAX))
NUMBER = Form("a number", _number)
# The parsed value is in seconds.
DURATION = Form("a duration with its unit, such as 30s", _seconds)
QUANTITY = Form("a quantity such as 400m or 100Mi", _quantity)
