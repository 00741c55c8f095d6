"""Compare a stack with its cluster, run every check, and look for the approval. It writes nothing."""

from dataclasses import dataclass

from knative_stack.approval.decision import Decision, decide
from knative_stack.changes import Action, compare
from knative_stack.checks import Facts, lookups, run_checks
from knative_stack.checks.state import State
from knative_stack.cluster.client import Client
from knative_stack.cluster.ledger import Receipt
from knative_stack.cluster.snapshot import Snapshot, api_versions, look_up, read_objects, read_snapshot
from knative_stack.config import Stack
from knative_stack.desired import Desired, load_desired
from knative_stack.kube.knative import version_of
from knative_stack.kube.objects import Listing
from knative_stack.releases import Release, Store, load_installed_release
from knative_stack.report import Report, report_of

_UNREADABLE_SECTIONS = ("capacity", "domains", "manifests", "placement", "tls")


@dataclass(frozen=True)
class Plan:
    """All that is known before anything is written."""

    facts: Facts
    report: Report
    # To be written first, if it lists anything.
    inventory: Listing
    # To be written once everything else is.
    receipt: Receipt
    client: Client
    decision: Decision
    # The stack's objects in Pulumi's state. None outside the program, or if the state cannot be read.
    state: State | None = None

    @property
    def context(self) -> str:
        return self.client.context


def review(stack: Stack, store: Store) -> Plan:
    desired = load_desired(stack, store)
    client = Client(stack.config.cluster.context)
    schemas = {desired.objects[ref]["apiVersion"] for ref in desired.free_form}
    live = read_snapshot(client, stack.label, api_versions(desired.objects), schemas)
    live.others, live.forbidden = look_up(client, lookups(stack, desired))
    earlier = _earlier_releases(desired, live, store)
    gone = {ref: obj for release in earlier for ref, obj in release.objects.items() if ref not in desired.sources}
    strays = [ref for ref in read_objects(client, api_versions(gone)) if ref not in live.objects]
    facts = Facts(stack, desired, live, compare(desired, live, stack.label, earlier), strays)
    decision = decide(stack, desired, live, facts.changes, earlier)
    report = report_of(facts, run_checks(facts), decision)
    return Plan(facts, report, _inventory(facts), _receipt(facts, decision), client, decision)


def _earlier_releases(desired: Desired, live: Snapshot, store: Store) -> list[Release]:
    versions = {
        version
        for ref, obj in desired.release.objects.items()
        if (version := version_of(live.objects.get(ref))) != version_of(obj)
    }
    versions |= {live.receipt.adopted_from} if live.receipt else set()
    return [
        load_installed_release(v, store, live.objects)
        for v in store.lock.versions
        if v in versions and v != desired.release.version
    ]


def _inventory(facts: Facts) -> Listing:
    ledger, desired = facts.live.ledger, facts.desired
    if not facts.changes.objects:
        return ledger.inventory
    return ledger.inventory_for(
        api_versions(facts.live.objects), api_versions(desired.objects), desired.release.objects
    )


def _receipt(facts: Facts, decision: Decision) -> Receipt:
    """With nothing to change it stays as it is, so that the next preview is empty."""
    change, last, changes = decision.change, facts.live.receipt, facts.changes.objects.values()
    adopted_from = last.adopted_from if last and last.version == change.version else None
    if change.installed != change.version and any(c.action == Action.ADOPT for c in changes):
        adopted_from = change.installed
    written = facts.stack.config.written()
    return Receipt(
        stack=change.stack,
        change=decision.completed_id,
        version=change.version,
        approvers=change.approvers.after,
        objects=api_versions(facts.desired.objects),
        adopted_from=adopted_from,
        config={section: written[section] for section in _UNREADABLE_SECTIONS if section in written},
        delegation=decision.delegation,
    )
