"""The row types of the settings tables."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from knative_stack.errors import StackError
from knative_stack.knative.settings.forms import Form

# A release's major and minor version, such as (1, 22).
Minor = tuple[int, int]


class Consequence(Enum):
    """What Knative does about a wrong value. Each member's value is the sentence that tells the user."""

    DENIED = "Knative's webhook would deny it, and without the webhook, a Knative process would exit at every start."
    EXITS = "No webhook validates this, and a Knative process would exit at every start."
    IGNORED = "Knative would ignore anything else."
    UNUSABLE = "Knative would accept it, and then make hosts, pods or Services that do not work."
    BREAKS_EVENTS = "Knative would accept it, and then fail on the objects that use it."
    # This is the only consequence that gives a warning rather than an error.
    FALLS_BACK = "Knative uses its default instead."


@dataclass(frozen=True, kw_only=True)
class Versioned:
    # The first and the last minor version to which it applies. None means no bound.
    since: Minor | None = None
    until: Minor | None = None

    def applies_to(self, minor: Minor) -> bool:
        return (self.since or minor) <= minor <= (self.until or minor)


@dataclass(frozen=True)
class Setting(Versioned):
    """One key of a ConfigMap. A key that ends in `*` matches every key with that prefix."""

    key: str
    form: Form
    # The default is listed only if a rule or a check needs it, or if the setting is read at startup.
    default: str | None = None
    # Old spellings that Knative still reads, in order of precedence. `key` takes precedence over all of them.
    old: tuple[str, ...] = ()
    # Another key. Knative reads this setting only if that key is not empty.
    only_with: str | None = None
    if_wrong: Consequence = Consequence.DENIED

    def covers(self, key: str) -> bool:
        if self.key.endswith("*"):
            return key.startswith(self.key[:-1]) and key != self.key[:-1]
        return key == self.key or key in self.old


@dataclass(frozen=True)
class Rule(Versioned):
    """A constraint between the values of keys. `holds` is called with their values, in the order of `keys`."""

    keys: tuple[str, ...]
    holds: Callable[..., object]
    expected: str
    if_wrong: Consequence = Consequence.DENIED


@dataclass(frozen=True)
class KeyRule(Versioned):
    """A constraint on which keys are set. `offenders` is called with all of them, and returns those that violate it."""

    offenders: Callable[[list[str]], list[str]]
    expected: str
    if_wrong: Consequence = Consequence.DENIED


Table = dict[str, tuple[Setting | Rule | KeyRule, ...]]


def version_key(version: str) -> tuple[int, ...]:
    """Return (major, minor, patch) of a version such as `v1.34.3`, `v1.34.3+k3s1` or `1.33.5-eks-113cf36`."""
    match = re.match(r"v?(\d+)\.(\d+)(?:\.(\d+))?", version)
    if not match:
        raise StackError(f"Cannot read {version!r} as a version such as v1.22.0.")
    return tuple(int(number) for number in match.groups("0"))


def minor_of(version: str) -> Minor:
    major, minor, _ = version_key(version)
    return major, minor
