"""Find who wrote a field, from the object's `managedFields`. The differ and the dry-run check share these rules."""

import json
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from knative_stack.kube.bookkeeping import FIELD_MANAGER
from knative_stack.kube.declared_fields import was_declared
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import Item, Path

# The Knative Operator's field manager. It applies what a person wrote into a KnativeServing.
MANIFESTIVAL = "manifestival"
# The field managers of the tools with which people edit objects. A browser's edit is recorded as `Mozilla`.
_PEOPLES_PREFIXES = ("kubectl", "before-first-apply")
_PEOPLES_TOOLS = ("kn", "k9s", "oc", "dashboard", "headlamp", "node-fetch", "Mozilla", MANIFESTIVAL)
# The executor puts this before a manager's name, so that Pulumi's provider does not take over its fields.
KEPT_PREFIX = "kept:"


class Writer(Enum):
    """Where the value of a live field comes from."""

    # The stack declared the field when it last wrote the object.
    STACK = auto()
    # Someone set it with kubectl or a similar tool.
    PERSON = auto()
    # Any other field manager set it.
    CONTROLLER = auto()
    # Nobody sent it: it is a default of the API server, or an admission webhook or policy added it.
    ADMISSION = auto()


class Manager(NamedTuple):
    name: str
    # Such as `scale` or `status`.
    subresource: str
    # `Apply` or `Update`.
    operation: str = ""
    # When it last wrote any field. Kubernetes' timestamps can be compared as strings.
    time: str = ""

    @property
    def is_person(self) -> bool:
        return self.name.startswith(_PEOPLES_PREFIXES) or self.name in _PEOPLES_TOOLS

    @property
    def is_our_apply(self) -> bool:
        """Whether it is the stack's server-side apply. The provider's update of a CRD counts as another manager."""
        return (self.name, self.operation) == (FIELD_MANAGER, "Apply")


@dataclass(frozen=True)
class Ownership:
    managers: tuple[Manager, ...] = ()
    # The atomic list or mapping around the field. Kubernetes tracks and replaces such a value only as a whole.
    whole: Path | None = None

    @property
    def ours(self) -> bool:
        """Whether the stack is one of the managers."""
        return any(manager.name == FIELD_MANAGER for manager in self.managers)

    @property
    def ours_by_name(self) -> bool:
        """Whether the stack owns the field itself, and not only an atomic value that contains it."""
        return self.ours and self.whole is None

    @property
    def has_other_managers(self) -> bool:
        return any(manager.name != FIELD_MANAGER for manager in self.managers)

    @property
    def writer_of_additions(self) -> Writer:
        """Where a value comes from that has these managers, and that the stack did not declare."""
        if self.ours or not self.managers:
            return Writer.ADMISSION
        return Writer.PERSON if all(manager.is_person for manager in self.managers) else Writer.CONTROLLER

    def __str__(self) -> str:
        return FIELD_MANAGER if self.ours else " and ".join(sorted({manager.name for manager in self.managers}))


def writer_of(live: Obj, path: Path) -> Writer:
    """Return where the live value at the path comes from."""
    owner = ownership(live, path)
    if owner.ours_by_name:
        return Writer.STACK
    # Inside an atomic value, `managedFields` cannot tell our fields from those that were added to them.
    declared = was_declared(live, path) if owner.whole else False
    if declared or (owner.ours and declared is None):
        return Writer.STACK
    return owner.writer_of_additions


def ownership(live: Obj, path: Path) -> Ownership:
    """Return the managers of the field or, if it has none, of the nearest atomic value around it."""
    by_depth: dict[int, list[Manager]] = {}
    entries = live["metadata"].get("managedFields", [])
    for entry in entries:
        if depth := _owned_depth(entry.get("fieldsV1"), path):
            by_depth.setdefault(depth, []).append(manager_of(entry))
    deepest = max(by_depth, default=len(path))
    if deepest < len(path) and any(_owns_parts_of(entry.get("fieldsV1"), path[:deepest]) for entry in entries):
        # The mapping is not atomic. Its manager has created it, and has lost all the fields in it to others.
        return Ownership()
    return Ownership(tuple(by_depth.get(deepest, ())), path[:deepest] if deepest < len(path) else None)


def managers_of(live: Obj) -> list[Manager]:
    """Return every manager of the object, without those that write only its status."""
    managers = map(manager_of, live["metadata"].get("managedFields", []))
    return [manager for manager in managers if manager.subresource != "status"]


def manager_names(live: Obj) -> list[str]:
    """Return the name of every field manager of the object."""
    return [manager_of(entry).name for entry in live["metadata"].get("managedFields", [])]


def last_writer(live: Obj) -> Manager | None:
    """Return who wrote the object last, apart from its status."""
    return max(managers_of(live), key=lambda manager: manager.time, default=None)


def manager_of(entry: Obj) -> Manager:
    """Return the manager of one entry of `managedFields`."""
    name = entry["manager"].removeprefix(KEPT_PREFIX)
    return Manager(name, *(entry.get(key, "") for key in ("subresource", "operation", "time")))


def written_by_us(live: Obj) -> bool:
    """Return whether the stack is a field manager of the object. Its label is no proof: controllers copy labels."""
    return FIELD_MANAGER in manager_names(live)


def fields_key(fields: Obj, step: str | Item) -> str | None:
    """Return the step's key in a `fieldsV1` tree: `f:NAME` for a field, and `k:` with its keys for a list item."""
    if isinstance(step, str):
        return f"f:{step}"
    items = (key for key in fields if key.startswith("k:"))
    return next((key for key in items if json.loads(key.removeprefix("k:")).get(step.key) == step.value), None)


def _owns_parts_of(fields: Obj | None, path: Path) -> bool:
    """Whether the manager owns single fields inside the value at the path."""
    for step in path:
        key = fields_key(fields, step) if fields else None
        fields = fields.get(key) if fields and key else None
    return bool(fields)


def _owned_depth(fields: Obj | None, path: Path) -> int:
    """Return how many steps of the path lead to something that the manager owns, or 0 if none do."""
    for depth, step in enumerate(path):
        if fields is None:
            return 0
        if fields == {}:
            return depth
        key = fields_key(fields, step)
        fields = fields.get(key) if key else None
    return 0 if fields is None else len(path)
