"""Which writes may happen. Each method returns if the write may, and raises StoppedError with a way on if not."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from http import HTTPStatus

from knative_stack.cluster.client import ApiError, Client
from knative_stack.errors import StackError
from knative_stack.kube.bookkeeping import FIELD_MANAGER, PREFIXES
from knative_stack.kube.display import as_shown, masked, short_path
from knative_stack.kube.objects import SECRET, Obj, ObjectRef
from knative_stack.kube.paths import Path, get, overlap, put, show
from knative_stack.referee import trial
from knative_stack.referee.fields import Difference, differences

_ANNOTATIONS: Path = ("metadata", "annotations")
_LAST_APPLIED: Path = (*_ANNOTATIONS, "kubectl.kubernetes.io/last-applied-configuration")
_MOST_SHOWN = 6
_RUN_AGAIN = "Run `up` again: its report then has what is there now."
HOW_TO_UNINSTALL = "To remove the install, set knative-stack:uninstall: true and run `pulumi up`."


class StoppedError(StackError):
    """A write that the report does not cover. It has not happened."""


class Listed(Enum):
    """What the report says of an object."""

    NOTHING = auto()
    CREATION = auto()
    WRITE = auto()
    REPLACEMENT = auto()
    DELETION = auto()


@dataclass(frozen=True)
class Entry:
    """The report's entry for one object."""

    listed: Listed = Listed.NOTHING
    # The object as the gate read it, and as it is declared. Either may be missing.
    seen: Obj | None = None
    declared: Obj | None = None
    # The fields that may change.
    paths: Sequence[Path] = ()
    # The provider sends the live values of these, whatever its inputs are.
    pinned: Sequence[Path] = ()
    # Pinned fields that must be as a new object would have them.
    assumed: Sequence[Path] = ()
    # What the config calls the object.
    target: str = ""
    # What to do about an unlisted change, where the config has no say in the object.
    way_on: str = ""


@dataclass(frozen=True)
class Referee:
    client: Client
    entries: Mapping[ObjectRef, Entry] = field(default_factory=dict)

    def permit_write(self, live: Obj | None, sent: Obj, *, is_update: bool) -> Obj | None:
        """Judge a create or an update of the object that is `live` now. Return what it would become, if it exists."""
        ref = ObjectRef.of(sent)
        entry = self.entries.get(ref, Entry())
        if live is None:
            if entry.listed not in (Listed.CREATION, Listed.REPLACEMENT):
                raise StoppedError(f"Pulumi would create {ref}, which the report does not list.\n  {_RUN_AGAIN}")
            return None
        seen = entry.seen or {"metadata": {"uid": live["metadata"]["uid"]}}
        edits = differences(seen, live)
        if seen["metadata"]["uid"] != live["metadata"]["uid"] or (edits and _editors(seen, live)):
            raise _edited(ref, _editors(seen, live), edits)
        if is_update:
            for path in entry.pinned:
                sent = put(sent, path, get(live, path))
        after = trial.result_of_write(self.client, live, sent, is_update=is_update)
        effects = differences(live, after)
        if overwritten := [edit for edit in edits if edit.after is not None and _touches(effects, edit.path)]:
            raise _edited(ref, [], overwritten)
        if unlisted := [each for each in differences(live, after, entry.paths) if _must_be_listed(each, sent, entry)]:
            raise _unlisted(ref, entry, unlisted)
        self._check_assumptions(entry, live, sent)
        return after

    def permit_deletion(self, ref: ObjectRef, live: Obj | None) -> None:
        """Judge the deletion of the object that is `live` now. There is no harm in deleting one that is gone."""
        entry = self.entries.get(ref, Entry())
        if live is None:
            return
        if entry.seen is None or entry.listed not in (Listed.DELETION, Listed.REPLACEMENT):
            raise unlisted_deletion(ref)
        edits = differences(entry.seen, live)
        editors = _editors(entry.seen, live)
        if entry.seen["metadata"]["uid"] != live["metadata"]["uid"] or (edits and editors):
            raise _edited(ref, editors, edits)

    def _check_assumptions(self, entry: Entry, live: Obj, sent: Obj) -> None:
        """Raise if pinning a field keeps a value that the declaration no longer gives."""
        if not entry.assumed or not entry.declared:
            return
        # A Secret is declared with placeholders for its encrypted values.
        new, values = None, {"data": sent.get("data", {})} if ObjectRef.of(live).type == SECRET else {}
        with _unless_forbidden():
            new = trial.as_new(self.client, entry.declared | values)
        if new and (stale := [path for path in entry.assumed if get(new, path) != get(live, path)]):
            raise StoppedError(
                f"{ObjectRef.of(live)}: the config changes {', '.join(map(short_path, stale))}, which needs a new "
                "object, and the report does not say so. It was not touched.\n"
                "  Declare the value that it has, or take the object out of the config for one `up`."
            )


def unlisted_deletion(ref: ObjectRef) -> StoppedError:
    return StoppedError(
        f"Pulumi would delete or replace {ref}, which the report does not list. It was not touched.\n"
        "  To delete it, take it out of the config and run `up`, without --replace.\n"
        f"  {HOW_TO_UNINSTALL}"
    )


@contextlib.contextmanager
def _unless_forbidden() -> Iterator[None]:
    """A quota may have no room for a second object, which says nothing against the first."""
    try:
        yield
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise


def _must_be_listed(effect: Difference, sent: Obj, entry: Entry) -> bool:
    """Whether the effect is more than bookkeeping, and more than the server's own filling in."""
    is_annotation = effect.path[:-1] == _ANNOTATIONS
    is_mark = effect.path[0] == "metadata" and str(effect.path[-1]).startswith(PREFIXES)
    declared = get(sent, effect.path)
    if entry.listed == Listed.NOTHING:
        return effect.path != _LAST_APPLIED and (effect.before is not None or declared is not None)
    if is_mark or effect.path == _LAST_APPLIED:
        return False
    if effect.before is None:
        return bool(declared) and entry.listed != Listed.CREATION
    # Admission keeps notes in annotations, such as who wrote last.
    return not (is_annotation and declared is None and effect.after is not None)


def _touches(effects: Iterable[Difference], path: Path) -> bool:
    return any(overlap(effect.path, path) for effect in effects)


def _editors(seen: Obj, live: Obj) -> list[str]:
    """Who has written the object since it was `seen`, other than the controllers that had written it before."""
    earlier = seen["metadata"].get("managedFields", [])
    writes = {(entry["manager"], entry.get("time")) for entry in earlier}
    controllers = {FIELD_MANAGER} | {name for name, _ in writes if not name.startswith("kubectl")}
    later = (e for e in live["metadata"].get("managedFields", []) if e.get("subresource") != "status")
    return sorted({e["manager"] for e in later if (e["manager"], e.get("time")) not in writes} - controllers)


def _edited(ref: ObjectRef, editors: list[str], edits: list[Difference]) -> StoppedError:
    by = f" by {' and '.join(editors)}" if editors else ""
    fields = ", ".join(short_path(edit.path) for edit in edits[:_MOST_SHOWN])
    return StoppedError(
        f"{ref} was edited{by} after the report was made: {fields}. It was not touched.\n  {_RUN_AGAIN}"
    )


def _unlisted(ref: ObjectRef, entry: Entry, effects: list[Difference]) -> StoppedError:
    lines = []
    for path, before, after in effects[:_MOST_SHOWN]:
        lines.append(
            f"    {short_path(path)}   {as_shown(masked(ref, path, before))} → {as_shown(masked(ref, path, after))}"
        )
    if entry.way_on:
        way_on = entry.way_on
    elif entry.listed == Listed.NOTHING:
        way_on = "Declare the values that it has, or remove by hand what should go. Then run `up` again."
    else:
        discards = [{"target": entry.target or str(ref), "path": show(effect.path, quote=False)} for effect in effects]
        way_on = f"To keep these values, declare them. To give them up: knative-stack:discard: {json.dumps(discards)}"
    start = f"Pulumi would update {ref} in ways that the report does not list. It was not touched."
    return StoppedError("\n".join([start, *lines, f"  {way_on}"]))
