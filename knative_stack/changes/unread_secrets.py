"""Stand-ins for the Secrets that the gate may not read, built from what the last `up` recorded in the receipt.

The differ compares a stand-in as it would the live Secret. So where nobody has edited the Secret, the change has the
same steps as the one that `up` works out. Where somebody has, `up` finds a step that was not signed.
"""

import base64
import json
from collections.abc import Iterator, Mapping
from enum import Enum, auto

from knative_stack.changes.changeset import ChangeSet
from knative_stack.cluster.receipt import SecretRecord
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.desired import Desired
from knative_stack.desired.secrets import WRITTEN_FROM, placeholders, type_implied_by
from knative_stack.kube.bookkeeping import CHANGED_KEYS, DECLARED, FIELD_MANAGER, declaration_digest, stamp
from knative_stack.kube.objects import SECRET, Obj, ObjectRef
from knative_stack.kube.paths import put_all

# It is no text, so that masking it hides nothing in a message.
_UNREAD_VALUE = base64.b64encode(b"\xff" * 9).decode()


class Doubt(Enum):
    """Why the receipt does not tell what an unread Secret is like."""

    UNFINISHED = auto()
    NEW = auto()
    NOT_RECORDED = auto()
    PLAIN = auto()
    METADATA = auto()


def add_stand_ins(live: Snapshot, desired: Desired, stack: str) -> None:
    """Put a stand-in among the live objects for each unread Secret that the last completed change left."""
    for ref in sorted(live.unread_secrets & live.stored.objects_of(stack).keys()):
        declared = desired.objects.get(ref)
        record = _recorded(live, ref) or (_record_of(declared, {}) if declared else SecretRecord(keys={}))
        live.objects[ref] = _stand_in(_last_declaration(ref, declared, record), record, stack)


def next_records(desired: Desired, live: Snapshot, changes: ChangeSet) -> dict[str, SecretRecord]:
    """Return what the next receipt remembers of the stack's own Secrets, by `namespace/name`."""
    records = {ref.key: record for ref in changes.in_use if ref.type == SECRET and (record := _recorded(live, ref))}
    for ref, declared in desired.objects.items():
        if ref.type == SECRET and ref not in desired.release.objects:
            tokens = changes.rolls.annotations.get(ref, {}).get(("metadata", "annotations", CHANGED_KEYS), "{}")
            records[ref.key] = _record_of(declared, json.loads(tokens))
    return records


def doubts(live: Snapshot, desired: Desired, stack: str, *, has_failed: bool) -> Iterator[tuple[ObjectRef, Doubt]]:
    """Yield each unread Secret whose stand-in may be wrong even though nobody has edited it, with the reason.

    `has_failed` is whether an `up` is known to have made a part of some change since the last completed one.
    """
    for ref in sorted(live.unread_secrets):
        record, declared = _recorded(live, ref), desired.objects.get(ref)
        if has_failed or live.stored.is_unfinished:
            yield ref, Doubt.UNFINISHED
        elif ref not in live.stored.objects_of(stack):
            yield ref, Doubt.NEW
        elif declared is None:
            continue
        elif record is None:
            yield ref, Doubt.NOT_RECORDED
        elif record.declared is None:
            yield ref, Doubt.PLAIN
        elif record.declared != declaration_digest(_last_declaration(ref, declared, record)):
            yield ref, Doubt.METADATA


def _recorded(live: Snapshot, ref: ObjectRef) -> SecretRecord | None:
    return live.receipt.secrets.get(ref.key) if live.receipt else None


def _record_of(declared: Obj, tokens: Mapping[str, str]) -> SecretRecord:
    """Return what the receipt may remember of a Secret. Nothing in it is made from a plain value."""
    encrypted = placeholders(declared)
    keys = {key: encrypted.get(key) for key in declared.get("data") or {}}
    is_all_encrypted = bool(keys) and keys.keys() == encrypted.keys()
    return SecretRecord(
        keys=keys, tokens=dict(tokens), declared=declaration_digest(declared) if is_all_encrypted else None
    )


def _last_declaration(ref: ObjectRef, declared: Obj | None, record: SecretRecord) -> Obj:
    """Return the Secret as the last `up` declared it. What the record does not have is taken to be as it is now."""
    bare: Obj = {"apiVersion": "v1", "kind": ref.kind, "metadata": {"name": ref.name, "namespace": ref.namespace}}
    now = declared or bare
    plain = {key: value for key, value in (now.get("data") or {}).items() if key not in placeholders(now)}
    data = {key: placeholder or plain.get(key, _UNREAD_VALUE) for key, placeholder in record.keys.items()}
    last = now if data == (now.get("data") or {}) else now | {"data": data}
    # The digest tells whether it had the type that follows from its keys, and whether no patch had changed it yet.
    retyped = put_all(last, {("type",): type_implied_by(data)})
    unpatched = put_all(bare | {"data": data}, {("type",): type_implied_by(data)})
    return next((each for each in (retyped, unpatched) if declaration_digest(each) == record.declared), last)


def _stand_in(last: Obj, record: SecretRecord, stack: str) -> Obj:
    """Return the Secret as the API server would have it after the stack wrote this declaration."""
    secret, encrypted = stamp(last, stack), placeholders(last)
    own_annotations = {WRITTEN_FROM: encrypted, CHANGED_KEYS: record.tokens}
    secret["metadata"]["annotations"] |= {
        name: json.dumps(each, sort_keys=True) for name, each in own_annotations.items() if each
    }
    if record.declared:
        secret["metadata"]["annotations"][DECLARED] = record.declared
    if encrypted:
        secret["data"] = secret["data"] | dict.fromkeys(encrypted, _UNREAD_VALUE)
    manager = {"manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": "v1", "fieldsV1": _as_owned(secret)}
    metadata = secret["metadata"] | {"uid": "", "resourceVersion": "", "managedFields": [manager]}
    return {"type": "Opaque", **secret, "metadata": metadata}


def _as_owned(value: object) -> Obj:
    """Return the fields of a value in the form of `managedFields`."""
    return {f"f:{key}": _as_owned(item) for key, item in value.items()} if isinstance(value, dict) else {}
