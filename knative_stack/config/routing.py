"""HTTPS, and domains of one's own."""

from typing import Annotated

from knative_stack.config.services import ServiceKey
from knative_stack.config.values import Model, Name, Sorted


class TlsConfig(Model):
    secret: str | None = None
    """One certificate for every Service, as the `namespace/name` of its Secret."""
    cluster_issuer: Name | None = None
    """The ClusterIssuer with which cert-manager issues a certificate for each Service."""
    redirect: bool = False
    """Whether port 80 answers with a redirect to HTTPS."""


class DomainConfig(Model):
    service: ServiceKey
    """The Knative Service that answers on this domain, as `namespace/name`."""
    tls_secret: Name | None = None
    """The Secret with this domain's certificate, in the Service's namespace."""


Domains = Annotated[dict[Name, DomainConfig], Sorted]
