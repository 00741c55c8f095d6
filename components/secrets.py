"""Put the values of `secrets` into their objects. Only this module sees them."""

import json

import pulumi

from knative_stack.changes import Action
from knative_stack.cluster.secrecy import refusal_that_quotes
from knative_stack.config.pulumi_files import CONFIG_FILE_VARIABLE, NAMESPACE
from knative_stack.config.secrets import SECTION, encoded, set_command
from knative_stack.desired.secrets import marks_for, placeholders, written_from
from knative_stack.errors import StackError
from knative_stack.gate import Plan
from knative_stack.kube.objects import SECRET, Obj, ObjectRef, annotations


def with_values(ref: ObjectRef, obj: Obj, plan: Plan) -> Obj:
    """Return the object with each placeholder's value in its place, as a Pulumi secret. Others stay as they are."""
    keys = placeholders(obj)
    if not keys:
        return obj
    values = _decrypted(ref)
    data = obj["data"] | {key: pulumi.Output.secret(values[key]) for key in keys}
    marks = marks_for(obj)
    return {**obj, "metadata": {**obj["metadata"], "annotations": annotations(obj) | marks}, "data": data}


def check_values(plan: Plan) -> None:
    """Raise for a value that is not text, that Pulumi would change unreported, or that its error would print."""
    for ref, wanted in plan.facts.desired.objects.items():
        if ref.type != SECRET:
            continue
        live, action = plan.facts.live.objects.get(ref), plan.facts.changes.action(ref)
        values = _decrypted(ref) if placeholders(wanted) else {}
        if live:
            _check_unchanged(ref, placeholders(wanted), values, live)
        if action and wanted.get("data"):
            # Pulumi prints an admission webhook's refusal as it is.
            updated = None if action == Action.REPLACE else live
            if refusal := refusal_that_quotes(plan.client, wanted | {"data": wanted["data"] | values}, updated):
                raise StackError(f"{ref} is refused by the cluster: {refusal}\n  Nothing was written. Mend the Secret.")


def _check_unchanged(ref: ObjectRef, declared: dict[str, str], values: dict[str, str], live: Obj) -> None:
    """Raise if Pulumi would change a value that the report, which compares no values, took to be unchanged."""
    known = written_from(live)
    for key, placeholder in declared.items():
        if known.get(key) == placeholder and live["data"].get(key) != values[key]:
            raise StackError(
                f"{ref}: {key} has another value on the cluster than Pulumi decrypted, and the report could not "
                f"see that. Nothing was written.\n"
                f"  If Pulumi was given --config-file, set {CONFIG_FILE_VARIABLE} to the same file.\n"
                f"  If not, set the value again, so that the change is listed: {set_command(ref.key, key)}"
            )


def _decrypted(ref: ObjectRef) -> dict[str, str]:
    """Return the Secret's values by key, in base64."""
    secrets = json.loads(pulumi.runtime.get_config(f"{NAMESPACE}:{SECTION}"))
    return encoded(ref.key, secrets[ref.key])
