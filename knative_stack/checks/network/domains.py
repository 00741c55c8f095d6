"""Whether the declared domains are available, and which domains lose their Service."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, refuse, some, warn
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.errors import choose_from
from knative_stack.knative.serving.names import (
    DOMAIN_CLAIM,
    DOMAIN_MAPPING,
    DOMAIN_MAPPING_API_VERSION,
    KNATIVE_SERVICE,
)
from knative_stack.knative.serving.routing import mapped_service
from knative_stack.kube.objects import Listing, ObjectRef
from knative_stack.kube.ownership import written_by_us
from knative_stack.kube.paths import Path, get

_OWNING_NAMESPACE: Path = ("spec", "namespace")


def lookups(stack: Stack, desired: Desired) -> Listing:
    """Return the look-up of every DomainMapping, since any of them may point at a Service that the change deletes."""
    return {ObjectRef(*DOMAIN_MAPPING, "", ""): DOMAIN_MAPPING_API_VERSION}


def check_domains(facts: Facts) -> Iterator[Finding]:
    yield from _refuse_domains_in_use(facts)
    yield from _refuse_missing_services(facts)
    yield from _warn_of_deleted_services(facts)


def _refuse_domains_in_use(facts: Facts) -> Iterator[Finding]:
    """Refuse a domain that another namespace has claimed, unless the domain claim is the stack's own and unused."""
    mappings = facts.objects_after(DOMAIN_MAPPING)
    for ref, domain_claim in facts.desired.objects.items():
        if ref.type != DOMAIN_CLAIM or ref not in facts.live.objects:
            continue
        live = facts.live.objects[ref]
        holder, wanted = get(live, _OWNING_NAMESPACE), get(domain_claim, _OWNING_NAMESPACE)
        is_in_use = ObjectRef(*DOMAIN_MAPPING, holder, ref.name) in mappings
        if holder != wanted and (is_in_use or not written_by_us(live)):
            yield refuse(
                f"The namespace {holder} has claimed the domain {ref.name}, so {wanted} cannot have it.\n"
                f"  Use another domain. Or, if {holder} no longer needs it, delete its DomainMapping and then {ref}."
            )


def _refuse_missing_services(facts: Facts) -> Iterator[Finding]:
    services = [ref.key for ref in facts.objects_after(KNATIVE_SERVICE)]
    for domain, entry in facts.stack.config.domains.items():
        if entry.service in services:
            continue
        if facts.is_deleted(ObjectRef(*KNATIVE_SERVICE, *entry.service.split("/"))):
            yield refuse(
                f"domains.{domain}: this change deletes its Service, {entry.service}. "
                "Remove the domain too, or point it at another Service."
            )
        else:
            yield refuse(
                f"domains.{domain}: the Knative Service {entry.service} is neither declared nor on the cluster."
                f"{choose_from(entry.service, services, 'There are')}"
            )


def _warn_of_deleted_services(facts: Facts) -> Iterator[Finding]:
    """Warn of the domains that point at a deleted Service, including those that are deleted with it."""
    domains: dict[ObjectRef, list[str]] = {}
    for ref, mapping in (facts.live.others | facts.live.objects | facts.desired.objects).items():
        if ref.type != DOMAIN_MAPPING or ref.name in facts.stack.config.domains:
            continue
        service = mapped_service(mapping)
        if service and facts.is_deleted(service):
            domains.setdefault(service, []).append(ref.name)
    for service, names in domains.items():
        yield warn(f"{service} is deleted, so requests to {some(names)} will fail.")
