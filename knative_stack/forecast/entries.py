"""Refer to a large `manifests` entry, such as cert-manager's release file, by its name instead of its objects."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from knative_stack.changes import Action
from knative_stack.errors import count
from knative_stack.forecast.planned import PlannedChange
from knative_stack.kube.objects import Obj, ObjectRef, labels

# Up to this many objects are named one by one.
MOST_NAMED = 8

_VERSION_LABEL = "app.kubernetes.io/version"


@dataclass(frozen=True)
class LargeEntry:
    name: str
    objects: list[ObjectRef]
    # The versions that most of its declared objects, and most of its live ones, are labelled with.
    version: str | None
    live_version: str | None
    # Whether this change creates most of its objects, for the first time on this cluster.
    is_new: bool

    @property
    def product(self) -> str:
        """The name to put before a version number. An entry that has no `name` is called by its file."""
        return re.sub(r"\.(ya?ml|json)$", "", self.name)

    @property
    def changes_version(self) -> bool:
        return self.version is not None and self.live_version not in (None, self.version)


def large_entries(planned: PlannedChange) -> dict[str, LargeEntry]:
    """Return the entries that declare too many objects to name them all, by name."""
    desired, live = planned.desired, planned.live
    by_name: dict[str, list[ObjectRef]] = {}
    for ref, name in desired.entries.items():
        by_name.setdefault(name, []).append(ref)
    installed_before = live.receipt.objects if live.receipt else {}
    entries = {}
    for name, refs in by_name.items():
        if len(refs) > MOST_NAMED:
            new = [ref for ref in refs if planned.changes.action(ref) == Action.CREATE]
            entries[name] = LargeEntry(
                name,
                refs,
                version=_common_version([desired.objects[ref] for ref in refs if ref in desired.objects]),
                live_version=_common_version([live.objects[ref] for ref in refs if ref in live.objects]),
                is_new=2 * len(new) > len(refs) and not any(ref in installed_before for ref in refs),
            )
    return entries


def by_entry(refs: Iterable[ObjectRef], entries: dict[str, LargeEntry]) -> list[str]:
    """Return the objects' names, with several objects of one large entry as "12 objects of cert-manager"."""
    entry_of = {ref: name for name, entry in entries.items() for ref in entry.objects}
    groups: dict[str | ObjectRef, list[ObjectRef]] = {}
    for ref in refs:
        groups.setdefault(entry_of.get(ref, ref), []).append(ref)
    return [f"{count(len(own), 'object')} of {key}" if own[1:] else str(own[0]) for key, own in groups.items()]


def _common_version(objects: list[Obj]) -> str | None:
    """Return the version that more than half of the objects are labelled with, without a leading "v"."""
    for version, number in Counter(labels(obj).get(_VERSION_LABEL) for obj in objects).most_common(1):
        if version and 2 * number > len(objects):
            return re.sub(r"^v(?=\d)", "", version)
    return None
