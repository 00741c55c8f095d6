"""Strategic merge patches, for any field that has no setting of its own."""

from collections.abc import Iterator
from typing import Any

from knative_stack.config.stack import Patch
from knative_stack.errors import Key, Problem, choose_from, found
from knative_stack.kube.bookkeeping import PREFIXES
from knative_stack.kube.defaults import essence
from knative_stack.kube.objects import KNATIVE_SERVICE, Obj, ObjectRef, top_level_fields, whole_numbers
from knative_stack.kube.paths import LIST_KEYS, Item, Path, by_item, get, overlap, put, show
from knative_stack.kube.quantity import canonical_quantities
from knative_stack.parts import runtime_fields
from knative_stack.transforms.transform import Declared, Objects, declare

DIRECTIVE = "$patch"

_IDENTITY: tuple[Path, ...] = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))


class _PatchError(Exception):
    pass


def apply_patches(patches: list[Patch], objects: Objects) -> Declared:
    names = {str(ref): ref for ref in objects}
    for index, patch in enumerate(patches):
        cause: Key = ("patches", index)
        if not (ref := names.get(patch.target)):
            of_kind = [name for name in names if name.lower().startswith(patch.target.lower().partition("/")[0] + "/")]
            choices = choose_from(patch.target, of_kind or names, "It has")
            yield Problem((*cause, "target"), f"the stack has no {patch.target}.{choices}")
            continue
        try:
            claims = dict(_checked(ref, objects[ref], canonical_quantities(ref, whole_numbers(patch.patch))))
        except _PatchError as error:
            yield Problem((*cause, "patch"), f"{ref}: {error}")
        else:
            yield declare(cause, ref, claims)


def _checked(ref: ObjectRef, obj: Obj, patch: Obj) -> Iterator[tuple[Path, Any]]:
    if patch == {DIRECTIVE: "delete"}:
        yield (), None
        return
    for field in sorted(patch.keys() - top_level_fields(obj)):
        raise _PatchError(
            f"it has no field {found(field)}.{choose_from(field, sorted(top_level_fields(obj)), 'It has')}"
        )
    for path, value in _claims(patch, obj, ()):
        old = get(obj, path)
        if path in _IDENTITY and value == old:
            continue
        if any(overlap(path, fixed) for fixed in _IDENTITY) or str(path[-1]).startswith(PREFIXES):
            raise _PatchError(f"{show(path)} cannot be patched. Remove it from the patch.")
        if any(overlap(path, written) for written in runtime_fields(obj)):
            raise _PatchError(f"{show(path)} is written at run time. Remove it from the patch.")
        if value is None and old is None:
            raise _PatchError(f"there is no {show(path)} to remove. Remove it from the patch.")
        if ref.type == KNATIVE_SERVICE and old is not None:
            raise _PatchError(f"{show(path)} is set by services.{ref.key}. Change it there.")
        # The API server drops some values such as `hostNetwork: false`, which would then differ for ever.
        dropped = value in (False, "") and essence(put(obj, path, value)) == essence(put(obj, path, None))
        yield path, None if dropped else value


def _claims(patch: Any, old: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    field = path[-1] if path else None
    if old is not None and patch is not None and _shape(patch) != _shape(old):
        raise _PatchError(f"{show(path)}: found {found(patch)}, expected {_shape(old)}.")
    if isinstance(patch, dict) and any(key.startswith("$") for key in patch):
        yield path, _directed(patch, path)
    elif isinstance(patch, dict) and (patch or old is not None):
        if isinstance(field, Item) and old is None and len(patch) == 1:
            yield path, patch
        for key in sorted(patch.keys() - {field.key} if isinstance(field, Item) else patch):
            yield from _claims(patch[key], get(old, (key,)), (*path, key))
    elif isinstance(patch, list) and {DIRECTIVE: "replace"} in patch:
        yield path, [element for element in patch if element != {DIRECTIVE: "replace"}]
    elif isinstance(patch, list) and (items := by_item(field, patch)):
        for item, element in items.items():
            yield from _claims(element, get(old, (item,)), (*path, item))
    elif patch and by_item(field, old):
        existing = ", ".join(str(item.value) for item in by_item(field, old) or ())
        raise _PatchError(
            f"each item of {show(path)} needs its own {' or '.join(LIST_KEYS[str(field)])}. It has: {existing}"
        )
    else:
        yield path, None if patch == [] else patch


def _directed(patch: Obj, path: Path) -> Obj | None:
    rest = {key: value for key, value in patch.items() if key != DIRECTIVE}
    if patch.get(DIRECTIVE) not in ("delete", "replace") or any(key.startswith("$") for key in rest):
        raise _PatchError(f"{show(path)}: the only directives are {DIRECTIVE}: delete and {DIRECTIVE}: replace.")
    return rest if patch[DIRECTIVE] == "replace" else None


def _shape(value: Any) -> str:
    return "a mapping" if isinstance(value, dict) else "a list" if isinstance(value, list) else "a single value"
