"""The labels and annotations that the stack puts on its objects. Clusters store them, so the names cannot change."""

from knative_stack.kube.objects import CRD, NAMESPACE, Obj, annotations, digest, labels
from knative_stack.kube.paths import POD_METADATA, Path, get

FIELD_MANAGER = "knative-stack"
STACK_LABEL = "knative-stack/stack"
# A digest of the object's declaration at the last write. If the declaration changes, the object is written again.
DECLARED = "knative-stack/declared"
# The fields that the last written declaration had. See `declared_fields.py`.
DECLARED_FIELDS = "knative-stack/fields"
# A digest of a Knative Service's template as it was declared, if the template has a name.
TEMPLATE = "knative-stack/template"
# Pulumi's provider writes only when its inputs differ from its state. A new value of this annotation forces a write.
WRITE_TRIGGER = "knative-stack/taken-back-at"
# A restart token is a short string that is renewed whenever a key of a ConfigMap or a Secret changes. CHANGED_KEYS has
# the current tokens, on the ConfigMap or Secret. TAKEN_UP, on a pod template, has those that its pods started with.
CHANGED_KEYS = "knative-stack/changed-keys"
TAKEN_UP = "knative-stack/taken-up"
# TAKEN_UP for a Revision. Knative copies a changed annotation to the pods only if its key contains `knative.dev/`.
REVISION_TAKEN_UP = "stack.knative.dev/taken-up"
OWN_PREFIX = "knative-stack/"
PREFIXES = (OWN_PREFIX, "pulumi.com/")
# kubectl's copy of what it last applied. It includes a Secret's old data, so the stack's first write removes it.
LAST_APPLIED: Path = ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
# Deleting a namespace or a CRD also deletes its objects, so that needs an entry under `removals`.
RETAINED = (CRD, NAMESPACE)


def declaration_digest(declared: Obj) -> str:
    return digest(declared)[:16]


def is_redeclared(live: Obj | None, declared: Obj) -> bool:
    """Return whether the object is missing, was written from another declaration, or was not written by the stack."""
    return not live or annotations(live).get(DECLARED) != declaration_digest(declared)


def is_bookkeeping(path: Path) -> bool:
    """Return whether the field is a label or annotation of the stack or of Pulumi, or kubectl's last-applied copy."""
    is_label_or_annotation = path[:-1] in (("metadata", "labels"), ("metadata", "annotations"))
    return is_label_or_annotation and (path == LAST_APPLIED or str(path[-1]).startswith(PREFIXES))


def own_template_annotations(live: Obj) -> dict[Path, str]:
    """Return the stack's annotations on the live pod template, by path.

    They are never part of a declaration, and removing one would restart the pods.
    """
    at = (*POD_METADATA, "annotations")
    return {(*at, name): text for name, text in (get(live, at) or {}).items() if name.startswith(OWN_PREFIX)}


def stamp(obj: Obj, stack: str) -> Obj:
    """Return the object with the stack's label, and the digest of its declaration."""
    return with_annotations(
        obj | {"metadata": obj["metadata"] | {"labels": labels(obj) | {STACK_LABEL: stack}}},
        {DECLARED: declaration_digest(obj)},
    )


def with_annotations(obj: Obj, more: Obj) -> Obj:
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations(obj) | more}}
