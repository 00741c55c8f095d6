"""Who set a field, by the object's `managedFields`."""

import copy
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from knative_stack.kube.bookkeeping import FIELD_MANAGER
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import Item, Path, put_all

# When it updates an object, Pulumi's provider first takes over the managers whose names start like this.
_TAKEN_OVER_BY_PULUMI = ("kubectl", "before-first-apply")
# The Knative Operator's. `with_claims` renames it, so that its fields go the way of kubectl's.
MANIFESTIVAL = "manifestival"
_TAKEN_OVER = (*_TAKEN_OVER_BY_PULUMI, MANIFESTIVAL)
# Other tools with which people edit objects. The provider leaves their fields alone.
_EDITORS = ("kn", "k9s")
_OUR_ENTRY = (FIELD_MANAGER, "Apply")


class Manager(NamedTuple):
    name: str
    # Such as `scale` or `status`. What was written through a subresource is never taken over.
    subresource: str
    # `Apply` or `Update`, and when it last wrote any field, in Kubernetes' form, which sorts as time does.
    operation: str = ""
    time: str = ""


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
    def ours_by_name(self) -> bool:
        """Whether the stack set this very field, and not only a value around it."""
        return self.ours and self.whole is None

    @property
    def has_other_managers(self) -> bool:
        return any(manager.name != FIELD_MANAGER for manager in self.managers)

    @property
    def by_hand(self) -> bool:
        """Whether kubectl or its like, and nothing else, set it."""
        return bool(self.managers) and all(m.name.startswith(_TAKEN_OVER) or m.name in _EDITORS for m in self.managers)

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
            by_depth.setdefault(depth, []).append(_manager(entry))
    deepest = max(by_depth, default=len(path))
    return Ownership(tuple(by_depth.get(deepest, ())), path[:deepest] if deepest < len(path) else None)


def manager_names(live: Obj) -> list[str]:
    """The names of all that have written any field of the object."""
    return [entry["manager"] for entry in live["metadata"].get("managedFields", [])]


def last_writer(live: Obj) -> Manager | None:
    """Who wrote the object last, other than its status."""
    managers = map(_manager, live["metadata"].get("managedFields", []))
    return max((each for each in managers if each.subresource != "status"), key=lambda each: each.time, default=None)


def _manager(entry: Obj) -> Manager:
    return Manager(entry["manager"], *(entry.get(key, "") for key in ("subresource", "operation", "time")))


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
    key = _key(fields, step)
    return fields.get(key) if key else None


def _key(fields: Obj, step: str | Item) -> str | None:
    """`managedFields` writes a field as `f:NAME`, and a list's item as `k:` and the JSON of its keys."""
    if isinstance(step, str):
        return f"f:{step}"
    items = (key for key in fields if key.startswith("k:"))
    return next((key for key in items if json.loads(key.removeprefix("k:")).get(step.key) == step.value), None)


def with_claims(live: Obj, paths: Iterable[Path]) -> Obj:
    """The object with these fields made ours alone in its `managedFields`. Our next apply then removes them."""
    entries: list[Obj] = copy.deepcopy(live["metadata"].get("managedFields", []))
    for entry in entries:
        if entry["manager"] == MANIFESTIVAL:
            entry["manager"] = f"kubectl-{MANIFESTIVAL}"
    ours = next((each for each in entries if (each["manager"], each.get("operation")) == _OUR_ENTRY), None)
    if ours is None:
        ours = {"manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": live["apiVersion"]}
        entries.append(ours)
    ours.setdefault("fieldsType", "FieldsV1")
    for path in paths:
        keys = _keys_of(path, [entry.get("fieldsV1") or {} for entry in entries])
        for entry in entries:
            entry["fieldsV1"] = _without(entry.get("fieldsV1") or {}, keys)
        node = ours["fieldsV1"]
        for key in keys:
            node = node.setdefault(key, {})
    return put_all(live, {("metadata", "managedFields"): [entry for entry in entries if entry.get("fieldsV1")]})


def _keys_of(path: Path, trees: list[Obj]) -> list[str]:
    """The path as `managedFields` writes it. It is empty for a list's item that nobody owns, whose keys are unknown."""
    keys = []
    for step in path:
        key = next(filter(None, (_key(fields, step) for fields in [*trees, {}])), None)
        if key is None:
            return []
        keys.append(key)
        trees = [fields[key] for fields in trees if key in fields]
    return keys


def _without(fields: Obj, keys: list[str]) -> Obj:
    """The tree without that branch. A node that is left empty goes too, since it would stand for a whole value."""
    if not keys or keys[0] not in fields:
        return fields
    first, *rest = keys
    inner = _without(fields[first], rest) if rest else {}
    others = {key: value for key, value in fields.items() if key != first}
    is_whole_value = bool(rest) and not fields[first]
    return others | {first: inner} if inner or is_whole_value else others


def written_by_us(live: Obj) -> bool:
    """Whether our field manager has written the object. The label does not tell, since controllers copy labels."""
    return FIELD_MANAGER in manager_names(live)


def versions_written(live: Obj | None) -> set[str]:
    """The API versions in which we wrote the object."""
    entries = live["metadata"].get("managedFields", []) if live else []
    return {entry["apiVersion"] for entry in entries if entry["manager"] == FIELD_MANAGER}
