"""The two ConfigMaps in which the gate keeps its state on the cluster, since `diff` cannot read Pulumi's state.

The **receipt** is written last, and records the completed change. The **inventory** is written first, and lists the
objects that an interrupted `up` could leave behind and that the next run would not otherwise find.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from knative_stack.cluster.client import Client
from knative_stack.config.approval import DelegateConfig
from knative_stack.errors import StackError
from knative_stack.knative.serving.names import INGRESS_API_VERSION, INVENTORY, RECEIPT, SERVICE_API_VERSION
from knative_stack.kube.bookkeeping import FIELD_MANAGER, RETAINED, WRITE_TRIGGER
from knative_stack.kube.objects import Listing, Obj, ObjectRef, Objects
from knative_stack.kube.paths import get

FORMAT = 4

# The gate always searches these kinds for the stack's label, so their objects need no line in the inventory.
ALWAYS_SEARCHED = {
    (SERVICE_API_VERSION, "Service"),
    ("policy/v1", "PodDisruptionBudget"),
    ("node.k8s.io/v1", "RuntimeClass"),
    ("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy"),
    ("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicyBinding"),
    ("admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy"),
    ("admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicyBinding"),
}

_RECEIPT_KEY = "receipt.json"
_LEFT_OUT_IF_EMPTY = ("delegation", "stored_forms", "finished_jobs", "secrets")
_INVENTORY_KEY = "objects"
_HANDOVERS_KEY = "handovers"
_JOBS_KEY = "finished-jobs.json"


class ServiceBaseline(BaseModel):
    """The parts of one Knative Service that a delegate may alter."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # In the order of the containers.
    images: list[str]
    revision: str | None
    traffic: list[dict[str, Any]]


class Baseline(BaseModel):
    """What the receipt remembers of the last change's config, so that `up` can tell what a delegate altered."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # By `namespace/name`.
    services: dict[str, ServiceBaseline]
    # The images of the apps' other workloads, by `Kind/namespace/name`. A receipt that has none stays without the key.
    workloads: dict[str, list[str]] = Field(default={}, exclude_if=lambda workloads: not workloads)
    # A digest of the declared objects without what `services` has, but with the images' repositories.
    rest: str
    # The gate's own settings, such as `discard`, which may not be visible in any object.
    settings: dict[str, Any]


class Delegation(BaseModel):
    """The part of a receipt that only a stack with delegates has."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    delegates: dict[str, DelegateConfig]
    baseline: Baseline
    # The ids of the emergencies since an approver last signed a change.
    emergencies: list[str] = []


class SecretRecord(BaseModel):
    """What the receipt remembers of one Secret, for those who may not read it. None of it comes from a plain value."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # Each key's placeholder, which has a digest of its ciphertext. A key with a plain value has None.
    keys: dict[str, str | None]
    # The restart token of each key that has changed.
    tokens: dict[str, str] = {}
    # The digest of the declaration, if that has placeholders for all of its values.
    declared: str | None = None


@dataclass(frozen=True)
class Receipt:
    """The last completed change."""

    stack: str
    # The change's id.
    change: str
    version: str
    # The public key of each approver, by name. None if no approval is required.
    approvers: dict[str, str] | None
    objects: Listing
    # The release that was installed before the adoption. Fields that only it declared may still be on the objects.
    adopted_from: str | None = None
    # The sections of the config that cannot be read back from the objects.
    config: Obj = field(default_factory=dict)
    delegation: Delegation | None = None
    # For each object, fingerprints of the declared values that the API server stored in another form, or dropped. Only
    # older versions of knative-stack add entries. An object's entry is removed when the object is next written.
    stored_forms: dict[str, list[str]] = field(default_factory=dict)
    # For each Job with `ttlSecondsAfterFinished`, the digest of the declaration that it ran from.
    finished_jobs: dict[str, str] = field(default_factory=dict)
    # The stack's own Secrets, by `namespace/name`.
    secrets: dict[str, SecretRecord] = field(default_factory=dict)
    # Format 2 added `delegation`, format 3 `stored_forms` and `finished_jobs`, and format 4 `secrets`. Each of these is
    # omitted from the ConfigMap if it is empty.
    format: int = field(default=FORMAT, compare=False)

    @classmethod
    def of(cls, config_map: Obj) -> Self:
        try:
            stored = json.loads(config_map["data"][_RECEIPT_KEY])
            if (found := stored["format"]) not in range(1, FORMAT + 1):
                raise StackError(
                    f"{RECEIPT} has format {found}, and this knative-stack reads up to {FORMAT}. Upgrade it."
                )
            if "delegation" in stored:
                stored["delegation"] = Delegation.model_validate(stored["delegation"])
            secrets = {key: SecretRecord.model_validate(each) for key, each in stored.get("secrets", {}).items()}
            return cls(**stored | {"objects": _from_lines(stored["objects"]), "secrets": secrets})
        except (ValueError, LookupError, TypeError, AttributeError):
            raise StackError(
                f"{RECEIPT} is damaged. See “A lost key, or a damaged receipt” in docs/recovery.md."
            ) from None

    def unless_same_as(self, last: Self | None) -> Self:
        """Return `last` if it differs from this receipt only in format, so that it is not rewritten, and else self."""
        return last if last and replace(self, format=last.format).manifest() == last.manifest() else self

    def manifest(self) -> Obj:
        """Return the ConfigMap that stores the receipt."""
        stored = vars(self) | {"objects": _as_lines(self.objects)}
        stored["delegation"] = self.delegation and self.delegation.model_dump(mode="json")
        stored["secrets"] = {key: each.model_dump(exclude_defaults=True) for key, each in self.secrets.items()}
        stored = {key: value for key, value in stored.items() if value or key not in _LEFT_OUT_IF_EMPTY}
        return _config_map(RECEIPT, {_RECEIPT_KEY: json.dumps(stored, indent=1, sort_keys=True)})


@dataclass(frozen=True)
class ReceiptAndInventory:
    # None until an `up` has been completed.
    receipt: Receipt | None = None
    inventory: Listing = field(default_factory=dict)
    # The Jobs that have succeeded since the receipt was written, in the form of `Receipt.finished_jobs`.
    finished_jobs: dict[str, str] = field(default_factory=dict)
    # The two ConfigMaps as they were read.
    config_maps: Objects = field(default_factory=dict, compare=False)
    # Whether an `up` has written the inventory and not yet the receipt: it has failed, or is still running.
    is_unfinished: bool = field(default=False, compare=False)
    # The routes that an unfinished `up` was to hand over. Once a route has its new class, nothing else shows that.
    handovers: Collection[ObjectRef] = ()

    @classmethod
    def read(cls, client: Client) -> Self:
        receipt, inventory = client.get("v1", RECEIPT), client.get("v1", INVENTORY)
        try:
            listed, routes = (
                _from_lines((get(inventory, ("data", key)) or "").splitlines())
                for key in (_INVENTORY_KEY, _HANDOVERS_KEY)
            )
            jobs = json.loads(get(inventory, ("data", _JOBS_KEY)) or "{}")
            jobs_follow, finished = jobs.get("follows"), dict(jobs.get("jobs", {}))
        except (TypeError, ValueError, AttributeError):
            raise StackError(
                f"{INVENTORY} is damaged. Delete it; the next `up` writes it again if necessary."
            ) from None
        last = Receipt.of(receipt) if receipt else None
        config_maps = {ObjectRef.of(obj): obj for obj in (receipt, inventory) if obj}
        is_unfinished = _resource_version(inventory) > _resource_version(receipt)
        finished = finished if jobs_follow == (last and last.change) else {}
        return cls(last, listed, finished, config_maps, is_unfinished, tuple(routes) if is_unfinished else ())

    @property
    def write_trigger(self) -> str | None:
        """The inventory's WRITE_TRIGGER annotation. Each `up` that has steps changes it before the first step."""
        trigger: str | None = get(self.config_maps.get(INVENTORY), ("metadata", "annotations", WRITE_TRIGGER))
        return trigger

    def finished_as(self, job: ObjectRef) -> str | None:
        """Return the digest of the declaration from which the Job last succeeded, or None if none is recorded."""
        completed = self.receipt.finished_jobs if self.receipt else {}
        return (completed | self.finished_jobs).get(job.qualified)

    def objects_of(self, stack: str) -> Listing:
        """Return the objects that the receipt lists, or none if the receipt belongs to another stack."""
        return self.receipt.objects if self.receipt and self.receipt.stack == stack else {}

    def inventory_for(self, live: Listing, desired: Listing, upstream: Collection[ObjectRef]) -> Listing:
        """Return the inventory that an `up` from `live` to `desired` must write first.

        An `up` can stop before the receipt lists what it created, or before it has deleted what was removed from the
        config. The release's objects that remain declared are left out, since every later run looks them up by name.
        """
        receipted = self.receipt.objects if self.receipt else desired
        inventory: Listing = {}
        for ref, api_version in (live | desired).items():
            is_found_by_label = (api_version, ref.kind) in ALWAYS_SEARCHED
            is_found_by_name = ref in upstream and ref in receipted and ref in desired
            if not (is_found_by_label or is_found_by_name or ref.type in RETAINED):
                inventory[ref] = api_version
        return inventory

    def inventory_manifest(self) -> Obj:
        """Return the ConfigMap that stores the inventory."""
        data = {_INVENTORY_KEY: "\n".join(_as_lines(self.inventory))}
        if self.handovers:
            data[_HANDOVERS_KEY] = "\n".join(_as_lines(dict.fromkeys(self.handovers, INGRESS_API_VERSION)))
        return _config_map(INVENTORY, data)


def record_finished_jobs(client: Client, receipt: Receipt | None, jobs: Mapping[str, str]) -> None:
    """Record in the inventory that these Jobs have succeeded. The entry is valid until `receipt` is replaced."""
    note = json.dumps({"follows": receipt and receipt.change, "jobs": jobs}, sort_keys=True)
    client.request(
        "PATCH", client.path("v1", INVENTORY), {"data": {_JOBS_KEY: note}}, fieldManager=f"{FIELD_MANAGER}-jobs"
    )


def _resource_version(config_map: Obj | None) -> int:
    """Return a number that grows with each write of any ConfigMap, or 0 for one that does not exist."""
    return int(get(config_map, ("metadata", "resourceVersion")) or 0)


def _config_map(ref: ObjectRef, data: dict[str, str]) -> Obj:
    """Return a ConfigMap with none of Knative's labels, so that Knative's webhook does not intercept it."""
    metadata = {"name": ref.name, "namespace": ref.namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def _as_lines(listing: Mapping[ObjectRef, str]) -> list[str]:
    return sorted(f"{api_version} {ref.kind} {ref.namespace} {ref.name}" for ref, api_version in listing.items())


def _from_lines(lines: Iterable[str]) -> Listing:
    listing: Listing = {}
    for line in lines:
        api_version, *kind_namespace_name = line.split(" ", 3)
        listing[ObjectRef(api_version.rpartition("/")[0], *kind_namespace_name)] = api_version
    return listing
