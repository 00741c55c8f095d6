"""Where a live object is not as declared. Run-time fields and the stack's own metadata do not count."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from knative_stack.kinds import is_extended_by_controllers, normalized
from knative_stack.knative.catalog import handed_over, runtime_fields
from knative_stack.knative.eventing.bindings import bound_fields
from knative_stack.kube.bookkeeping import is_bookkeeping
from knative_stack.kube.declared_fields import was_declared
from knative_stack.kube.objects import Obj, ObjectRef, digest
from knative_stack.kube.ownership import Ownership, ownership
from knative_stack.kube.paths import Item, Path, differences, get, put_all, within
from knative_stack.kube.quantity import is_quantity, value_of
from knative_stack.kube.runtime import CLUSTER_IP, injected_fields, placeholder_bundles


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
    # By the table of defaults, the two values come to the same. A report may fold it away, and nothing else follows.
    foldable: bool = False

    @property
    def fingerprint(self) -> str:
        return digest([self.path, self.wanted, self.live])[:12]


def deviations(live: Obj, wanted: Obj, skipped: Collection[Path] = ()) -> Iterator[Deviation]:
    """Every field in which the two differ, outside the `skipped` paths."""
    written_at_run_time = [*runtime_fields(wanted), *injected_fields(live), *bound_fields(live)]
    undeclared = [path for path in written_at_run_time if not _is_declared(path, live, wanted)]
    undeclared += handed_over(ObjectRef.of(wanted)) + placeholder_bundles(wanted)
    # An object reads the same in each of its API versions.
    hidden = {
        ("apiVersion",): wanted["apiVersion"],
        **dict.fromkeys([*undeclared, *_bookkeeping_paths(live), *_bookkeeping_paths(wanted)]),
    }
    have, want = (put_all(obj, hidden) for obj in (live, wanted))
    found = [each for each in differences(have, want) if not any(within(each[0], path) for path in skipped)]
    if not found:
        return
    plain_live, plain_wanted = normalized(have), normalized(want)
    for path, orders in found:
        old, new = get(have, path), get(want, path)
        if orders:
            yield Deviation(path, *orders, Ownership(), reordered=True)
            continue
        # An item of a list is no default, even where its name is one.
        foldable = get(plain_live, path) == get(plain_wanted, path) and not isinstance(path[-1], Item)
        if foldable and new is None and old in ({}, []):
            continue
        if new is None or _has_more_items(live, path, old, new):
            yield replace(addition(live, wanted, path), live=old, foldable=foldable)
        else:
            # The table may excuse an empty value or a spelling, and never a declared value that is missing.
            makes_a_mapping = get(have, path[:-1]) is None and get(plain_wanted, path[:-1]) is not None
            foldable = foldable and covers(old, new, as_stored=True) and not makes_a_mapping
            yield Deviation(path, old, new, ownership(live, path), foldable=foldable)


def addition(live: Obj, wanted: Obj, path: Path) -> Deviation:
    """The deviation of a field that the live object has beyond what is declared."""
    owner, declared = ownership(live, path), get(wanted, path)
    in_declared_whole = owner.whole is not None and get(wanted, owner.whole) not in (None, {})
    # An atomic value that leaves the config is removed as a whole too, with what someone has added to it.
    in_dropped_whole = owner.whole is not None and not owner.ours and bool(was_declared(live, owner.whole))
    in_atomic_value = declared is not None or in_declared_whole or in_dropped_whole
    return Deviation(path, get(live, path), declared, owner, addition=True, in_atomic_value=in_atomic_value)


def covers(live: Any, wanted: Any, *, as_stored: bool = False) -> bool:
    """Whether `live` has all of `wanted`, comparing only the declared fields, and lists by position.

    With `as_stored`, it may have anything for a zero value, which often means "not set", and may respell a quantity.
    """
    if as_stored and not wanted:
        return True
    if isinstance(wanted, dict):
        has = live if isinstance(live, dict) else {}
        is_mapping = as_stored or isinstance(live, dict)
        return is_mapping and all(covers(has.get(key), item, as_stored=as_stored) for key, item in wanted.items())
    if isinstance(wanted, list):
        if not isinstance(live, list) or len(live) < len(wanted):
            return False
        return all(covers(have, want, as_stored=as_stored) for have, want in zip(live, wanted, strict=False))
    if as_stored and isinstance(live, str) and is_quantity(live) and is_quantity(wanted):
        return value_of(live) == value_of(str(wanted))
    # To Python, 0 equals False.
    return wanted is None or (live == wanted and isinstance(live, bool) == isinstance(wanted, bool))


def is_stored_form(deviation: Deviation) -> bool:
    """Whether the live value can be what the API server made of the declared one, such as a default for a zero."""
    # The API server never turns false into true. Admission may.
    is_flipped = deviation.wanted is False and deviation.live is True
    is_untouched = deviation.owner.ours or not deviation.owner.managers
    return is_untouched and not is_flipped and covers(deviation.live, deviation.wanted, as_stored=True)


def altered_values(stored: Obj, wanted: Obj) -> list[Deviation]:
    """Return the declared values that an object does not have, although it has just been written with them."""
    return [each for each in deviations(stored, wanted) if not each.addition and not is_stored_form(each)]


def _has_more_items(live: Obj, path: Path, old: Any, new: Any) -> bool:
    """Whether the live list is the declared one with additions. Admission and some controllers add at the start."""
    if not isinstance(new, list) or not isinstance(old, list):
        return False
    if covers(old, new):
        return True
    remaining = iter(old)
    has_all_in_order = all(any(covers(have, want) for have in remaining) for want in new)
    return has_all_in_order and (ownership(live, path).ours or is_extended_by_controllers(ObjectRef.of(live), path))


def _is_declared(path: Path, live: Obj, wanted: Obj) -> bool:
    """Whether a manifest declares this run-time field after all. A cluster IP counts also if it once did."""
    declared = get(wanted, path)
    return bool(declared) or (path == CLUSTER_IP and declared is None and ownership(live, path).ours)


def _bookkeeping_paths(obj: Obj) -> Iterator[Path]:
    for field in ("labels", "annotations"):
        yield from filter(is_bookkeeping, (("metadata", field, key) for key in obj["metadata"].get(field) or ()))
