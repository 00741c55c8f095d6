"""What `up` does to a field that is not as declared. It depends on where the field came from, and on when it goes."""

from enum import Enum, auto


class Origin(Enum):
    """Why the live object has a value that is not the declared one."""

    # The config declares another value, or the stack itself wrote this one and declares it no longer.
    CONFIG = auto()
    # A person added it, with kubectl or inside a value that the stack declares.
    HAND = auto()
    # kubectl installed it from a release's files.
    RELEASE = auto()
    # A controller, a webhook or another tool wrote it.
    CLUSTER = auto()


class Removal(Enum):
    """When Pulumi overwrites or removes the live value."""

    NOW = auto()
    NEXT_UPDATE = auto()
    NEVER = auto()


class Outcome(Enum):
    """What the gate makes of the field."""

    # It is listed in the report.
    CHANGES = auto()
    # It is listed, and the change is refused unless `discard` names the field.
    EDIT_LOST = auto()
    # These three are warnings.
    EDIT_AT_RISK = auto()
    EDIT_STAYS = auto()
    LEFT_OVER = auto()
    # It is not the stack's business.
    IGNORED = auto()


OUTCOMES = {
    (Origin.CONFIG, Removal.NOW): Outcome.CHANGES,
    (Origin.CONFIG, Removal.NEXT_UPDATE): Outcome.IGNORED,
    (Origin.CONFIG, Removal.NEVER): Outcome.IGNORED,
    (Origin.HAND, Removal.NOW): Outcome.EDIT_LOST,
    (Origin.HAND, Removal.NEXT_UPDATE): Outcome.EDIT_AT_RISK,
    (Origin.HAND, Removal.NEVER): Outcome.EDIT_STAYS,
    (Origin.RELEASE, Removal.NOW): Outcome.CHANGES,
    (Origin.RELEASE, Removal.NEXT_UPDATE): Outcome.LEFT_OVER,
    (Origin.RELEASE, Removal.NEVER): Outcome.LEFT_OVER,
    (Origin.CLUSTER, Removal.NOW): Outcome.CHANGES,
    (Origin.CLUSTER, Removal.NEXT_UPDATE): Outcome.IGNORED,
    (Origin.CLUSTER, Removal.NEVER): Outcome.IGNORED,
}
