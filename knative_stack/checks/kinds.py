"""What the API server would refuse half-way through an `up`."""

from collections.abc import Iterator
from typing import Any

from knative_stack.changes import Action
from knative_stack.checks.findings import Facts, Finding, refuse, warn
from knative_stack.desired.enforce import POLICY
from knative_stack.errors import choose_from, dotted, found
from knative_stack.kube.display import short_path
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


def check_kinds(facts: Facts) -> Iterator[Finding]:
    objects, defined = facts.desired.objects, _defined(facts)
    namespaces = facts.live.namespaces | {ref.name for ref in objects if ref.type == NAMESPACE}
    for ref, obj in objects.items():
        kind = (obj["apiVersion"], ref.kind)
        namespaced = defined[kind][0] if kind in defined else facts.live.namespaced.get(kind)
        if namespaced is None and not ref.kind.startswith(POLICY):
            yield refuse(
                f"{ref}: the cluster does not serve {ref.kind} in {kind[0]}. Install its CRD, or mend the name."
            )
        elif namespaced is not None and namespaced != bool(ref.namespace):
            yield refuse(
                f"{ref}: a {ref.kind} {'needs a' if namespaced else 'has no'} metadata.namespace. Mend the manifest."
            )
        elif ref.namespace and ref.namespace not in namespaces:
            yield refuse(f"{ref}: there is no namespace {ref.namespace}. Create it, or declare it under manifests.")
        if get(facts.live.objects.get(ref), ("metadata", "deletionTimestamp")):
            yield refuse(f"{ref} is being deleted. Wait until it is gone; if it stays, look at its finalizers.")


def check_fields(facts: Facts) -> Iterator[Finding]:
    """Patches and manifests are free in form, so they are held to the cluster's own schemas."""
    defined = _defined(facts)
    for ref, cause in facts.desired.free_form.items():
        obj = facts.desired.objects[ref]
        named = facts.live.schemas.get(obj["apiVersion"], {})
        if (obj["apiVersion"], ref.kind) in defined:
            schema = defined[obj["apiVersion"], ref.kind][1]
        else:
            schema = next((s for s in named.values() if ref.kind in _kinds(s)), {})
        for mistake in _mistakes(obj, schema, named, ()):
            yield refuse(f"{dotted(cause)}: {ref} {mistake}")


def check_replacements(facts: Facts) -> Iterator[Finding]:
    """Say why an object is replaced. An adoption cannot replace: the API server would reject it half-way."""
    for ref, change in facts.changes.objects.items():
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


def _defined(facts: Facts) -> dict[tuple[str, str], tuple[bool, Obj]]:
    """For each kind that the stack's own CRDs define: whether it has namespaces, and its schema."""
    specs = [obj["spec"] for obj in facts.desired.objects.values() if ObjectRef.of(obj).type == CRD]
    return {
        (f"{spec['group']}/{version['name']}", spec["names"]["kind"]): (
            spec["scope"] == "Namespaced",
            get(version, ("schema", "openAPIV3Schema")) or {},
        )
        for spec in specs
        for version in spec["versions"]
    }


def _kinds(schema: Obj) -> list[str]:
    return [entry["kind"] for entry in schema.get("x-kubernetes-group-version-kind", [])]


def _mistakes(value: Any, schema: Obj, named: Obj, path: Path) -> Iterator[str]:
    if reference := next(iter(schema.get("allOf", [])), schema).get("$ref"):
        schema = named[reference.rpartition("/")[2]]
    if value is not None and not isinstance(value, _TYPES.get(schema.get("type", ""), object)):
        yield f"{show(path)}: found {found(value)}, expected a value of type {schema['type']}."
    elif isinstance(value, list):
        for index, element in enumerate(value):
            yield from _mistakes(
                element, schema.get("items", {}), named, (*path, item_of(path[-1], element) or str(index))
            )
    elif isinstance(value, dict):
        known, rest = schema.get("properties", {}), schema.get("additionalProperties")
        # A CRD's schema need not describe an object's own type and metadata.
        is_open = not known or rest or schema.get("x-kubernetes-preserve-unknown-fields")
        for key, item in value.items():
            if key in known or isinstance(rest, dict):
                yield from _mistakes(item, known.get(key, rest), named, (*path, key))
            elif not is_open and (path or key not in ("apiVersion", "kind", "metadata")):
                yield f"has no field {show((*path, key))}.{choose_from(key, known, 'Valid fields')}"
