"""What a check reads, and what it gives back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from knative_stack.changes import ChangeSet
from knative_stack.changes.summary import Data
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.kube.objects import ObjectRef


@dataclass(frozen=True)
class Facts:
    stack: Stack
    desired: Desired
    live: Snapshot
    changes: ChangeSet
    # Live objects that only an earlier release had, and that the stack never owned.
    leftovers: Sequence[ObjectRef] = ()


class Level(StrEnum):
    NOTE = "note"
    WARN = "warning"
    # The preview passes, so that it can be read and approved; `up` stops.
    HOLD = "held"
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


def some(items: Iterable[object], most: int = 6) -> str:
    """The first few, and how many more there are: `a, b and 3 more`."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
