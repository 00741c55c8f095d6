"""Detect a name or a node port that moves from one object to another. That needs two `up`s, as deletions come last."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, refuse
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.desired import Desired
from knative_stack.kinds import kind_of, not_ready
from knative_stack.kube.objects import NAMESPACE, SERVICE, Listing, Obj, ObjectRef, controller_of
from knative_stack.kube.ownership import written_by_us
from knative_stack.kube.paths import get


def lookups(desired: Desired, live: Snapshot) -> Listing:
    """Return the look-ups that show whether the names which a controller is about to need are already taken."""
    wanted: Listing = {}
    for ref, obj in desired.objects.items():
        made = kind_of(ref).makes(obj)
        current = live.objects.get(ref)
        if made and (not current or not_ready(current) or made != kind_of(ref).makes(current)):
            wanted |= {each._replace(name=""): version for each, version in made.items()}
    return wanted


def check_names(facts: Facts) -> Iterator[Finding]:
    yield from _check_controlled(facts)
    yield from _check_made(facts)
    yield from _check_node_ports(facts)


def _check_controlled(facts: Facts) -> Iterator[Finding]:
    """Refuse to adopt an object that a controller owns. It would revert our fields, and be deleted with its owner."""
    deleted = {ref.key: ref for ref in facts.live.objects if facts.is_deleted(ref)}
    for ref in facts.desired.objects:
        live = facts.live.objects.get(ref)
        # Knative's webhook configurations are owned by its namespace, only so that they are deleted with it.
        if not live or not (owner := controller_of(live)) or owner.type == NAMESPACE:
            continue
        if leaving := deleted.get(owner.key):
            yield _two_steps(facts, f"{facts.changes.target(ref)} would be deleted with its owner", leaving, ref)
        elif not written_by_us(live):
            yield refuse(
                f"{ref} belongs to {owner.qualified}, whose controller manages it, so it cannot be adopted.\n"
                "  Take it out of the config or rename it. Or delete its owner first, which deletes it too."
            )


def _check_made(facts: Facts) -> Iterator[Finding]:
    """Refuse an object whose controller needs a name that is taken, because it would never become ready."""
    known = facts.live.others | facts.live.objects
    for ref, obj in facts.desired.objects.items():
        for made in kind_of(ref).makes(obj):
            problem = f"{ref.qualified} needs the name of {made.qualified}"
            owner = controller_of(known[made]) if made in known else None
            if owner and owner.name == ref.name:
                continue  # The controller created it for this very object.
            if made in facts.desired.objects:
                yield refuse(f"{problem}, which the config declares too. Rename one of the two.")
            elif facts.is_deleted(made):
                yield _two_steps(facts, problem, made, ref)
            elif made in known:
                yield refuse(f"{problem}, which is on the cluster. Delete that first, or rename this one.")


def _check_node_ports(facts: Facts) -> Iterator[Finding]:
    holders = {port: ref for ref, live in facts.live.objects.items() for port in _node_ports(ref, live)}
    for ref, obj in facts.desired.objects.items():
        for port in _node_ports(ref, obj):
            if (holder := holders.get(port, ref)) != ref:
                yield refuse(
                    f"{ref} needs the node port {port}, which {holder} uses until this change is made.\n"
                    "  Release the port in one `up`, and use it in a second. Requests to that port fail in between."
                )


def _node_ports(ref: ObjectRef, obj: Obj) -> set[int]:
    ports = get(obj, ("spec", "ports")) or [] if ref.type == SERVICE else []
    return {port["nodePort"] for port in ports if port.get("nodePort")}


def _two_steps(facts: Facts, problem: str, old: ObjectRef, new: ObjectRef) -> Finding:
    return refuse(
        f"{problem}. {old.qualified} must be deleted first, but `up` deletes objects last. Take two steps:\n"
        f"  1. Leave {facts.changes.target(new)} out of the config too, and run `up`.\n"
        "  2. Declare it again, and run `up`. Requests to that name fail in between; a new name avoids the gap."
    )
