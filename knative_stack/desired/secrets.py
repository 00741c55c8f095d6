"""Build the Secrets under `secrets`, with placeholders instead of their values.

A placeholder contains a digest of the value's ciphertext. Pulumi encrypts with a random nonce, so the digest reveals
nothing about the value, and changes whenever the value is set. `up` substitutes the real values, and stores the
placeholders in an annotation. From that annotation, a command without the passphrase can tell which keys are as
declared.
"""

import json
import re
from collections.abc import Collection, Iterator

from knative_stack.config import Stack
from knative_stack.errors import Key, Problem
from knative_stack.kube.bookkeeping import FIELD_MANAGER, WRITE_TRIGGER
from knative_stack.kube.objects import SECRET, Obj, ObjectRef, annotations, digest
from knative_stack.kube.ownership import ownership
from knative_stack.kube.paths import Path

# An annotation that has, as JSON, the placeholder that each key had when its value was written.
WRITTEN_FROM = "knative-stack/written-from"

# A placeholder is not valid base64. So if `render` output is applied by mistake, the API server rejects the Secret and
# the real values stay.
_PLACEHOLDER = re.compile(r"\(encrypted [0-9a-f]{16}\)")
_UNKNOWN = "(unknown)"
# Kubernetes uses these keys only if the Secret has the matching type.
_TYPES = {
    "kubernetes.io/dockerconfigjson": {".dockerconfigjson"},
    "kubernetes.io/tls": {"tls.crt", "tls.key"},
}


def secret_objects(stack: Stack) -> Iterator[tuple[Key, Obj] | Problem]:
    """Yield each Secret, with a placeholder for each of its values."""
    for key, values in stack.config.secrets.items():
        namespace, name = key.split("/")
        secret: Obj = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}}
        if type_name := type_implied_by(values):
            secret["type"] = type_name
        secret["data"] = {data_key: f"(encrypted {digest(value.secure)[:16]})" for data_key, value in values.items()}
        yield ("secrets", key), secret


def type_implied_by(keys: Collection[str]) -> str | None:
    """Return the Secret type that these keys imply, or None for an Opaque Secret."""
    return next((name for name, needed in reversed(_TYPES.items()) if needed <= set(keys)), None)


def placeholders(wanted: Obj) -> dict[str, str]:
    """Return the placeholder of each encrypted key. The result is empty for an object that is not from `secrets`."""
    data = wanted.get("data") if ObjectRef.of(wanted).type == SECRET else None
    if not isinstance(data, dict):
        return {}
    return {key: value for key, value in data.items() if _PLACEHOLDER.fullmatch(str(value))}


def as_comparable(live: Obj, wanted: Obj) -> Obj:
    """Return the live object with placeholders instead of the values that `wanted` has placeholders for.

    Each key gets the placeholder that it had when the stack wrote it. If someone else has set the key since, it gets
    "(unknown)", which matches no placeholder.
    """
    keys = placeholders(wanted).keys() & (live.get("data") or {}).keys()
    if not keys:
        return live
    known = written_from(live)
    return {**live, "data": live["data"] | {key: known.get(key, _UNKNOWN) for key in keys}}


def written_from(live: Obj) -> dict[str, str]:
    """Return the placeholder of each key of a live Secret whose value is still the one that the stack wrote."""
    own_annotations = [name for name in (WRITTEN_FROM, WRITE_TRIGGER) if name in annotations(live)]
    if WRITTEN_FROM not in own_annotations or not all(
        _is_ours(live, ("metadata", "annotations", name)) for name in own_annotations
    ):
        return {}
    try:
        written = dict(json.loads(annotations(live)[WRITTEN_FROM]))
    except (ValueError, TypeError):
        return {}
    return {key: placeholder for key, placeholder in written.items() if _is_ours(live, ("data", key))}


def placeholder_annotation(wanted: Obj) -> dict[str, str]:
    """Return the annotation that records the placeholders, to be written together with the real values."""
    return {WRITTEN_FROM: json.dumps(placeholders(wanted), sort_keys=True)}


def _is_ours(live: Obj, path: Path) -> bool:
    """Return whether the stack's apply still owns the field. Anyone who changes the value takes over its ownership."""
    owner = ownership(live, path)
    return owner.whole is None and any((m.name, m.operation) == (FIELD_MANAGER, "Apply") for m in owner.managers)
