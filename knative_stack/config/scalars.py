"""Resolve unquoted YAML scalars as Pulumi and kubectl do, and refuse those that they would alter."""

import re
from collections.abc import Callable
from typing import Any

from knative_stack.errors import Key, found

# Takes an unquoted scalar and its key, and returns its value or raises ValueError.
Resolver = Callable[[str, Key], Any]

# Pulumi passes every number as a float, which represents integers exactly up to this size.
_LARGEST_EXACT = 2**53

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_KUBECTL_WORDS = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF"), False),
}
# The mappings whose values are quantities, for which 1.50 and 1.5 are the same.
_QUANTITY_MAPPINGS = ("requests", "limits", "reserve", "hard", "overhead", "podFixed")

_INTEGER = re.compile(r"0|-?[1-9]\d{0,15}", re.ASCII)
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,15})?\.\d+", re.ASCII)
# A point or a sign is required, because 123e4 is more likely the start of a commit hash.
_WITH_EXPONENT = re.compile(r"-?\d(\.\d+[eE][-+]?|[eE][-+])\d{1,2}", re.ASCII)
_PRINTED_INTEGER = re.compile(r"-?\d{1,20}", re.ASCII)
_PRINTED_FLOAT = re.compile(r"-?(\d+\.\d+|\d(\.\d+)?e[-+]\d\d)", re.ASCII)
_OCTAL = re.compile(r"0o?[0-7]{1,11}")
# Every form that YAML parses as a number or a timestamp.
_ANY_NUMBER = re.compile(
    r"""[-+]?( 0[xX][\da-fA-F_]+ | 0[oO][0-7_]+ | 0[bB][01_]+
             | (\d[\d_]*(\.[\d_]*)? | \.\d[\d_]*) ([eE][-+]?\d+)?
             | \.(inf|Inf|INF) )
        | \.(nan|NaN|NAN)""",
    re.ASCII | re.VERBOSE,
)
_TIME = re.compile(r"\d{4}-\d\d?-\d\d?([Tt ]\d\d?:\d\d?:\d\d?.*)?", re.ASCII)


def as_pulumi_reads(text: str, key: Key) -> Any:
    """Return the scalar's value in a stack's config.

    Raise a ValueError if Pulumi would alter it, as it turns `1.20` into 1.2 and `010` into 8.
    """
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text) and abs(int(text)) <= _LARGEST_EXACT:
        return int(text)
    if _DECIMAL.fullmatch(text) and (_is_quantity(key) or _survives_as_float(text)):
        return float(text)
    if "\xa0" in text:
        raise ValueError("has a no-break space, as text copied from a web page does. Type a space, or quote the value.")
    if _ANY_NUMBER.fullmatch(text) or _TIME.fullmatch(text):
        quoted = found(text)
        raise ValueError(f"YAML does not keep {quoted[1:-1]} as it is written. Quote it: {quoted}")
    return text


def as_kubectl_reads(text: str, key: Key) -> Any:
    """Return the scalar's value in a manifest, where `yes` is true, `0644` is octal and a timestamp is a string."""
    if text in _KUBECTL_WORDS:
        return _KUBECTL_WORDS[text]
    if _OCTAL.fullmatch(text):
        return int(text.replace("o", ""), 8)
    if (_DECIMAL.fullmatch(text) or _WITH_EXPONENT.fullmatch(text)) and abs(float(text)) <= _LARGEST_EXACT:
        return float(text)
    if _TIME.fullmatch(text):
        return text
    return as_pulumi_reads(text, key)


def as_kubectl_prints(text: str, key: Key) -> Any:
    """Return the scalar's value in kubectl's own output.

    kubectl quotes every ambiguous string, so whatever is not a plain number, boolean or null is a string.
    """
    if _PRINTED_FLOAT.fullmatch(text) and abs(float(text)) <= _LARGEST_EXACT:
        return float(text)
    return as_kubectl_reads(text, key) if text in _WORDS or _PRINTED_INTEGER.fullmatch(text) else text


def _is_quantity(key: Key) -> bool:
    return len(key) > 1 and key[-2] in _QUANTITY_MAPPINGS


def _survives_as_float(text: str) -> bool:
    """Return whether the decimal is unchanged after Pulumi parses and prints it. For example, 1.0 becomes 1."""
    number = float(text)
    return str(number) == text and not number.is_integer()
