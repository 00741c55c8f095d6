"""Strategic merge patches, for any field that has no setting of its own."""

from collections.abc import Iterator, Mapping
from typing import Any

from knative_stack.config.stack import Patch
from knative_stack.errors import Key, Problem, choose_from, dotted, found
from knative_stack.kinds import top_level_fields
from knative_stack.knative.catalog import addon_remedy, handed_over, runtime_fields
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.kube.bookkeeping import PREFIXES
from knative_stack.kube.objects import Obj, ObjectRef, Objects, targets_of, whole_numbers
from knative_stack.kube.paths import LIST_KEYS, Fields, Item, Path, by_item, get, overlap, show
from knative_stack.kube.quantity import canonical_quantities
from knative_stack.transforms.transform import Declared, Transform

DIRECTIVE = "$patch"

_REPLACE = {DIRECTIVE: "replace"}
_IDENTITY: tuple[Path, ...] = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))

# A path, and the value that the patch gives it. None removes.
Claim = tuple[Path, Any]


class _PatchError(Exception):
    """A mistake in one patch. Its text follows the name of the patched object."""


def apply_patches(patches: list[Patch], objects: Objects, causes: Mapping[ObjectRef, Key]) -> Declared:
    """One transform for each patch. `causes` has the key that adds each object which is not upstream's."""
    by_label = {target: ref for ref, target in targets_of(objects).items()}
    qualified = {ref.qualified: ref for ref in objects}
    for index, patch in enumerate(patches):
        cause: Key = ("patches", index)
        ref = by_label.get(patch.target) or qualified.get(patch.target)
        if not ref:
            yield Problem((*cause, "target"), _no_such_target(patch.target, list(by_label)))
            continue
        try:
            as_stored = canonical_quantities(ref, whole_numbers(patch.patch))
            claims = _checked_claims(objects[ref], as_stored, causes.get(ref, ()))
        except _PatchError as error:
            yield Problem((*cause, "patch"), f"{ref}: {error}")
        else:
            yield Transform(cause, ref, claims)


def _no_such_target(target: str, labels: list[str]) -> str:
    kind = target.partition("/")[0].lower()
    of_that_kind = [label for label in labels if label.lower().startswith((f"{kind}/", f"{kind}."))]
    remedy = addon_remedy(target) or choose_from(target, of_that_kind or labels, "It has")
    return f"the stack has no {target}.{remedy}"


def _checked_claims(obj: Obj, patch: Obj, origin: Key) -> dict[Path, Any]:
    """The value that the patch gives each field. `origin` is the key that adds the object."""
    if patch == {DIRECTIVE: "delete"}:
        return {(): None}
    known = sorted(top_level_fields(obj))
    for field in sorted(patch):
        if field not in known:
            raise _PatchError(f"it has no field {found(field)}.{choose_from(field, known, 'It has')}")
    claims, fields = {}, Fields(obj)
    for path, value in _claims(patch, obj, ()):
        repeats_identity = path in _IDENTITY and value == get(obj, path)
        if not repeats_identity:
            _check_claim(obj, path, fields.get(path), value, origin)
            claims[path] = value
    return claims


def _check_claim(obj: Obj, path: Path, old: Any, value: Any, origin: Key) -> None:
    is_bookkeeping = str(path[-1]).startswith(PREFIXES)
    if is_bookkeeping or any(overlap(path, fixed) for fixed in _IDENTITY):
        raise _PatchError(f"{show(path)} cannot be patched. Remove it from the patch.")
    if any(overlap(path, written) for written in [*runtime_fields(obj), *handed_over(ObjectRef.of(obj))]):
        raise _PatchError(f"{show(path)} is written at run time. Remove it from the patch.")
    if value is None and old is None:
        raise _PatchError(f"there is no {show(path)} to remove. Remove it from the patch.")
    if ObjectRef.of(obj).type == KNATIVE_SERVICE and old is not None:
        raise _PatchError(f"{show(path)} is set by {dotted(origin)}. Change it there.")


def _claims(patch: Any, old: Any, path: Path) -> Iterator[Claim]:
    """What this piece of a patch sets, where the object has `old` at `path`."""
    if old is not None and patch is not None and _shape(patch) != _shape(old):
        raise _PatchError(f"{show(path)}: found {found(patch)}, expected {_shape(old)}.")
    if isinstance(patch, dict):
        yield from _claims_of_mapping(patch, old, path)
    elif isinstance(patch, list):
        yield from _claims_of_list(patch, old, path)
    else:
        yield path, patch


def _claims_of_mapping(patch: Obj, old: Any, path: Path) -> Iterator[Claim]:
    if any(key.startswith("$") for key in patch):
        yield path, _follow_directive(patch, path)
        return
    item = path[-1] if path and isinstance(path[-1], Item) else None
    # The key that names a list's item finds the item, and sets nothing.
    fields = sorted(key for key in patch if item is None or key != item.key)
    if not fields and old is None:
        yield path, patch
    for key in fields:
        yield from _claims(patch[key], get(old, (key,)), (*path, key))


def _claims_of_list(patch: list[Any], old: Any, path: Path) -> Iterator[Claim]:
    field = path[-1]
    if not patch:
        yield path, None
    elif _REPLACE in patch:
        yield path, [element for element in patch if element != _REPLACE]
    elif items := by_item(field, patch):
        old_list = Fields(old)
        for item, element in items.items():
            yield from _claims(element, old_list.get((item,)), (*path, item))
    elif old_items := by_item(field, old):
        keys, existing = " or ".join(LIST_KEYS[str(field)]), ", ".join(str(item.value) for item in old_items)
        raise _PatchError(f"each item of {show(path)} needs its own {keys}. It has: {existing}")
    else:
        yield path, patch


def _follow_directive(patch: Obj, path: Path) -> Obj | None:
    """The mapping that takes the old one's place, or None to delete it."""
    rest = {key: value for key, value in patch.items() if key != DIRECTIVE}
    if patch.get(DIRECTIVE) not in ("delete", "replace") or any(key.startswith("$") for key in rest):
        raise _PatchError(f"{show(path)}: the only directives are {DIRECTIVE}: delete and {DIRECTIVE}: replace.")
    return rest if patch[DIRECTIVE] == "replace" else None


def _shape(value: Any) -> str:
    if isinstance(value, dict):
        return "a mapping"
    return "a list" if isinstance(value, list) else "a single value"
