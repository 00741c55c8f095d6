"""What the gate refuses or warns of. Each check is a pure function of the same facts."""

from knative_stack.checks import (
    capacity,
    flags,
    gateway,
    hand_edits,
    identity,
    kinds,
    owners,
    placement,
    services,
    stopped,
    upgrade,
)
from knative_stack.checks.findings import Check, Facts, Finding, Level, warn

__all__ = ["Facts", "Finding", "Level", "run_checks"]

_FIRST: tuple[dict[str, tuple[Check, ...]], ...] = (
    {"cluster": (identity.check_cluster,)},
    {"owners": (owners.check_owners,)},
    {"objects": (kinds.check_fields,)},
)
_CHECKS: dict[str, tuple[Check, ...]] = {
    "config": (lambda facts: (warn(str(advice)) for advice in facts.stack.locate(facts.desired.advice)),),
    "upgrade": (upgrade.check_step, upgrade.check_kubernetes, upgrade.check_stored_versions, upgrade.list_leftovers),
    "objects": (kinds.check_kinds, kinds.warn_of_replacements),
    "hand-edits": (hand_edits.check_hand_edits, hand_edits.check_adoption_removes_nothing, stopped.check_stopped),
    "gateway": (gateway.check_gateway,),
    "services": (flags.check_flags, services.note_restarts, services.note_domain),
    "placement": (placement.predict_nodes, placement.check_enforcement, placement.warn_of_misplaced),
    "capacity": (capacity.check_capacity, capacity.warn_of_pending_pods, capacity.note_autoscalers),
}


def run_checks(facts: Facts) -> list[Finding]:
    """On the wrong cluster, over someone else's objects, or of malformed ones, nothing else is worth saying."""
    findings: list[Finding] = []
    for group in (*_FIRST, _CHECKS):
        findings += [
            f.model_copy(update={"check": name}) for name, checks in group.items() for c in checks for f in c(facts)
        ]
        if any(finding.level == Level.REFUSE for finding in findings):
            break
    return findings
