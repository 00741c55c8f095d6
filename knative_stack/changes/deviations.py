"""Where a live object is not as declared. Defaults, run-time fields and bookkeeping do not count."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from knative_stack.changes.ownership import Ownership, ownership
from knative_stack.kube.bookkeeping import PREFIXES
from knative_stack.kube.defaults import Table, counts_when_empty, essence
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import Path, by_item, get, put
from knative_stack.kube.runtime import runtime_fields

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class Deviation:
    path: Path
    live: Any
    wanted: Any
    owner: Ownership
    # The live object has all that is declared here, and more.
    addition: bool = False
    # It is part of a declared value that any write replaces whole.
    replaced: bool = False
    # The path is a list's, and the values are the names of its items in order.
    reordered: bool = False


def deviations(live: Obj, wanted: Obj, knative: Table | None = None) -> Iterator[Deviation]:
    hidden = [("apiVersion",), *runtime_fields(wanted), *_bookkeeping(live)]
    have, want = (reduce(lambda o, path: put(o, path, None), hidden, essence(obj, knative)) for obj in (live, wanted))
    for path, orders in _differing(have, want, ()):
        old, new, owner = get(live, path), get(wanted, path), ownership(live, path)
        if orders:
            yield Deviation(path, *orders, Ownership(), reordered=True)
        elif new is None or (isinstance(new, list) and covers(old, new)):
            replaced = new is not None or (owner.whole is not None and get(wanted, owner.whole) is not None)
            yield Deviation(path, old, new, owner, addition=True, replaced=replaced)
        elif old != new:  # Else a default that depends on another field has moved, and this value has not.
            yield Deviation(path, old, new, owner)


def covers(live: Any, wanted: Any) -> bool:
    """Whether Pulumi sees no drift. It compares declared fields only, and lists by position."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(covers(live.get(key), item) for key, item in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) >= len(wanted) and all(map(covers, live, wanted))
    return wanted is None or bool(live == wanted)


def _bookkeeping(live: Obj) -> Iterator[Path]:
    for field in ("labels", "annotations"):
        keys = live["metadata"].get(field) or ()
        yield from (("metadata", field, key) for key in keys if key.startswith(PREFIXES) or key == _LAST_APPLIED)


def _differing(have: Any, want: Any, path: Path) -> Iterator[tuple[Path, tuple[list[Any], list[Any]] | None]]:
    if have == want:
        return
    if isinstance(have, dict | None) and isinstance(want, dict | None):
        if not have and not want and counts_when_empty(path[-1]):
            yield path, None
        for key in (want or {}) | (have or {}):
            yield from _differing(get(have, (key,)), get(want, (key,)), (*path, key))
        return
    old, new = (by_item(path[-1], [] if value is None else value) for value in (have, want))
    if old is None or new is None:
        yield path, None
        return
    for item in new | old:
        if item in old and item in new:
            yield from _differing(old[item], new[item], (*path, item))
        else:
            yield (*path, item), None
    orders = [item.value for item in old if item in new], [item.value for item in new if item in old]
    if orders[0] != orders[1]:
        yield path, orders
