"""What the gate refuses or warns of. Each check is a pure function of the same facts."""

from collections.abc import Iterator

from knative_stack.checks.eventing import brokers, links
from knative_stack.checks.findings import Check, Finding, Level, note, warn
from knative_stack.checks.install import addons, health, upgrade
from knative_stack.checks.network import cert_manager, domains, ingress, tls
from knative_stack.checks.nodes import capacity, placement, quotas
from knative_stack.checks.objects import (
    hand_edits,
    kinds,
    names,
    operator,
    owners,
    readers,
    references,
    removals,
    storage,
    webhooks,
)
from knative_stack.checks.serving import flags, limits, settings, traffic
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.desired.settings import Note
from knative_stack.forecast import moves
from knative_stack.forecast.facts import Facts
from knative_stack.kube.objects import Listing

__all__ = ["Facts", "Finding", "Level", "further_lookups", "lookups", "run_checks"]


def _repeat_advice(facts: Facts) -> Iterator[Finding]:
    for advice in facts.stack.locate(facts.desired.advice):
        yield note(str(advice)) if isinstance(advice, Note) else warn(str(advice))


_REMOVALS = (removals.check_removals, cert_manager.check_removal, webhooks.check_removed_webhooks)
# The checks, in rounds, under the name that their findings carry. If a round refuses, later rounds are skipped: their
# findings would mislead if the cluster is the wrong one, the objects are someone else's or malformed, or the ingress is
# missing.
_Round = dict[str, tuple[Check, ...]]
_ROUNDS: tuple[_Round, ...] = (
    {"cluster": (owners.check_cluster,)},
    {"owners": (owners.check_owners,)},
    {"ingress": (ingress.check_needs,)},
    {"objects": (kinds.check_fields,)},
    {
        "config": (_repeat_advice,),
        "upgrade": (upgrade.check_releases, upgrade.check_stored_versions, upgrade.list_leftovers),
        "support": (upgrade.note_end_of_support,),
        "addons": (addons.check_addons,),
        "objects": (kinds.check_kinds, kinds.check_replacements),
        "names": (names.check_names,),
        "removals": _REMOVALS,
        "storage": (storage.check_storage_classes, storage.check_pvc_templates),
        "references": (references.check_references,),
        "events": (links.check_links, brokers.check_brokers),
        "hand-edits": (hand_edits.check_hand_edits, hand_edits.warn_of_left_over_fields, health.check_stopped),
        "ignore": (hand_edits.check_ignored,),
        "health": (health.check_health,),
        "ingress": (ingress.check_ingress, ingress.check_moves),
        "gateway": (ingress.check_gateway, ingress.check_gateway_namespace),
        "restarts": (health.check_restarts,),
        "services": (flags.check_flags, limits.check_limits, settings.note_restarts, settings.note_domain),
        "defaults": (settings.warn_of_new_defaults,),
        "traffic": (traffic.check_traffic,),
        "tls": (tls.check_tls,),
        "domains": (domains.check_domains,),
        "readers": (readers.check_readers,),
        "placement": (placement.predict_nodes, placement.check_enforcement, placement.warn_of_misplaced),
        "quotas": (quotas.check_quotas,),
        "capacity": (capacity.check_capacity, capacity.warn_of_pending_pods, capacity.note_autoscalers),
    },
)
# An uninstall declares nothing, so only its deletions are checked.
_ROUNDS_OF_UNINSTALL: tuple[_Round, ...] = (*_ROUNDS[:2], {"removals": _REMOVALS})
_LOOKUPS = (
    addons.lookups,
    references.lookups,
    traffic.lookups,
    tls.lookups,
    domains.lookups,
    links.lookups,
    brokers.lookups,
    quotas.lookups,
)


def lookups(stack: Stack, desired: Desired, live: Snapshot) -> Listing:
    """Return the undeclared objects that the checks need to see. An empty name stands for every object of the kind."""
    wanted = removals.lookups(desired, live) | desired.release.ingress.needs
    wanted |= names.lookups(desired, live) | storage.lookups(desired, live) | moves.lookups(desired, live)
    wanted |= operator.lookups(live) | cert_manager.lookups_for_removal(desired, live)
    for lookup in () if stack.config.is_leaving else _LOOKUPS:
        wanted |= lookup(stack, desired)
    return wanted


def further_lookups(desired: Desired, live: Snapshot) -> Listing:
    """Return the look-ups that depend on the results of the first ones."""
    return traffic.lookups_of_revisions(desired, live)


def run_checks(facts: Facts) -> list[Finding]:
    """Return the findings of every round up to the first that refuses, each labelled with the name of its check."""
    findings: list[Finding] = []
    for checks_by_name in _ROUNDS_OF_UNINSTALL if facts.stack.config.is_leaving else _ROUNDS:
        for name, checks in checks_by_name.items():
            for check in checks:
                findings += [finding.model_copy(update={"check": finding.check or name}) for finding in check(facts)]
        if any(finding.level == Level.REFUSE for finding in findings):
            break
    return findings
