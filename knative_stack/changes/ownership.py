"""Who set a field, by the object's `managedFields`."""

import json
from dataclasses import dataclass

from knative_stack.kube.bookkeeping import FIELD_MANAGER
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import Item, Path

# At an object's update, Pulumi's provider takes over the managers whose names start like this.
_TAKEN_OVER = ("kubectl", "before-first-apply")


@dataclass(frozen=True)
class Ownership:
    # Each manager's name, and the subresource that it wrote through.
    managers: tuple[tuple[str, str], ...] = ()
    # The value around the field that is owned, and replaced, only as a whole.
    whole: Path | None = None

    @property
    def ours(self) -> bool:
        return any(name == FIELD_MANAGER for name, _ in self.managers)

    @property
    def by_hand(self) -> bool:
        return bool(self.managers) and all(name.startswith(_TAKEN_OVER) for name, _ in self.managers)

    @property
    def removable(self) -> bool:
        """Whether the provider's takeover leaves us its only owner."""
        names = (FIELD_MANAGER, *_TAKEN_OVER)
        return bool(self.managers) and all(name.startswith(names) and not via for name, via in self.managers)

    def __str__(self) -> str:
        return FIELD_MANAGER if self.ours else " and ".join(sorted({name for name, _ in self.managers}))


def ownership(live: Obj, path: Path) -> Ownership:
    by_depth: dict[int, list[tuple[str, str]]] = {}
    for entry in live["metadata"].get("managedFields", []):
        if depth := _depth(entry.get("fieldsV1"), path):
            by_depth.setdefault(depth, []).append((entry["manager"], entry.get("subresource", "")))
    deepest = max(by_depth, default=len(path))
    return Ownership(tuple(by_depth.get(deepest, ())), path[:deepest] if deepest < len(path) else None)


def _depth(fields: Obj | None, path: Path) -> int:
    """How many steps of the path lead to something that the manager owns; 0 if none do."""
    for depth, step in enumerate(path):
        if not fields:
            return depth if fields == {} else 0
        fields = _child(fields, step)
    return len(path) if fields is not None else 0


def _child(fields: Obj, step: str | Item) -> Obj | None:
    if isinstance(step, str):
        return fields.get(f"f:{step}")
    keyed = ((json.loads(key[2:]), child) for key, child in fields.items() if key.startswith("k:"))
    return next((child for keys, child in keyed if keys.get(step.key) == step.value), None)
