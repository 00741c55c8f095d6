"""The one reading of a cluster that the differ and every check share."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from http import HTTPStatus

from knative_stack.cluster.client import CONNECTIONS, ApiError, Client, root
from knative_stack.cluster.ledger import ALWAYS_SEARCHED, Ledger, Receipt
from knative_stack.cluster.pods import Pod
from knative_stack.kube.bookkeeping import INVENTORY, RECEIPT, STACK_LABEL, written_by_us
from knative_stack.kube.knative import SERVICE_API_VERSION, SERVICE_LABEL
from knative_stack.kube.objects import Listing, Obj, ObjectRef, labels
from knative_stack.kube.scheduling import Node

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


@dataclass
class Snapshot:
    context: str
    uid: str
    kubernetes: str
    ledger: Ledger = field(default_factory=Ledger)
    # Those of the wanted objects that exist, and every other that this stack has.
    objects: dict[ObjectRef, Obj] = field(default_factory=dict)
    # Every Knative Service, whoever deployed it.
    services: dict[ObjectRef, Obj] = field(default_factory=dict)
    # What the checks asked to see of others' objects, and which of those look-ups were forbidden.
    others: dict[ObjectRef, Obj] = field(default_factory=dict)
    forbidden: set[ObjectRef] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    nodes: list[Node] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    # Whether each (API version, kind) has namespaces. One that is not served is missing.
    namespaced: dict[tuple[str, str], bool] = field(default_factory=dict)
    # OpenAPI schemas by name, for each API version that was asked for.
    schemas: dict[str, Obj] = field(default_factory=dict)

    @property
    def receipt(self) -> Receipt | None:
        return self.ledger.receipt

    @cached_property
    def service_pods(self) -> dict[str, list[Pod]]:
        """The pods of Knative Services, by the Service's `namespace/name`."""
        found: dict[str, list[Pod]] = {}
        for pod in self.pods:
            if SERVICE_LABEL in pod.labels and not pod.ending:
                found.setdefault(f"{pod.namespace}/{pod.labels[SERVICE_LABEL]}", []).append(pod)
        return found


def api_versions(objects: Mapping[ObjectRef, Obj]) -> dict[ObjectRef, str]:
    return {ref: obj["apiVersion"] for ref, obj in objects.items()}


def read_identity(client: Client) -> Snapshot:
    uid = client.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"]
    kubernetes = client.request("GET", "/version")["gitVersion"]
    return Snapshot(client.context, uid, kubernetes, Ledger.read(client))


def read_snapshot(client: Client, stack: str, wanted: Listing, schemas: Iterable[str] = ()) -> Snapshot:
    live = read_identity(client)
    recorded = live.ledger.objects_of(stack)
    # Pulumi deletes by name, so what the receipt lists counts even if someone has made it anew.
    certain = {**recorded, **wanted}
    known = {**live.ledger.inventory, **certain}
    kinds = sorted({(version, ref.kind) for ref, version in known.items()} | ALWAYS_SEARCHED)

    def labelled(kind: tuple[str, str]) -> list[Obj]:
        # Listing Secrets would need the right to read all of them.
        return [] if kind == ("v1", "Secret") else list(client.each(*kind, labelSelector=f"{STACK_LABEL}={stack}"))

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        pods = pool.submit(lambda: [Pod.of(pod) for pod in client.each("v1", "Pod", fieldSelector=_UNFINISHED)])
        list(pool.map(client.discover, {version for version, _ in kinds}))
        marked = pool.map(labelled, kinds)
        live.namespaced = {kind: entry["namespaced"] for kind in kinds if (entry := client.resource(*kind))}
        live.nodes = [Node.of(node) for node in client.each("v1", "Node")]
        live.namespaces = {namespace["metadata"]["name"] for namespace in client.each("v1", "Namespace")}
        live.services = {ObjectRef.of(obj): obj for obj in client.each(SERVICE_API_VERSION, "Service")}
        for obj in (obj for objects in marked for obj in objects):
            ref = ObjectRef.of(obj)
            if ref not in (RECEIPT, INVENTORY) and (
                obj["apiVersion"] == known[ref] if ref in known else written_by_us(obj)
            ):
                live.objects[ref] = obj
        live.pods = pods.result()
    rest = read_objects(client, {ref: version for ref, version in known.items() if ref not in live.objects})
    live.objects |= {ref: obj for ref, obj in rest.items() if ref in certain or labels(obj).get(STACK_LABEL) == stack}
    for version in schemas:
        live.schemas[version] = (
            (client.find(f"/openapi/v3{root(version)}") or {}).get("components", {}).get("schemas", {})
        )
    return live


def look_up(client: Client, wanted: Listing) -> tuple[dict[ObjectRef, Obj], set[ObjectRef]]:
    """The objects that exist, and the look-ups that were forbidden. An empty name stands for all of the kind."""
    found: dict[ObjectRef, Obj] = {}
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


def read_objects(client: Client, wanted: Listing) -> dict[ObjectRef, Obj]:
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        found = pool.map(client.get, wanted.values(), wanted)
        return {ref: obj for ref, obj in zip(wanted, found, strict=True) if obj}
