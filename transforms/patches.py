"""Strategic merge patches, for any field that has no setting of its own."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from knative_stack.config.stack import Patch
from knative_stack.errors import Advice, Key, Problem, choose_from, dotted, found
from knative_stack.kinds import top_level_fields
from knative_stack.knative.catalog import addon_remedy, handed_over, runtime_fields
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.kube.bookkeeping import PREFIXES
from knative_stack.kube.objects import Obj, ObjectRef, Objects, targets_of, with_integers
from knative_stack.kube.paths import (
    LIST_KEYS,
    SECOND_KEYS,
    Fields,
    Item,
    Path,
    get,
    item_by_both_keys,
    item_of,
    overlap,
    show,
)
from knative_stack.kube.quantity import canonical_quantities
from knative_stack.plain import without_nulls
from knative_stack.transforms.transform import Declared, Transform

DIRECTIVE = "$patch"

_REPLACE = {DIRECTIVE: "replace"}
_IDENTITY: tuple[Path, ...] = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))

# A field's path, and the value that the patch gives it. None removes the field.
Assignment = tuple[Path, Any]


class _PatchError(Exception):
    """A mistake in one patch. The message is printed after the name of the patched object."""


def apply_patches(
    patches: list[Patch], objects: Objects, causes: Mapping[ObjectRef, Key], orphaned: Iterable[ObjectRef] = ()
) -> Declared:
    """Yield a transform for each patch. `causes` has the config key that adds each object that is not upstream's."""
    by_label = {target: ref for ref, target in targets_of(objects).items()}
    qualified = {ref.qualified: ref for ref in objects}
    of_orphans = {name for ref in orphaned for name in (str(ref), ref.qualified)}
    # Each object with the additions of earlier patches, so that a later patch can match the list items that they added.
    extended: dict[ObjectRef, Fields] = {}
    for index, patch in enumerate(patches):
        cause: Key = ("patches", index)
        ref = by_label.get(patch.target) or qualified.get(patch.target)
        if not ref and patch.target in of_orphans:
            yield Advice(
                cause, f"does nothing, because the entry of {patch.target} has orphan: true. Remove the patch."
            )
            continue
        if not ref:
            yield Problem((*cause, "target"), _no_such_target(patch.target, list(by_label)))
            continue
        so_far = extended.setdefault(ref, Fields(objects[ref]))
        try:
            as_stored = canonical_quantities(ref, with_integers(patch.patch))
            assignments = _checked_assignments(objects[ref], so_far.value, as_stored, causes.get(ref, ()))
        except _PatchError as error:
            yield Problem((*cause, "patch"), f"{ref}: {error}")
            continue
        for path, value in assignments.items():
            if value is not None:
                so_far.put(path, value)
        yield Transform(cause, ref, assignments)


def _no_such_target(target: str, labels: list[str]) -> str:
    kind = target.partition("/")[0].lower()
    of_that_kind = [label for label in labels if label.lower().startswith((f"{kind}/", f"{kind}."))]
    remedy = addon_remedy(target) or choose_from(target, of_that_kind or labels, "It has")
    return f"the stack has no {target}.{remedy}"


def _checked_assignments(obj: Obj, extended: Obj, patch: Obj, origin: Key) -> dict[Path, Any]:
    """Return the value that the patch gives each field.

    Raise a _PatchError if the patch is not allowed. `extended` is the object with earlier patches' additions, and
    `origin` is the config key that adds the object.
    """
    if patch == {DIRECTIVE: "delete"}:
        return {(): None}
    known = sorted(top_level_fields(obj))
    for field in sorted(patch):
        if field not in known:
            raise _PatchError(f"it has no field {found(field)}.{choose_from(field, known, 'It has')}")
    assignments, fields = {}, Fields(obj)
    for path, value in _assignments(patch, extended, ()):
        repeats_identity = path in _IDENTITY and value == get(obj, path)
        if not repeats_identity:
            _check_assignment(obj, path, fields.get(path), value, origin)
            assignments[path] = value
    return assignments


def _check_assignment(obj: Obj, path: Path, old: Any, value: Any, origin: Key) -> None:
    is_bookkeeping = str(path[-1]).startswith(PREFIXES)
    if is_bookkeeping or any(overlap(path, fixed) for fixed in _IDENTITY):
        raise _PatchError(f"{show(path)} cannot be patched. Remove it from the patch.")
    if any(overlap(path, written) for written in [*runtime_fields(obj), *handed_over(ObjectRef.of(obj))]):
        raise _PatchError(f"{show(path)} is written at run time. Remove it from the patch.")
    if value is None and old is None:
        raise _PatchError(f"there is no {show(path)} to remove. Remove it from the patch.")
    if ObjectRef.of(obj).type == KNATIVE_SERVICE and old is not None:
        raise _PatchError(f"{show(path)} is set by {dotted(origin)}. Change it there.")


def _assignments(patch: Any, old: Any, path: Path) -> Iterator[Assignment]:
    """Yield (path, value) for each field that this part of a patch sets. `old` is the object's value at `path`."""
    if old is not None and patch is not None and _shape(patch) != _shape(old):
        raise _PatchError(f"{show(path)}: found {found(patch)}, expected {_shape(old)}.")
    if isinstance(patch, dict):
        yield from _assignments_of_mapping(patch, old, path)
    elif isinstance(patch, list):
        yield from _assignments_of_list(patch, old, path)
    else:
        yield path, patch


def _assignments_of_mapping(patch: Obj, old: Any, path: Path) -> Iterator[Assignment]:
    if any(key.startswith("$") for key in patch):
        yield path, _follow_directive(patch, path)
        return
    item = path[-1] if path and isinstance(path[-1], Item) else None
    # A list item's merge keys only identify the item, so they do not count as fields that the patch sets.
    fields = sorted(key for key in patch if item is None or key not in item.key.split("/"))
    if not fields and old is None:
        yield path, patch
    for key in fields:
        yield from _assignments(patch[key], get(old, (key,)), (*path, key))


def _assignments_of_list(patch: list[Any], old: Any, path: Path) -> Iterator[Assignment]:
    field = path[-1]
    if not patch:
        yield path, None
    elif _REPLACE in patch:
        yield path, [element for element in patch if element != _REPLACE]
    elif _has_distinct_names(str(field), patch):
        yield from _assignments_of_items(patch, old or [], path)
    elif old and _has_distinct_names(str(field), old):
        keys = " or ".join(LIST_KEYS[str(field)])
        if field in SECOND_KEYS:
            keys += f", or its own {SECOND_KEYS[str(field)][0]}"
        existing = ", ".join(str(item.value) for each in old if (item := item_by_both_keys(str(field), each)))
        raise _PatchError(f"each item of {show(path)} needs its own {keys}. It has: {existing}")
    else:
        yield path, patch


def _has_distinct_names(field: str, elements: list[Any]) -> bool:
    names = {item_by_both_keys(field, element) for element in elements}
    return None not in names and len(names) == len(elements)


def _assignments_of_items(patch: list[Obj], old: list[Any], path: Path) -> Iterator[Assignment]:
    """Merge each item of the patch into the old item that has the same keys, or else add it to the list."""
    field = str(path[-1])
    old_by_name, patch_by_name = _by_first_key(field, old), _by_first_key(field, patch)
    for item, elements in patch_by_name.items():
        namesakes = old_by_name.get(item, [])
        for element in elements:
            match = _match(element, namesakes, path, is_alone=len(elements) == 1)
            # A path with only the first merge key means the first item that has it. Use that short path where it fits,
            # because settings and reports do too.
            if match is namesakes[0] if namesakes else element is elements[0]:
                yield from _assignments(element, match, (*path, item))
                continue
            full_path = (*path, item_by_both_keys(field, element) or item)
            if match or DIRECTIVE in element:
                yield from _assignments(element, match, full_path)
            else:
                yield full_path, without_nulls(element)


def _by_first_key(field: str, elements: list[Any]) -> dict[Item, list[Obj]]:
    groups: dict[Item, list[Obj]] = {}
    for element in elements:
        if item := item_of(field, element):
            groups.setdefault(item, []).append(element)
    return groups


def _match(element: Obj, namesakes: list[Obj], path: Path, *, is_alone: bool) -> Obj | None:
    """Return the existing item that the patch's item matches, or None. `namesakes` share its first merge key.

    The patch may omit the second merge key if the first one is unambiguous, or if the second has a default.
    """
    field = str(path[-1])
    if not namesakes or field not in SECOND_KEYS:
        return namesakes[0] if namesakes else None
    second, default = SECOND_KEYS[field]
    if second not in element and is_alone and len(namesakes) == 1:
        return namesakes[0]
    if second not in element and default is None:
        existing = ", ".join(str(each.get(second)) for each in namesakes)
        raise _PatchError(f"{show(path)} has several items with that key. Add {second} to choose one of: {existing}")
    wanted = item_by_both_keys(field, element)
    return next((each for each in namesakes if item_by_both_keys(field, each) == wanted), None)


def _follow_directive(patch: Obj, path: Path) -> Obj | None:
    """Return the new mapping for `$patch: replace`, or None for `$patch: delete`."""
    rest = {key: value for key, value in patch.items() if key != DIRECTIVE}
    if patch.get(DIRECTIVE) not in ("delete", "replace") or any(key.startswith("$") for key in rest):
        raise _PatchError(f"{show(path)}: the only directives are {DIRECTIVE}: delete and {DIRECTIVE}: replace.")
    return rest if patch[DIRECTIVE] == "replace" else None


def _shape(value: Any) -> str:
    if isinstance(value, dict):
        return "a mapping"
    return "a list" if isinstance(value, list) else "a single value"
