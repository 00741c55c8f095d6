"""What a draft config does not yet say of the live objects."""

from typing import Any

from knative_stack.changes.comparison import Field, Surroundings, compare_object
from knative_stack.changes.outcomes import Origin
from knative_stack.kube.defaults import essence
from knative_stack.kube.objects import CONFIG_MAP, KNATIVE_SERVICE, Obj, ObjectRef
from knative_stack.kube.paths import Item, Path, by_item, get, put, within
from knative_stack.kube.service_defaults import without_service_defaults
from knative_stack.transforms.patches import DIRECTIVE
from knative_stack.transforms.transform import Objects

# The live value of each field that differs. None where there is none, and the empty path for a whole object.
Gaps = dict[tuple[ObjectRef, Path], Any]


def find_gaps(desired: Objects, live: Objects) -> Gaps:
    gaps: Gaps = {}
    around = Surroundings(live, live)
    for ref, wanted in desired.items():
        if ref not in live:
            gaps[ref, ()] = None
            continue
        found = [
            field.deviation for field in compare_object(live[ref], wanted, around).fields if _is_config(ref, field)
        ]
        # A patch adds items at the end. A list in any other order is given whole.
        lists = [d.path for d in found if d.reordered]
        lists += [
            d.path[:-1] for d in found if isinstance(d.path[-1], Item) and not _appended(d.path[:-1], live[ref], wanted)
        ]
        plain = without_defaults(live[ref], live) if found else {}
        for path in (next((outer for outer in lists if within(d.path, outer)), d.path) for d in found):
            value = get(plain, path)
            gaps[ref, path] = get(live[ref], path) if value is None else value
    return gaps


def without_defaults(obj: Obj, live: Objects) -> Obj:
    def trim(raw: Any, kept: Any) -> Any:
        if isinstance(raw, dict):
            return {key: trim(raw[key], item) for key, item in kept.items()}
        return list(map(trim, raw, kept)) if isinstance(raw, list) else raw

    if ObjectRef.of(obj).type == KNATIVE_SERVICE:
        obj = without_service_defaults(obj, live)
    trimmed: Obj = trim(obj, essence(obj))
    return trimmed


def as_patch(path: Path, value: Any) -> Obj:
    if not path:
        return {DIRECTIVE: "delete"}
    if isinstance(step := path[-1], Item):
        patch: Obj = put({}, path, value or {step.key: step.value, DIRECTIVE: "delete"})
        return patch
    whole = [*value, {DIRECTIVE: "replace"}] if by_item(step, value) else value
    parent = path[-2] if len(path) > 1 else None
    return dict(put({}, path[:-1], ({parent.key: parent.value} if isinstance(parent, Item) else {}) | {step: whole}))


def _is_config(ref: ObjectRef, field: Field) -> bool:
    """Whether the config should declare the field. What controllers and other tools add stays without that."""
    is_setting = ref.type == CONFIG_MAP and field.deviation.path[0] == "data"
    return is_setting or field.origin != Origin.CLUSTER


def _appended(path: Path, live: Obj, wanted: Obj) -> bool:
    have, want = (list(by_item(path[-1], get(obj, path)) or ()) for obj in (live, wanted))
    return have == [item for item in want if item in have] + [item for item in have if item not in want]
