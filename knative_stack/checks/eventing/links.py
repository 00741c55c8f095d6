"""Whether the objects that each Trigger, source and channel references will exist. If not, events are lost."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, note, refuse, some
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.errors import choose_from
from knative_stack.forecast.eventing import has_events, senders_after
from knative_stack.knative.eventing.kinds import SENDERS
from knative_stack.knative.eventing.links import Link, links
from knative_stack.knative.eventing.names import BROKER, SUGAR
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.kube.objects import SERVICE, Listing, ObjectRef
from knative_stack.kube.paths import get


def lookups(stack: Stack, desired: Desired) -> Listing:
    """Return the look-ups of every object that sends events, and of the undeclared objects that ours reference."""
    if not has_events(desired):
        return {}
    wanted = {ObjectRef(*kind, "", ""): f"{kind[0]}/{version}" for kind, version in SENDERS.items()}
    for obj in desired.objects.values():
        wanted |= {link.target: link.api_version for link in links(obj) if link.target not in desired.objects}
    return wanted


def check_links(facts: Facts) -> Iterator[Finding]:
    """Refuse a declared reference to an object that will not exist, and the deletion of one that is referenced."""
    users_of_deleted: dict[ObjectRef, list[ObjectRef]] = {}
    unread = set()
    for ref, obj in senders_after(facts).items():
        for link in links(obj):
            names = _answering_to(link.target)
            if any(_will_exist(facts, each) for each in names):
                continue
            if deleted := next(filter(facts.is_deleted, names), None):
                users_of_deleted.setdefault(deleted, []).append(ref)
            elif ref not in facts.desired.objects or link.is_uri or _is_made_on_demand(facts, link.target):
                continue
            elif facts.is_forbidden(link.target):
                unread.add(link.target)
            else:
                yield _missing(facts, ref, link)
    for target, users in users_of_deleted.items():
        yield refuse(
            f"This change deletes {facts.changes.target(target)}, and the events of {some(dict.fromkeys(users))} "
            "would go nowhere.\n  Delete those too, or point them elsewhere first."
        )
    if any(change.is_removal for change in facts.changes.objects.values()):
        unread |= {ref for ref in facts.live.forbidden if ref.type in SENDERS and not ref.name}
    if unread:
        listed = some(str(ref).removesuffix("/") for ref in sorted(unread))
        yield note(f"These event destinations were not checked, because you may not read them: {listed}.")


def _answering_to(target: ObjectRef) -> list[ObjectRef]:
    """Return the objects that can satisfy the reference. A Knative Service creates a Kubernetes Service of its name."""
    return [ObjectRef(*KNATIVE_SERVICE, target.namespace, target.name), target] if target.type == SERVICE else [target]


def _will_exist(facts: Facts, ref: ObjectRef) -> bool:
    if ref in facts.desired.objects:
        return True
    live = facts.live.objects.get(ref) or facts.live.services.get(ref) or facts.live.others.get(ref)
    is_deleted_with_its_app = ref.type == SERVICE and facts.is_deleted(_answering_to(ref)[0])
    return live is not None and not facts.is_deleted(ref) and not is_deleted_with_its_app


def _is_made_on_demand(facts: Facts, target: ObjectRef) -> bool:
    """Return whether Eventing creates the target by itself, as it does for Brokers if config-sugar has a selector."""
    keys = get(facts.desired.objects.get(SUGAR), ("data",)) or {}
    return target.type == BROKER and any(keys.get(key) for key in ("namespace-selector", "trigger-selector"))


def _missing(facts: Facts, ref: ObjectRef, link: Link) -> Finding:
    target = link.target
    alike = [each.name for each in facts.objects_after(target.type) if each.namespace == target.namespace]
    choices = choose_from(target.name, alike, "That namespace will have") if alike else ""
    return refuse(
        f"{ref}: {link.field} references {target.qualified}, which is neither on the cluster nor declared. "
        f"Declare it, or fix the name.{choices}"
    )
