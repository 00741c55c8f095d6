"""The findings that a check returns, and their levels."""

from collections.abc import Callable, Iterable
from enum import StrEnum

from knative_stack.changes.summary import Data
from knative_stack.errors import some
from knative_stack.forecast.facts import Facts

__all__ = ["Check", "Facts", "Finding", "Level", "note", "refuse", "some", "warn"]


class Level(StrEnum):
    NOTE = "note"
    WARN = "warning"
    # The preview succeeds, so that the change can be read and approved, but `up` is blocked.
    BLOCK = "held"
    REFUSE = "refused"


class Finding(Data):
    level: Level
    message: str
    check: str = ""


Check = Callable[[Facts], Iterable[Finding]]


def note(message: str) -> Finding:
    return Finding(level=Level.NOTE, message=message)


def warn(message: str) -> Finding:
    return Finding(level=Level.WARN, message=message)


def refuse(message: str) -> Finding:
    return Finding(level=Level.REFUSE, message=message)
