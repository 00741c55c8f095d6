"""What a write would make of an object, by dry runs on the API server. Nothing is stored."""

import json
from http import HTTPStatus
from typing import Any

from knative_stack.cluster.client import ApiError, Client
from knative_stack.kube.bookkeeping import FIELD_MANAGER
from knative_stack.kube.objects import CRD, Obj, ObjectRef

# Before it updates an object, Pulumi's provider makes the fields of these managers ours.
_TAKEN_OVER = ("kubectl", "before-first-apply", "pulumi-kubernetes", "pulumi-resource-kubernetes")


def result_of_write(client: Client, live: Obj, sent: Obj, *, is_update: bool) -> Obj:
    """The object as it would be after the provider has written `sent`. Raises ApiError if the server refuses that.

    An apply removes what was ours and is no longer sent. But a dry run cannot take over another manager's fields first,
    so those are removed from its answer, and the server judges that in a second dry run. If the object is no longer
    `live`, the server answers with a conflict, so that what someone else wrote is not taken for our write's effect.
    """
    path = client.path(sent["apiVersion"], ObjectRef.of(sent))

    def over_live(obj: Obj) -> Obj:
        return obj | {"metadata": obj["metadata"] | {"resourceVersion": live["metadata"]["resourceVersion"]}}

    def replace_with(obj: Obj) -> Obj:
        return client.request("PUT", path, over_live(obj), dryRun="All", fieldManager=FIELD_MANAGER)

    if is_update and ObjectRef.of(sent).type == CRD:
        return replace_with(sent)
    entries = live["metadata"].get("managedFields", [])
    ours = _merged([entry for entry in entries if _becomes_ours(entry, is_update=is_update)])
    theirs = [entry for entry in entries if not _becomes_ours(entry, is_update=is_update)]
    try:
        applied = apply(client, over_live(sent))
    except ApiError as error:
        # The object may be invalid only for as long as it has a field that the real write removes.
        if error.status not in (HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.BAD_REQUEST):
            raise
        return replace_with(_overlaid(_without(live, ours, _merged(theirs)), sent))
    now_ours = [entry for entry in applied["metadata"]["managedFields"] if _is_our_apply(entry)]
    pruned = _without(applied, ours, _merged(theirs + now_ours))
    return applied if pruned == applied else replace_with(pruned)


def apply(client: Client, sent: Obj) -> Obj:
    """The server's answer to our apply, as a dry run."""
    path = client.path(sent["apiVersion"], ObjectRef.of(sent))
    return client.request("PATCH", path, sent, dryRun="All", force="true", fieldManager=FIELD_MANAGER)


def as_new(client: Client, declared: Obj) -> Obj:
    """The object that the server would create from the declaration, under another name."""
    ref = ObjectRef.of(declared)
    metadata = {key: value for key, value in declared["metadata"].items() if key != "name"}
    twin = declared | {"metadata": metadata | {"generateName": "trial-"}}
    return client.request("POST", client.path(declared["apiVersion"], ref._replace(name="")), twin, dryRun="All")


def _is_our_apply(entry: Obj) -> bool:
    return (entry["manager"], entry.get("operation")) == (FIELD_MANAGER, "Apply")


def _becomes_ours(entry: Obj, *, is_update: bool) -> bool:
    is_taken_over = is_update and entry["manager"].startswith(_TAKEN_OVER) and not entry.get("subresource")
    return is_taken_over or _is_our_apply(entry)


def _merged(entries: list[Obj]) -> Obj:
    """The fields that any of these entries of `managedFields` owns, as one tree."""
    tree: Obj = {}
    for entry in entries:
        tree = _overlaid(tree, entry.get("fieldsV1") or {})
    return tree


def _overlaid(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _overlaid(under.get(key), value) for key, value in over.items()}


def _without(value: Any, dropped: Obj, kept: Obj) -> Any:
    """The value without each part that the tree `dropped` has and the tree `kept` does not."""
    if isinstance(value, dict):
        keys = {name: f"f:{name}" for name in value}
        return {
            name: _without(value[name], dropped[key], kept.get(key, {})) if key in dropped else value[name]
            for name, key in keys.items()
            if key not in dropped or key in kept or name == "metadata"
        }
    if not isinstance(value, list):
        return value
    items = []
    for item in value:
        key = next((key for key in dropped if _is_key_of(key, item)), None)
        if key is None:
            items.append(item)
        elif key in kept:
            items.append(_without(item, dropped[key], kept[key]))
    return items


def _is_key_of(key: str, item: Any) -> bool:
    """`managedFields` names a list's item by `k:` and its keys, or by `v:` and its value."""
    form, _, text = key.partition(":")
    if form == "k":
        return isinstance(item, dict) and json.loads(text).items() <= item.items()
    return form == "v" and json.loads(text) == item
