"""The values of `secrets`, which only the Pulumi program can decrypt. They never enter the state."""

import json

import pulumi

from knative_stack.config.pulumi_files import CONFIG_FILE_VARIABLE, NAMESPACE
from knative_stack.config.secrets import SECTION, encoded, set_command
from knative_stack.desired.secrets import placeholders, written_from
from knative_stack.errors import StackError, some
from knative_stack.execution.payload import SecretValues
from knative_stack.forecast.facts import Facts
from knative_stack.kube.objects import Obj, ObjectRef


def decrypted_values(facts: Facts) -> SecretValues:
    """Return the values of each Secret. Raise for one that is not a string, or that would change unreported."""
    if unread := sorted(facts.live.unread_secrets):
        raise StackError(
            f"You may not read {some(unread)}, and `up` must read it. "
            "Use `knative-stack diff`, or grant that permission."
        )
    encrypted = {ref: keys for ref, obj in facts.desired.objects.items() if (keys := placeholders(obj))}
    section = json.loads(pulumi.runtime.get_config(f"{NAMESPACE}:{SECTION}")) if encrypted else {}
    values = {}
    for ref, keys in encrypted.items():
        decrypted = encoded(ref.key, section[ref.key])
        values[ref] = {key: decrypted[key] for key in keys}
        if live := facts.live.objects.get(ref):
            _check_unchanged(ref, keys, values[ref], live)
    return values


def _check_unchanged(ref: ObjectRef, declared: dict[str, str], values: dict[str, str], live: Obj) -> None:
    """Raise if a write would change a value that the report, which compares no values, took to be unchanged."""
    known = written_from(live)
    for key, placeholder in declared.items():
        if known.get(key) == placeholder and live["data"].get(key) != values[key]:
            raise StackError(
                f"{ref}: {key} has a value on the cluster that differs from the one that Pulumi decrypted, "
                "and the report could not detect that. Nothing was written.\n"
                f"  If Pulumi was given --config-file, set {CONFIG_FILE_VARIABLE} to the same file.\n"
                f"  If not, set the value again, so that the change is listed: {set_command(ref.key, key)}"
            )
