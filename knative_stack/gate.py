"""The gate compares a stack with its cluster, runs every check, and looks for an approval. It writes nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

from knative_stack.approval.decision import Decision, decide
from knative_stack.changes import Action, changeset, compare
from knative_stack.changes.cascade import mark_lost_pvcs
from knative_stack.changes.surveying import survey_removals
from knative_stack.changes.unread_secrets import add_stand_ins, next_records
from knative_stack.checks import Facts, Finding, Level, further_lookups, lookups, run_checks
from knative_stack.checks.objects.unread_secrets import check_unread_secrets
from knative_stack.cluster.client import Client
from knative_stack.cluster.receipt import Receipt
from knative_stack.cluster.snapshot import Snapshot, api_versions, look_up, read_objects, read_snapshot
from knative_stack.config import Stack
from knative_stack.desired import Desired, load_desired
from knative_stack.knative.catalog import PRODUCTS
from knative_stack.knative.model import version_of
from knative_stack.knative.serving.names import RECEIPT
from knative_stack.knative.serving.product import SERVING
from knative_stack.kube.bookkeeping import STACK_LABEL, declaration_digest
from knative_stack.kube.objects import CRD, Listing, ObjectRef, digest, labels
from knative_stack.kube.status import removes_itself
from knative_stack.releases import Release, Store
from knative_stack.releases.release import installed_options, load_release
from knative_stack.releases.relocation import as_installed
from knative_stack.report import Report, report_of
from knative_stack.report.steps import with_steps
from knative_stack.steps import Step, plan_steps

# `capture` cannot reconstruct these sections of the config from the live objects, so the receipt stores them. It also
# stores `ingress` if that is only a class name, since the stack then installs no object for it.
_SECTIONS_IN_RECEIPT = ("capacity", "domains", "manifests", "placement", "tls")


@dataclass(frozen=True)
class Plan:
    """The gate's result: everything that is known about a change before anything is written."""

    facts: Facts
    steps: list[Step]
    report: Report
    # The inventory to write before the steps.
    inventory: Listing
    # The receipt to write after the steps.
    receipt: Receipt
    client: Client
    decision: Decision
    # For each object, the fields that admission changed in the dry run. Only the Pulumi program makes dry runs.
    admitted_fields: dict[str, list[str]]

    @property
    def context(self) -> str:
        """The kubeconfig context that the gate read, and so the only one to write to."""
        return self.client.context

    @property
    def writes_receipt(self) -> bool:
        """Whether `up` writes a receipt. After an uninstall, it does so only if the receipt's namespace exists."""
        return not self.facts.stack.config.is_leaving or RECEIPT.namespace in self.facts.live.namespaces

    @property
    def fingerprint(self) -> str:
        """A digest of the change, the UIDs of the objects that it deletes or replaces, and what admission changes."""
        changes, live = self.facts.changes.objects, self.facts.live.objects
        destroyed = [ref for ref, change in changes.items() if change.action in (Action.DELETE, Action.REPLACE)]
        losses = [(live[ref]["metadata"]["uid"], changes[ref].loses_data) for ref in destroyed]
        return digest([self.report.change.id, losses, self.admitted_fields])

    def with_findings(self, check: str, findings: Iterable[Finding]) -> Self:
        """Return a copy of the plan with these findings added to its report, under the name `check`."""
        named = [finding.model_copy(update={"check": check}) for finding in findings]
        return replace(self, report=self.report.model_copy(update={"findings": self.report.findings + named}))


def review(stack: Stack, store: Store) -> Plan:
    """Return the stack's plan. This reads the cluster, compares it, runs the checks and looks for an approval."""
    # Connect only when first needed, so that errors in the config are reported before errors in the kubeconfig.
    connected = cache(lambda: Client(stack.config.cluster.context))
    desired = load_desired(stack, store, lambda kind: (connected().resource(*kind) or {}).get("namespaced"))
    client = connected()
    live = _read_cluster(client, stack, desired)
    if stack.config.is_leaving:
        desired = _without_declarations(desired, live, stack.label)
    live.others, live.forbidden = look_up(client, lookups(stack, desired, live) | changeset.lookups(desired, live))
    others, forbidden = look_up(client, further_lookups(desired, live))
    live.others, live.forbidden = live.others | others, live.forbidden | forbidden
    earlier = [*_earlier_releases(desired, live, store), *_departing_releases(desired, live, store)]
    earlier = [as_installed(release, live.objects) for release in earlier]
    changes = compare(desired, live, stack, earlier)
    live.survey = survey_removals(client, desired, live, changes)
    mark_lost_pvcs(changes, live)
    facts = Facts(stack, desired, live, changes, _leftovers(client, desired, live, earlier))
    decision = decide(stack, desired, live, changes, earlier)
    findings = run_checks(facts)
    # The objects of a change that is refused may be malformed, or on another cluster.
    steps = [] if any(finding.level == Level.REFUSE for finding in findings) else plan_steps(facts)
    report = with_steps(report_of(facts, findings, decision), facts, steps)
    plan = Plan(facts, steps, report, _next_inventory(facts), _next_receipt(facts, decision), client, decision, {})
    return plan.with_findings("secrets", check_unread_secrets(facts, has_failed=bool(decision.change.failed)))


def _read_cluster(client: Client, stack: Stack, desired: Desired) -> Snapshot:
    schemas = {desired.objects[ref]["apiVersion"] for ref in desired.free_form}
    wanted, upstream = api_versions(desired.objects), desired.release.objects
    live = read_snapshot(client, stack.label, wanted, schemas, can_do_without=lambda secret: secret not in upstream)
    add_stand_ins(live, desired, stack.label)
    return live


def _without_declarations(desired: Desired, live: Snapshot, stack: str) -> Desired:
    """Return an empty desired state, for a stack that deletes or orphans all of its objects.

    This also removes from `live.objects` every object that does not belong to the stack.
    """
    receipted = live.stored.objects_of(stack)
    live.objects = {
        r: obj for r, obj in live.objects.items() if r in receipted or labels(obj).get(STACK_LABEL) == stack
    }
    return Desired(desired.release, {})


def _earlier_releases(desired: Desired, live: Snapshot, store: Store) -> list[Release]:
    """Return the locked releases, other than the desired one, that live objects were installed from.

    The differ needs them so that it does not mistake an earlier release's values for hand edits.
    """
    earlier = []
    for release in desired.release.by_product:
        own = store.of(release.product)
        versions = {live.receipt.adopted_from} if live.receipt and release.product is SERVING else set()
        for ref, shipped in release.objects.items():
            installed = version_of(live.objects.get(ref))
            if installed != version_of(shipped):
                versions.add(installed)
        locked = [version for version in own.lock.versions if version in versions - {release.version}]
        earlier += [load_release(version, own, installed_options(version, own, live.objects)) for version in locked]
    return earlier


def _departing_releases(desired: Desired, live: Snapshot, store: Store) -> Iterator[Release]:
    """Yield the installed release of each product that has an installed part which the config no longer selects."""
    for product in PRODUCTS:
        dropped = [part.landmark for part in product.parts if part not in desired.release.parts]
        if any(ref in live.objects and ref not in desired.objects for ref in dropped):
            # The CRDs are deleted last, so their version label is still there after an interrupted removal.
            own, version = store.of(product), version_of(live.objects.get(product.crds.landmark))
            if version in own.lock.versions:
                yield load_release(version, own, installed_options(version, own, live.objects))


def _leftovers(client: Client, desired: Desired, live: Snapshot, earlier: list[Release]) -> list[ObjectRef]:
    """Return the live objects that only an earlier release had, and that the stack never owned."""
    dropped: Listing = {}
    for release in earlier:
        for ref, obj in release.objects.items():
            if ref not in desired.sources and ref not in live.objects:
                dropped[ref] = obj["apiVersion"]
    return list(read_objects(client, dropped))


def _next_inventory(facts: Facts) -> Listing:
    """Return the inventory that this `up` writes. If nothing changes, return the current one, to avoid a diff."""
    stored, desired = facts.live.stored, facts.desired
    if not facts.changes.objects:
        return stored.inventory
    live, wanted = api_versions(facts.live.objects), api_versions(desired.objects)
    departing_crds = {ref: live[ref] for ref in facts.changes.withdrawn if ref.type == CRD and facts.is_deleted(ref)}
    return stored.inventory_for(live, wanted, desired.release.objects) | departing_crds


def _next_receipt(facts: Facts, decision: Decision) -> Receipt:
    """Return the receipt that this `up` writes. If nothing changes, it equals the last one."""
    change, config = decision.change, facts.stack.config.written()
    kept = [*_SECTIONS_IN_RECEIPT, *(["ingress"] if facts.desired.release.ingress.part is None else [])]
    # An older receipt has no `secrets`. They are added with the next real change, so that they cause no diff alone.
    records_secrets = not (change.is_empty and facts.live.receipt and not facts.live.receipt.secrets)
    return Receipt(
        stack=change.stack,
        change=decision.completed_id,
        version=change.version,
        approvers=change.approvers.after,
        objects=api_versions(facts.desired.objects | {ref: facts.live.objects[ref] for ref in facts.changes.in_use}),
        adopted_from=_adopted_from(facts, change.installed),
        config={section: config[section] for section in kept if section in config},
        delegation=decision.delegation,
        secrets=next_records(facts.desired, facts.live, facts.changes) if records_secrets else {},
        stored_forms=_known_stored_forms(facts),
        finished_jobs={
            ref.qualified: declaration_digest(obj) for ref, obj in facts.desired.objects.items() if removes_itself(obj)
        },
    ).unless_same_as(facts.live.receipt)


def _known_stored_forms(facts: Facts) -> dict[str, list[str]]:
    """Return the last receipt's `stored_forms` for the declared objects that this change does not write."""
    last = facts.live.receipt.stored_forms if facts.live.receipt else {}
    unwritten = (ref for ref in facts.desired.objects if ref not in facts.changes.objects)
    return {name: last[name] for name in map(facts.changes.target, unwritten) if name in last}


def _adopted_from(facts: Facts, installed: str | None) -> str | None:
    """Return the version that was installed before an adoption that also changed the version, or else None.

    The receipt keeps this value until the next change of version.
    """
    version, last = facts.desired.release.version, facts.live.receipt
    adopts = any(change.action == Action.ADOPT for change in facts.changes.objects.values())
    if adopts and installed != version:
        return installed
    return last.adopted_from if last and last.version == version else None
