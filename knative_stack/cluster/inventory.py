"""Names the objects that an interrupted `up` could leave in Pulumi's state and out of the receipt.

The gate finds most objects by their label, but must be told which kinds to search, and cannot search Secrets at all.
"""

from collections.abc import Iterable, Mapping

from knative_stack.errors import StackError
from knative_stack.kube.bookkeeping import INVENTORY
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import get

# Each object's API version.
Listing = Mapping[ObjectRef, str]

_KEY = "objects"


def as_lines(listing: Listing) -> list[str]:
    return sorted(" ".join((api_version, *ref[1:])) for ref, api_version in listing.items())


def from_lines(lines: Iterable[str]) -> Listing:
    entries = (line.split(" ", 3) for line in lines)
    return {ObjectRef(version.rpartition("/")[0], *rest): version for version, *rest in entries}


def inventory_manifest(listing: Listing) -> Obj:
    metadata = {"name": INVENTORY.name, "namespace": INVENTORY.namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {_KEY: "\n".join(as_lines(listing))}}


def read_inventory(config_map: Obj | None) -> Listing:
    try:
        return from_lines((get(config_map, ("data", _KEY)) or "").splitlines())
    except TypeError:
        raise StackError(f"{INVENTORY} is damaged. Delete it; the next `up` writes it again if it must.") from None
