"""The objects that put a Knative Service on a domain of its own."""

from collections.abc import Iterator

from knative_stack.config import StackConfig
from knative_stack.config.routing import DomainConfig
from knative_stack.errors import Key, Problem
from knative_stack.knative.serving.names import (
    DOMAIN_CLAIM_API_VERSION,
    DOMAIN_MAPPING_API_VERSION,
    SERVICE_API_VERSION,
)
from knative_stack.kube.objects import Obj


def domain_objects(config: StackConfig) -> Iterator[tuple[Key, Obj] | Problem]:
    """For each domain, the claim that gives it to a namespace, and the mapping that routes it to the Service."""
    for domain, entry in config.domains.items():
        yield ("domains", domain), _claim(domain, entry)
        yield ("domains", domain), _mapping(domain, entry)


def _claim(domain: str, entry: DomainConfig) -> Obj:
    return {
        "apiVersion": DOMAIN_CLAIM_API_VERSION,
        "kind": "ClusterDomainClaim",
        "metadata": {"name": domain},
        "spec": {"namespace": entry.service.partition("/")[0]},
    }


def _mapping(domain: str, entry: DomainConfig) -> Obj:
    namespace, _, name = entry.service.partition("/")
    spec: Obj = {"ref": {"apiVersion": SERVICE_API_VERSION, "kind": "Service", "name": name, "namespace": namespace}}
    if entry.tls_secret:
        spec["tls"] = {"secretName": entry.tls_secret}
    return {
        "apiVersion": DOMAIN_MAPPING_API_VERSION,
        "kind": "DomainMapping",
        "metadata": {"name": domain, "namespace": namespace},
        "spec": spec,
    }
