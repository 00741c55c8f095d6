"""The marks that the stack leaves on its objects. Clusters store them, so none of these names may change."""

from knative_stack.kube.objects import (
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    NAMESPACE,
    SERVICE,
    Obj,
    ObjectRef,
    annotations,
    digest,
    labels,
)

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
    if ref.type == CONFIG_MAP or ref.group.endswith("knative.dev"):
        # Foreground deletion ends with an update, which hangs when Knative's webhook refuses it or is down.
        marks["pulumi.com/deletionPropagationPolicy"] = "background"
    owner = {"labels": labels(obj) | {STACK_LABEL: stack}} if stack else {}
    return {**obj, "metadata": {**obj["metadata"], **owner, "annotations": annotations(obj) | marks}}
