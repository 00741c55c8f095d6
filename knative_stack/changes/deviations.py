"""Where a live object is not as declared. Defaults, run-time fields and the stack's own marks do not count."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from knative_stack.changes.ownership import Ownership, ownership
from knative_stack.kube.bookkeeping import PREFIXES
from knative_stack.kube.defaults import normalized
from knative_stack.kube.objects import Obj, canonical_json
from knative_stack.kube.paths import Path, differences, get, put_all
from knative_stack.kube.runtime import CLUSTER_IP, injected_fields
from knative_stack.parts import runtime_fields

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class Deviation:
    """One field whose live value is not the wanted one. None stands for no value."""

    path: Path
    live: Any
    wanted: Any
    owner: Ownership
    # The config does not contradict the live value: it declares nothing here, or only the start of this list.
    addition: bool = False
    # It is part of a declared value that any write replaces whole.
    in_atomic_value: bool = False
    # The path is a list's, and the values are the names of its items in order.
    reordered: bool = False


def deviations(live: Obj, wanted: Obj, skipped: Collection[Path] = ()) -> Iterator[Deviation]:
    """Every field in which the two differ, outside the `skipped` paths."""
    written_at_run_time = [*runtime_fields(wanted), *injected_fields(live)]
    undeclared = [path for path in written_at_run_time if not _is_declared(path, live, wanted)]
    # An object reads the same in each of its API versions.
    hidden = {("apiVersion",): wanted["apiVersion"], **dict.fromkeys([*skipped, *undeclared, *_marks(live)])}
    have, want = (normalized(put_all(obj, hidden)) for obj in (live, wanted))
    for path, orders in differences(have, want):
        old, new = get(live, path), get(wanted, path)
        if orders:
            yield Deviation(path, *orders, Ownership(), reordered=True)
        elif new is None or (isinstance(new, list) and covers(old, new)):
            yield addition(live, wanted, path)
        # A default that depends on another field can move while this value stays.
        elif canonical_json(old) != canonical_json(new):
            yield Deviation(path, old, new, ownership(live, path))


def addition(live: Obj, wanted: Obj, path: Path) -> Deviation:
    """The deviation of a field that the live object has beyond what is declared."""
    owner, declared = ownership(live, path), get(wanted, path)
    in_declared_whole = owner.whole is not None and get(wanted, owner.whole) is not None
    in_atomic_value = declared is not None or in_declared_whole
    return Deviation(path, get(live, path), declared, owner, addition=True, in_atomic_value=in_atomic_value)


def covers(live: Any, wanted: Any) -> bool:
    """Whether `live` has all of `wanted`, as Pulumi compares: declared fields only, and lists by position."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(covers(live.get(key), item) for key, item in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) >= len(wanted) and all(map(covers, live, wanted))
    # To Python, 0 equals False.
    return wanted is None or (live == wanted and isinstance(live, bool) == isinstance(wanted, bool))


def _is_declared(path: Path, live: Obj, wanted: Obj) -> bool:
    """Whether a manifest declares this run-time field after all. A cluster IP counts also if it once did."""
    return bool(get(wanted, path)) or (path == CLUSTER_IP and ownership(live, path).ours)


def _marks(live: Obj) -> Iterator[Path]:
    for field in ("labels", "annotations"):
        for key in live["metadata"].get(field) or ():
            if key.startswith(PREFIXES) or key == _LAST_APPLIED:
                yield ("metadata", field, key)
