"""Find the objects that the API server would reject partway through an `up`."""

from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.checks.findings import Facts, Finding, refuse, some, warn
from knative_stack.desired.enforce import POLICY
from knative_stack.errors import dotted
from knative_stack.knative.catalog import PRODUCTS
from knative_stack.kube.display import masked, short_path
from knative_stack.kube.objects import CRD, NAMESPACE, Obj, ObjectRef
from knative_stack.kube.paths import get
from knative_stack.kube.shapes import Schema, misfits


def check_kinds(facts: Facts) -> Iterator[Finding]:
    """Refuse an object whose kind or namespace the cluster lacks, or that is being deleted."""
    objects, defined = facts.desired.objects, _definitions(facts)
    namespaces = facts.live.namespaces | {ref.name for ref in objects if ref.type == NAMESPACE}
    for ref, obj in objects.items():
        kind = (obj["apiVersion"], ref.kind)
        if kind not in defined and kind not in facts.live.namespaced:
            # The placement's check has better advice for its own admission policy.
            if not ref.kind.startswith(POLICY):
                yield refuse(f"{ref}: the cluster does not serve {ref.kind} in {kind[0]}. {_how_to_serve(facts, ref)}")
        elif ref.namespace and ref.namespace not in namespaces:
            yield refuse(f"{ref}: there is no namespace {ref.namespace}. Create it, or declare it under manifests.")
        if get(facts.live.objects.get(ref), ("metadata", "deletionTimestamp")) and ref not in facts.changes.finished:
            yield refuse(f"{ref} is being deleted. Wait until it is gone; if it stays, look at its finalizers.")


def _how_to_serve(facts: Facts, ref: ObjectRef) -> str:
    for product in PRODUCTS:
        groups = {group for part in product.parts for webhook in part.webhooks for group in webhook.groups}
        if ref.group and ref.group in groups and product not in facts.stack.config.versions:
            return f"To install Knative {product.title}, set knative-stack:{product.name}."
    return "Install its CRD, or fix the name."


def check_fields(facts: Facts) -> Iterator[Finding]:
    """Validate patched objects and manifests against the cluster's schemas, since no model of ours describes them."""
    schemas = _definitions(facts)
    for ref, cause in facts.desired.free_form.items():
        obj = facts.desired.objects[ref]
        kind, named = (obj["apiVersion"], ref.kind), facts.live.schemas.get(obj["apiVersion"], {})
        if kind not in schemas:
            schemas[kind] = _schema_of(ref.kind, named)
        for misfit in misfits(obj, Schema(schemas[kind], named)):
            yield refuse(f"{dotted(cause)}: {ref} {misfit.sentence(masked(ref, misfit.path, misfit.value))}")


def check_replacements(facts: Facts) -> Iterator[Finding]:
    """Say why each object is replaced. Refuse an adoption that would need a replacement."""
    for ref, change in facts.changes.objects.items():
        if change.staying:
            yield warn(f"{ref} keeps its {some(map(short_path, change.staying))}, which an existing PVC cannot drop.")
        if not change.fixed:
            continue
        field = short_path(change.fixed[0])
        if change.action == Action.REPLACE:
            loss = " Its data is lost." if change.loses_data else ""
            yield warn(f"{ref} is deleted and created again, because {field} cannot change.{loss}")
        else:
            yield refuse(
                f"{ref}: the config changes {field}, which needs a new object, and an adoption cannot replace one.\n"
                "  Adopt it with the value that it has, and change that with a second `up`."
            )


def _definitions(facts: Facts) -> dict[tuple[str, str], Obj]:
    """Return the schema of each kind that one of the stack's own CRDs defines, by API version and kind."""
    definitions = {}
    for ref, obj in facts.desired.objects.items():
        if ref.type != CRD:
            continue
        spec = obj["spec"]
        for version in spec["versions"]:
            kind = (f"{spec['group']}/{version['name']}", spec["names"]["kind"])
            definitions[kind] = get(version, ("schema", "openAPIV3Schema")) or {}
    return definitions


def _schema_of(kind: str, named: Obj) -> Obj:
    """Return the kind's schema among those of its API version, or an empty one."""
    for schema in named.values():
        if any(entry["kind"] == kind for entry in schema.get("x-kubernetes-group-version-kind", [])):
            return dict(schema)
    return {}
