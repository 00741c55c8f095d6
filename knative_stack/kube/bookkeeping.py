"""The marks that the stack leaves on its objects. Clusters store them, so none of these names may change."""

from knative_stack.kube.objects import (
    CONFIG_MAP,
    CRD,
    NAMESPACE,
    Obj,
    ObjectRef,
    annotations,
    digest,
    labels,
)
from knative_stack.kube.paths import POD_METADATA, Path, get

FIELD_MANAGER = "knative-stack"
STACK_LABEL = "knative-stack/stack"
# A digest of the object as declared. `diff` cannot read Pulumi's state, and this tells it when Pulumi will write.
DECLARED = "knative-stack/declared"
# A digest of a Knative Service's template as declared, while that has a name.
TEMPLATE = "knative-stack/template"
# The resourceVersion at which the object was last found changed by others. Changing it makes Pulumi write.
TAKEN_BACK_AT = "knative-stack/taken-back-at"
# On a ConfigMap or a Secret, a token for each key that has changed. On a pod template, the tokens that its pods have.
CHANGED_KEYS = "knative-stack/changed-keys"
TAKEN_UP = "knative-stack/taken-up"
# The provider's waits have time limits of their own, and fail valid changes. The program waits in their place.
SKIP_AWAIT = "pulumi.com/skipAwait"
OWN_PREFIX = "knative-stack/"
PREFIXES = (OWN_PREFIX, "pulumi.com/")

# Deleting one of these deletes all that is in it, or of its kind. So Pulumi never does.
RETAINED = (CRD, NAMESPACE)


def declaration_digest(declared: Obj) -> str:
    return digest(declared)[:16]


def is_redeclared(live: Obj | None, declared: Obj) -> bool:
    """Whether the live object was written from another declaration, or not by us."""
    return not live or annotations(live).get(DECLARED) != declaration_digest(declared)


def template_marks(live: Obj) -> dict[Path, str]:
    """Our annotations on a pod template. They are never declared, and dropping one would restart the pods."""
    at = (*POD_METADATA, "annotations")
    return {(*at, name): text for name, text in (get(live, at) or {}).items() if name.startswith(OWN_PREFIX)}


def stamp(obj: Obj, stack: str | None) -> Obj:
    """The object as Pulumi is given it. With no `stack` it is left unlabelled."""
    ref = ObjectRef.of(obj)
    marks = {
        DECLARED: declaration_digest(obj),
        "pulumi.com/patchFieldManager": FIELD_MANAGER,
        "pulumi.com/patchForce": "true",
    }
    if ref.type == CONFIG_MAP or ref.group.endswith("knative.dev"):
        # Foreground deletion ends with an update, which hangs when Knative's webhook refuses it or is down.
        marks["pulumi.com/deletionPropagationPolicy"] = "background"
    owner = {"labels": labels(obj) | {STACK_LABEL: stack}} if stack else {}
    return {**obj, "metadata": {**obj["metadata"], **owner, "annotations": annotations(obj) | marks}}
