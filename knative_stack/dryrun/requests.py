"""Dry runs on the API server. They pass through defaulting, validation and admission, and store nothing."""

import re
from collections.abc import Collection
from http import HTTPStatus
from typing import Any

from knative_stack.cluster.client import ApiError, Client
from knative_stack.kube.bookkeeping import FIELD_MANAGER
from knative_stack.kube.objects import PVC, SERVICE, Obj, ObjectRef
from knative_stack.kube.paths import Path, get, put_all
from knative_stack.kube.quantity import value_of

_EXCEEDED_QUOTA = re.compile(r"exceeded quota: \S+, requested: (\S+), used: (\S+), limited: (\S+)")


def apply(client: Client, sent: Obj, live: Obj | None) -> Obj:
    """Return the object as the apply would leave it. The answer is a conflict if the object is no longer `live`."""
    return client.apply(sent, over=live, dry_run=True)


def put(client: Client, sent: Obj, live: Obj) -> Obj:
    """Return the object as a PUT would leave it. That is how Pulumi's provider updates a CRD."""
    body = put_all(sent, {("metadata", "resourceVersion"): live["metadata"]["resourceVersion"]})
    path = client.path(sent["apiVersion"], ObjectRef.of(sent))
    return client.request("PUT", path, body, dryRun="All", fieldManager=FIELD_MANAGER)


def apply_and_remove(client: Client, sent: Obj, live: Obj, removed: Collection[Path]) -> Obj:
    """Return the object as the apply would leave it if the stack alone owned the `removed` fields.

    A dry run cannot change a field's owners first. So the fields are taken out of its answer, and that is tried too.
    """
    try:
        applied = apply(client, sent, live)
    except ApiError as error:
        # The object may be invalid only for as long as it has one of those fields.
        if error.status not in (HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.BAD_REQUEST):
            raise
        return put(client, _overlaid(put_all(live, dict.fromkeys(removed)), sent), live)
    left = {path: get(sent, path) for path in removed if get(applied, path) is not None}
    # The annotation with kubectl's copy of the object matters to no validation, and most adopted objects have it.
    is_only_metadata = all(path[0] == "metadata" for path in left)
    return put_all(applied, left) if is_only_metadata else put(client, put_all(applied, left), live)


def as_new(client: Client, declared: Obj) -> Obj | None:
    """Return the object that the declaration would create, going by a dry run under another name, if that passes."""
    metadata = {key: value for key, value in declared["metadata"].items() if key != "name"}
    twin = declared | {"metadata": metadata | {"generateName": "trial-"}}
    path = client.path(declared["apiVersion"], ObjectRef.of(declared)._replace(name=""))
    try:
        new = client.request("POST", path, twin, dryRun="All", fieldManager=FIELD_MANAGER)
    except ApiError:
        return None
    return put_all(new, {("metadata", "generateName"): None, ("metadata", "name"): declared["metadata"]["name"]})


def create_in_place_of(client: Client, sent: Obj, old: Obj) -> None:
    """Raise ApiError if the object could not be created even once the `old` one of its name has been deleted."""
    ref = ObjectRef.of(sent)
    candidate = _without_addresses_of(old, sent) if ref.type == SERVICE else sent
    try:
        client.request("POST", client.path(sent["apiVersion"], ref._replace(name="")), candidate, dryRun="All")
    except ApiError as error:
        # The API server checks the quota and then the name last, after it has accepted everything else.
        if error.status != HTTPStatus.CONFLICT and not _fits_quota_without(old, error):
            raise


def _without_addresses_of(old: Obj, service: Obj) -> Obj:
    """Return the Service without the node ports and cluster IPs that it would take over from the old one."""
    spec, old_spec = dict(service.get("spec") or {}), old["spec"]
    taken = {old_spec.get("healthCheckNodePort"), *(port.get("nodePort") for port in old_spec.get("ports", []))}
    if spec.get("healthCheckNodePort") in taken:
        spec.pop("healthCheckNodePort", None)
    if {spec.get("clusterIP"), *spec.get("clusterIPs", [])} & set(old_spec.get("clusterIPs", [])) - {"None"}:
        spec = {key: value for key, value in spec.items() if key not in ("clusterIP", "clusterIPs")}
    spec["ports"] = [
        port | {"nodePort": None} if port.get("nodePort") in taken else port for port in spec.get("ports", [])
    ]
    return service | {"spec": spec}


def _fits_quota_without(old: Obj, error: ApiError) -> bool:
    """Whether the error is that of a full ResourceQuota in which the old object's share makes enough room."""
    if not (match := _EXCEEDED_QUOTA.search(error.answer)):
        return False
    requested, used, limit = (dict(pair.split("=") for pair in text.split(",")) for text in match.groups())
    for name, amount in requested.items():
        is_storage = ObjectRef.of(old).type == PVC and name.endswith("requests.storage")
        freed = get(old, ("spec", "resources", "requests", "storage")) if is_storage else amount
        if value_of(used[name]) - value_of(freed) + value_of(amount) > value_of(limit[name]):
            return False
    return True


def _overlaid(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _overlaid(under.get(key), value) for key, value in over.items()}
