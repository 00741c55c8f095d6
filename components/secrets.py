"""Put the values of `secrets` into their objects. Only this module sees them."""

import base64
import json

import pulumi

from knative_stack.config.pulumi_files import CONFIG_FILE_VARIABLE, NAMESPACE
from knative_stack.config.secrets import SECTION, set_command
from knative_stack.desired.secrets import marks_for, placeholders, written_from
from knative_stack.errors import StackError
from knative_stack.gate import Plan
from knative_stack.kube.objects import Obj, ObjectRef, annotations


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
    """Raise if Pulumi would change a value that the report, which compares no values, took to be unchanged."""
    for ref, wanted in plan.facts.desired.objects.items():
        live = plan.facts.live.objects.get(ref)
        if not live or not (declared := placeholders(wanted)):
            continue
        values, known = _decrypted(ref), written_from(live)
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
    return {key: base64.b64encode(str(value).encode()).decode() for key, value in secrets[ref.key].items()}
