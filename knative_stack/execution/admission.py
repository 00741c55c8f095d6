"""What admission adds to a write, or takes from it, beyond what the report lists."""

from collections.abc import Iterator, Mapping, Sequence

from knative_stack.dryrun.fields import Difference
from knative_stack.errors import some
from knative_stack.forecast.facts import Facts
from knative_stack.kinds import derived_defaults, normalized
from knative_stack.knative.catalog import runtime_fields
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.knative.serving.service_defaults import service_defaults
from knative_stack.kube.bookkeeping import is_bookkeeping
from knative_stack.kube.display import as_shown, masked, short_path
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import Path, differences, get, put_all, within_any
from knative_stack.kube.runtime import injected_fields

# What the API server allocates, and what Knative's webhooks note about every write.
_ROUTINE_FIELDS = ("nodePort", "healthCheckNodePort", "finalizers", "/creator", "/lastModifier")
_MOST_SHOWN = 12


def admission_effects(
    facts: Facts, live: Obj | None, sent: Obj, after: Obj, listed: Sequence[Path]
) -> list[Difference]:
    """Return the changes in the dry run's result that are neither listed, nor declared, nor well-known defaults."""
    result = _without_routine(facts, after)
    paths = [path for path in _differing(_without_routine(facts, sent), result) if get(result, path) is not None]
    if live:
        # Inside a listed field, such as a new container, the declaration is what to compare with.
        paths = [path for path in paths if within_any(path, listed)]
        paths += [path for path in _differing(_without_routine(facts, live), result) if not within_any(path, listed)]
    effects = (Difference(path, get(live, path), get(after, path)) for path in paths if not _is_routine(path))
    return [each for each in effects if each.before != each.after and _is_undeclared(get(sent, each.path), each.after)]


def describe_effects(effects: Mapping[ObjectRef, Sequence[Difference]]) -> Iterator[str]:
    """Yield a note for each set of effects, naming all the objects that have the same."""
    objects: dict[tuple[str, ...], list[ObjectRef]] = {}
    for ref, own in effects.items():
        if own:
            objects.setdefault(tuple(_line(ref, effect) for effect in own), []).append(ref)
    for lines, refs in objects.items():
        more = [f"and {len(lines) - _MOST_SHOWN} more"] if len(lines) > _MOST_SHOWN else []
        yield "\n    ".join([f"Admission also changes {some(refs, 3)}:", *lines[:_MOST_SHOWN], *more])


def _line(ref: ObjectRef, effect: Difference) -> str:
    before, after = (as_shown(masked(ref, effect.path, value)) for value in (effect.before, effect.after))
    return f"{short_path(effect.path)}   {before} → {after}"


def _without_routine(facts: Facts, obj: Obj) -> Obj:
    """Return the object without its derived defaults, and without what every object of its kind is given."""
    defaults = derived_defaults(obj)
    if ObjectRef.of(obj).type == KNATIVE_SERVICE:
        defaults |= service_defaults(obj, facts.desired.objects)
    at_default = [path for path, value in defaults.items() if get(obj, path) == value]
    return put_all(obj, dict.fromkeys([*runtime_fields(obj), *injected_fields(obj), *at_default]))


def _differing(one: Obj, other: Obj) -> list[Path]:
    """Return the fields that differ in more than a default, or the spelling of a quantity."""
    paths = [path for path, reordered in differences(one, other) if not reordered]
    plain_one, plain_other = (normalized(one), normalized(other)) if paths else ({}, {})
    return [path for path in paths if get(plain_one, path) != get(plain_other, path)]


def _is_routine(path: Path) -> bool:
    return is_bookkeeping(path) or str(path[-1]).endswith(_ROUTINE_FIELDS)


def _is_undeclared(declared: object, stored: object) -> bool:
    """Whether nothing is declared there, or a list that admission extends. A changed declared value is refused."""
    return declared is None or (isinstance(declared, list) and declared != stored)
