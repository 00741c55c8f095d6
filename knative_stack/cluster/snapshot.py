"""Read the cluster once, into a snapshot that the differ and every check share."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from http import HTTPStatus

from knative_stack.cluster.client import ApiError, Client, root
from knative_stack.cluster.connection import CONNECTIONS
from knative_stack.cluster.pods import Pod
from knative_stack.cluster.receipt import ALWAYS_SEARCHED, Receipt, ReceiptAndInventory
from knative_stack.cluster.survey import Survey
from knative_stack.knative.serving.names import INVENTORY, RECEIPT, SERVICE_API_VERSION, SERVICE_LABEL
from knative_stack.kube.bookkeeping import STACK_LABEL
from knative_stack.kube.objects import SECRET, Listing, Obj, ObjectRef, Objects, labels
from knative_stack.kube.ownership import written_by_us
from knative_stack.kube.scheduling import Node

# Up to this many objects of one kind are read by name. For more, one list of the kind is quicker.
_READ_BY_NAME = 12
# Listing Secrets would need the right to read all of them, and every Knative Service is listed anyway.
_NOT_SEARCHED = (("v1", "Secret"), (SERVICE_API_VERSION, "Service"))
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


@dataclass
class Snapshot:
    context: str
    uid: str
    kubernetes: str
    stored: ReceiptAndInventory = field(default_factory=ReceiptAndInventory)
    # The declared objects that exist, and every other object that belongs to this stack.
    objects: Objects = field(default_factory=dict)
    # Every Knative Service, whoever deployed it.
    services: Objects = field(default_factory=dict)
    # The undeclared objects that the checks looked up, and the look-ups that RBAC forbade.
    others: Objects = field(default_factory=dict)
    forbidden: set[ObjectRef] = field(default_factory=set)
    # The objects that the change's deletions and replacements can affect. It is read once the change is known.
    survey: Survey = field(default_factory=Survey)
    # The stack's Secrets that RBAC forbids reading. For each, `objects` has a stand-in made from the receipt, or
    # nothing.
    unread_secrets: set[ObjectRef] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    nodes: list[Node] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    # Whether each (API version, kind) is namespaced. A kind that the cluster does not serve has no entry.
    namespaced: dict[tuple[str, str], bool] = field(default_factory=dict)
    # The resource name of each of those kinds, by its group and name, such as `deployments`.
    plurals: dict[tuple[str, str], str] = field(default_factory=dict)
    # OpenAPI schemas by name, for each API version that was asked for.
    schemas: dict[str, Obj] = field(default_factory=dict)

    @property
    def receipt(self) -> Receipt | None:
        return self.stored.receipt

    @cached_property
    def service_pods(self) -> dict[str, list[Pod]]:
        """The pods of Knative Services, by the Service's `namespace/name`."""
        found: dict[str, list[Pod]] = {}
        for pod in self.pods:
            if SERVICE_LABEL in pod.labels and not pod.ending:
                found.setdefault(f"{pod.namespace}/{pod.labels[SERVICE_LABEL]}", []).append(pod)
        return found


def api_versions(objects: Mapping[ObjectRef, Obj]) -> Listing:
    """Return the API version of each object."""
    return {ref: obj["apiVersion"] for ref, obj in objects.items()}


def read_identity(client: Client) -> Snapshot:
    """Return a snapshot with only the cluster's UID and version, the receipt and the inventory."""
    uid = client.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"]
    return Snapshot(
        client.context, uid, client.request("GET", "/version")["gitVersion"], ReceiptAndInventory.read(client)
    )


def read_snapshot(
    client: Client,
    stack: str,
    wanted: Listing,
    schemas: Iterable[str] = (),
    can_do_without: Callable[[ObjectRef], bool] = lambda _: False,
) -> Snapshot:
    """Return a snapshot with the `wanted` objects and all other objects of this stack.

    `schemas` lists the API versions whose OpenAPI schemas are read. A forbidden read raises ApiError, unless it is of a
    Secret for which `can_do_without` returns True.
    """
    live = read_identity(client)
    # What the receipt lists is the stack's, even if someone has deleted it and created it again.
    by_name = live.stored.objects_of(stack) | wanted
    # What only the inventory lists may never have been created by the stack, so it must also carry the label.
    known = live.stored.inventory | by_name
    kinds = sorted({(version, ref.kind) for ref, version in known.items()} | ALWAYS_SEARCHED)
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        pods = pool.submit(read_pods, client)
        list(pool.map(client.discover, {version for version, _ in kinds}))
        searches = [
            pool.submit(_search_by_label, client, kind, stack, known) for kind in kinds if kind not in _NOT_SEARCHED
        ]
        served = {kind: entry for kind in kinds if (entry := client.resource(*kind))}
        live.namespaced = {kind: entry["namespaced"] for kind, entry in served.items()}
        live.plurals = {(version.rpartition("/")[0], kind): entry["name"] for (version, kind), entry in served.items()}
        live.nodes = [Node.of(node) for node in client.each("v1", "Node")]
        live.namespaces = {namespace["metadata"]["name"] for namespace in client.each("v1", "Namespace")}
        live.services = {ObjectRef.of(obj): obj for obj in client.each(SERVICE_API_VERSION, "Service")}
        labelled = (obj for obj in live.services.values() if labels(obj).get(STACK_LABEL) == stack)
        live.objects = _stacks_own(labelled, known)
        for search in searches:
            live.objects |= search.result()
        live.pods = pods.result()
    not_found_yet = {ref: version for ref, version in known.items() if ref not in live.objects}
    optional = {ref: version for ref, version in not_found_yet.items() if ref.type == SECRET and can_do_without(ref)}
    secrets, live.unread_secrets = look_up(client, optional)
    required = {ref: version for ref, version in not_found_yet.items() if ref not in optional}
    for ref, obj in (read_objects(client, required) | secrets).items():
        if ref in by_name or labels(obj).get(STACK_LABEL) == stack:
            live.objects[ref] = obj
    live.schemas = {version: _read_schemas(client, version) for version in schemas}
    return live


def read_pods(client: Client) -> list[Pod]:
    """Return every pod that has not finished."""
    return [Pod.of(pod) for pod in client.each("v1", "Pod", fieldSelector=_UNFINISHED)]


def _search_by_label(client: Client, kind: tuple[str, str], stack: str, known: Listing) -> Objects:
    """Return the stack's objects of one API version and kind, except the receipt and the inventory."""
    return _stacks_own(client.each(*kind, labelSelector=f"{STACK_LABEL}={stack}"), known)


def _stacks_own(labelled: Iterable[Obj], known: Listing) -> Objects:
    found = {}
    for obj in labelled:
        ref = ObjectRef.of(obj)
        # A known object is accepted only in its listed API version. An unknown one must have our field manager, because
        # controllers copy labels to the objects that they create.
        belongs_to_stack = obj["apiVersion"] == known[ref] if ref in known else written_by_us(obj)
        if belongs_to_stack and ref not in (RECEIPT, INVENTORY):
            found[ref] = obj
    return found


def _read_schemas(client: Client, api_version: str) -> Obj:
    document = client.find(f"/openapi/v3{root(api_version)}") or {}
    return dict(document.get("components", {}).get("schemas", {}))


def look_up(client: Client, wanted: Listing) -> tuple[Objects, set[ObjectRef]]:
    """Return the objects that exist, and the look-ups that were forbidden. An empty name lists the whole kind."""
    found: Objects = {}
    forbidden: set[ObjectRef] = set()

    def read(ref: ObjectRef) -> None:
        try:
            objects = [client.get(wanted[ref], ref)] if ref.name else client.each(wanted[ref], ref.kind, ref.namespace)
            found.update({ObjectRef.of(obj): obj for obj in objects if obj})
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            forbidden.add(ref)

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(read, wanted))
    return dict(sorted(found.items())), forbidden


def read_objects(client: Client, wanted: Listing) -> Objects:
    """Return those of the wanted objects that exist."""
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        found = pool.map(client.get, wanted.values(), wanted)
        return {ref: obj for ref, obj in zip(wanted, found, strict=True) if obj}


def read_many(client: Client, wanted: Listing) -> Objects:
    """Return those of the wanted objects that exist, with one list request for a kind of which many are wanted.

    Do not use this for Secrets, which few users may list.
    """
    by_kind: dict[tuple[str, str], list[ObjectRef]] = {}
    for ref, version in wanted.items():
        by_kind.setdefault((version, ref.kind), []).append(ref)
    live: Objects = {}
    for (version, kind), refs in by_kind.items():
        if len(refs) <= _READ_BY_NAME:
            live |= {ref: obj for ref in refs if (obj := client.get(version, ref))}
        else:
            listed = {ObjectRef.of(obj): obj for obj in client.each(version, kind)}
            live |= {ref: listed[ref] for ref in refs if ref in listed}
    return live
