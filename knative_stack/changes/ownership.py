"""Who set a field, by the object's `managedFields`."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from knative_stack.kube.bookkeeping import FIELD_MANAGER
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import Item, Path

# When it updates an object, Pulumi's provider first takes over the managers whose names start like this.
_TAKEN_OVER = ("kubectl", "before-first-apply")


class Manager(NamedTuple):
    name: str
    # Such as `scale` or `status`. What was written through a subresource is never taken over.
    subresource: str


@dataclass(frozen=True)
class Ownership:
    managers: tuple[Manager, ...] = ()
    # The value around the field that is owned, and replaced, only as a whole.
    whole: Path | None = None

    @property
    def ours(self) -> bool:
        """Whether the stack is one of its managers."""
        return any(manager.name == FIELD_MANAGER for manager in self.managers)

    @property
    def has_other_managers(self) -> bool:
        return any(manager.name != FIELD_MANAGER for manager in self.managers)

    @property
    def by_hand(self) -> bool:
        """Whether kubectl, and nothing else, set it."""
        return bool(self.managers) and all(manager.name.startswith(_TAKEN_OVER) for manager in self.managers)

    @property
    def removable(self) -> bool:
        """Whether an update leaves the stack its only manager, and so removes it unless it is declared."""
        names = (FIELD_MANAGER, *_TAKEN_OVER)
        return bool(self.managers) and all(m.name.startswith(names) and not m.subresource for m in self.managers)

    def __str__(self) -> str:
        return FIELD_MANAGER if self.ours else " and ".join(sorted({manager.name for manager in self.managers}))


def ownership(live: Obj, path: Path) -> Ownership:
    """The managers of the field itself or, if it has none, of the nearest value around it that is owned whole."""
    by_depth: dict[int, list[Manager]] = {}
    for entry in live["metadata"].get("managedFields", []):
        if depth := _owned_depth(entry.get("fieldsV1"), path):
            by_depth.setdefault(depth, []).append(Manager(entry["manager"], entry.get("subresource", "")))
    deepest = max(by_depth, default=len(path))
    return Ownership(tuple(by_depth.get(deepest, ())), path[:deepest] if deepest < len(path) else None)


def _owned_depth(fields: Obj | None, path: Path) -> int:
    """How many steps of the path lead to something that the manager owns; 0 if none do."""
    for depth, step in enumerate(path):
        if fields is None:
            return 0
        if fields == {}:
            return depth
        fields = _child(fields, step)
    return 0 if fields is None else len(path)


def _child(fields: Obj, step: str | Item) -> Obj | None:
    """`managedFields` writes a field as `f:NAME`, and a list's item as `k:` and the JSON of its keys."""
    if isinstance(step, str):
        return fields.get(f"f:{step}")
    for key, child in fields.items():
        if key.startswith("k:") and json.loads(key.removeprefix("k:")).get(step.key) == step.value:
            return dict(child)
    return None
