"""Where a live object is not as declared. Defaults, run-time fields and bookkeeping do not count."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from knative_stack.changes.ownership import Ownership, ownership
from knative_stack.kube.bookkeeping import PREFIXES
from knative_stack.kube.defaults import Table, essence
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import Path, differences, get, put_all
from knative_stack.kube.runtime import CLUSTER_IP, runtime_fields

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
    undeclared = [path for path in runtime_fields(wanted) if not _is_declared(path, live, wanted)]
    hidden = {("apiVersion",): wanted["apiVersion"], **dict.fromkeys([*undeclared, *_bookkeeping(live)])}
    have, want = (essence(put_all(obj, hidden), knative) for obj in (live, wanted))
    for path, orders in differences(have, want):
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


def _is_declared(path: Path, live: Obj, wanted: Obj) -> bool:
    """A manifest may declare what is otherwise written at run time. To drop a cluster IP replaces the Service."""
    return bool(get(wanted, path)) or (path == CLUSTER_IP and ownership(live, path).ours)


def _bookkeeping(live: Obj) -> Iterator[Path]:
    for field in ("labels", "annotations"):
        keys = live["metadata"].get(field) or ()
        yield from (("metadata", field, key) for key in keys if key.startswith(PREFIXES) or key == _LAST_APPLIED)
