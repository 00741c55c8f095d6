"""The marks that the stack leaves on its objects. Clusters store them, so none of these names may change."""

from knative_stack.knative.serving.names import config_map
from knative_stack.kube.objects import (
    CRD,
    DEPLOYMENT,
    KNATIVE_SERVICE,
    NAMESPACE,
    SERVICE,
    Obj,
    ObjectRef,
    annotations,
    digest,
    labels,
)
from knative_stack.kube.paths import get

FIELD_MANAGER = "knative-stack"
STACK_LABEL = "knative-stack/stack"
# A digest of the object as declared. `diff` cannot read Pulumi's state, and this tells it when Pulumi will write.
DECLARED = "knative-stack/declared"
# A digest of a Knative Service's template as declared, while that has a name.
TEMPLATE = "knative-stack/template"
# The resourceVersion at which the object was last found changed by others. Changing it makes Pulumi write.
TAKEN_BACK_AT = "knative-stack/taken-back-at"
SKIP_AWAIT = "pulumi.com/skipAwait"
PREFIXES = ("knative-stack/", "pulumi.com/")
RECEIPT = config_map("knative-stack-receipt")
INVENTORY = config_map("knative-stack-inventory")

# Deleting one of these deletes all that is in it, or of its kind. So Pulumi never does.
RETAINED = (CRD, NAMESPACE)


def stamp(obj: Obj, stack: str | None) -> Obj:
    """The object as Pulumi is given it. With no `stack` it is left unlabelled."""
    ref = ObjectRef.of(obj)
    marks = {DECLARED: digest(obj)[:16], "pulumi.com/patchFieldManager": FIELD_MANAGER, "pulumi.com/patchForce": "true"}
    if ref.type == CRD:
        marks["pulumi.com/waitFor"] = "condition=Established"
    if ref.type in (DEPLOYMENT, SERVICE):
        # The program waits for rollouts itself. The provider's wait can end early on a rollback, and it makes a refresh
        # mark an unready Deployment for an update, which would delete hand edits that the gate took to be safe.
        marks[SKIP_AWAIT] = "true"
    if ref.kind == "ConfigMap" or ref.group.endswith("knative.dev"):
        # Foreground deletion ends with an update, which hangs when Knative's webhook refuses it or is down.
        marks["pulumi.com/deletionPropagationPolicy"] = "background"
    owner = {"labels": labels(obj) | {STACK_LABEL: stack}} if stack else {}
    return {**obj, "metadata": {**obj["metadata"], **owner, "annotations": annotations(obj) | marks}}


def template_mark(wanted: Obj) -> dict[str, str]:
    """The annotation by which a later change of a named revision's template is known. Other objects get none."""
    template = get(wanted, ("spec", "template"))
    is_named = ObjectRef.of(wanted).type == KNATIVE_SERVICE and get(template, ("metadata", "name"))
    return {TEMPLATE: digest(template)[:16]} if is_named else {}


def is_template_redeclared(live: Obj, wanted: Obj) -> bool | None:
    """Whether a named revision's template is declared otherwise than when we wrote it, or None if no mark tells."""
    written = annotations(live).get(TEMPLATE)
    return None if written is None else written != template_mark(wanted).get(TEMPLATE)


def written_by_us(live: Obj) -> bool:
    """Whether our field manager has written the object. The label does not tell, since controllers copy labels."""
    return any(entry["manager"] == FIELD_MANAGER for entry in live["metadata"].get("managedFields", []))


def versions_written(live: Obj | None) -> set[str]:
    """The API versions in which we wrote the object."""
    entries = live["metadata"].get("managedFields", []) if live else []
    return {entry["apiVersion"] for entry in entries if entry["manager"] == FIELD_MANAGER}
