"""What the API server would refuse half-way through an `up`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from knative_stack.changes import Action
from knative_stack.checks.findings import Facts, Finding, refuse, some, warn
from knative_stack.desired.enforce import POLICY
from knative_stack.errors import choose_from, dotted, found
from knative_stack.kube.display import masked, short_path
from knative_stack.kube.objects import CRD, NAMESPACE, Obj, ObjectRef
from knative_stack.kube.paths import Path, get, item_of, show

_TYPES: dict[str, type | tuple[type, ...]] = {
    "array": list,
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "object": dict,
    "string": str,
}


class _Definition(NamedTuple):
    """What one of the stack's own CRDs says of a kind."""

    namespaced: bool
    schema: Obj


def check_kinds(facts: Facts) -> Iterator[Finding]:
    """Refuse an object whose kind or namespace the cluster lacks, or that is on its way out."""
    objects, defined = facts.desired.objects, _definitions(facts)
    namespaces = facts.live.namespaces | {ref.name for ref in objects if ref.type == NAMESPACE}
    for ref, obj in objects.items():
        kind = (obj["apiVersion"], ref.kind)
        namespaced = defined[kind].namespaced if kind in defined else facts.live.namespaced.get(kind)
        if namespaced is None:
            # The placement's check has better advice for its own admission policy.
            if not ref.kind.startswith(POLICY):
                yield refuse(
                    f"{ref}: the cluster does not serve {ref.kind} in {kind[0]}. Install its CRD, or mend the name."
                )
        elif ref.namespace and ref.namespace not in namespaces:
            yield refuse(f"{ref}: there is no namespace {ref.namespace}. Create it, or declare it under manifests.")
        if get(facts.live.objects.get(ref), ("metadata", "deletionTimestamp")):
            yield refuse(f"{ref} is being deleted. Wait until it is gone; if it stays, look at its finalizers.")


def check_fields(facts: Facts) -> Iterator[Finding]:
    """Patches and manifests are free in form, so they are held to the cluster's own schemas."""
    defined = _definitions(facts)
    for ref, cause in facts.desired.free_form.items():
        obj = facts.desired.objects[ref]
        kind, named = (obj["apiVersion"], ref.kind), facts.live.schemas.get(obj["apiVersion"], {})
        schema = defined[kind].schema if kind in defined else _schema_of(ref.kind, named)
        for mistake in _mistakes(ref, obj, schema, named, ()):
            yield refuse(f"{dotted(cause)}: {ref} {mistake}")


def check_replacements(facts: Facts) -> Iterator[Finding]:
    """Say why an object is replaced. An adoption cannot replace: the API server would reject it half-way."""
    for ref, change in facts.changes.objects.items():
        if change.staying:
            yield warn(f"{ref} keeps its {some(map(short_path, change.staying))}, which only a new claim could lack.")
        if not change.fixed:
            continue
        field = short_path(change.fixed[0])
        if change.action == Action.REPLACE:
            loss = " The data that it holds is lost." if change.loses_data else ""
            yield warn(f"{ref} is deleted and created again, because {field} cannot change.{loss}")
        else:
            yield refuse(
                f"{ref}: the config changes {field}, which needs a new object, and an adoption cannot replace one.\n"
                "  Adopt it with the value that it has, and change that with a second `up`."
            )


def _definitions(facts: Facts) -> dict[tuple[str, str], _Definition]:
    """By API version and kind."""
    definitions = {}
    for ref, obj in facts.desired.objects.items():
        if ref.type != CRD:
            continue
        spec = obj["spec"]
        for version in spec["versions"]:
            kind = (f"{spec['group']}/{version['name']}", spec["names"]["kind"])
            schema = get(version, ("schema", "openAPIV3Schema")) or {}
            definitions[kind] = _Definition(spec["scope"] == "Namespaced", schema)
    return definitions


def _schema_of(kind: str, named: Obj) -> Obj:
    """The one of an API version's schemas that describes the kind, or an empty one."""
    for schema in named.values():
        if any(entry["kind"] == kind for entry in schema.get("x-kubernetes-group-version-kind", [])):
            return dict(schema)
    return {}


def _mistakes(ref: ObjectRef, value: Any, schema: Obj, named: Obj, path: Path) -> Iterator[str]:
    """Each unknown field and wrong type in the value at `path`. `named` has the schemas that others refer to."""
    if reference := next(iter(schema.get("allOf", [])), schema).get("$ref"):
        schema = named[reference.rpartition("/")[2]]
    if value is not None and not isinstance(value, _TYPES.get(schema.get("type", ""), object)):
        yield f"{show(path)}: found {found(masked(ref, path, value))}, expected a value of type {schema['type']}."
    elif isinstance(value, list):
        for index, element in enumerate(value):
            step = item_of(path[-1], element) or str(index)
            yield from _mistakes(ref, element, schema.get("items", {}), named, (*path, step))
    elif isinstance(value, dict):
        known, others = schema.get("properties", {}), schema.get("additionalProperties")
        takes_any_field = not known or others or schema.get("x-kubernetes-preserve-unknown-fields")
        for key, item in value.items():
            # A CRD's schema need not describe an object's own type and metadata.
            is_identity = not path and key in ("apiVersion", "kind", "metadata")
            if key in known or isinstance(others, dict):
                yield from _mistakes(ref, item, known.get(key, others), named, (*path, key))
            elif not takes_any_field and not is_identity:
                yield f"has no field {show((*path, key))}.{choose_from(key, known, 'Valid fields')}"
