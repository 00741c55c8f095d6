"""What an ingress states about itself. Only its name and its class are needed."""

from dataclasses import dataclass, field
from typing import NamedTuple

from knative_stack.knative.part import Part
from knative_stack.knative.settings.model import Versioned, minor_of
from knative_stack.kube.objects import Listing, ObjectRef
from knative_stack.kube.paths import Path, container


class Gateway(NamedTuple):
    """A proxy that the ingress's own file installs, and that the settings under `gateway` are for."""

    # What messages call the program.
    title: str
    deployment: ObjectRef
    container: str
    service: ObjectRef

    @property
    def image(self) -> Path:
        return (*container(self.container), "image")


class Entrances(NamedTuple):
    """The Services through which the probe is sent: one for public hosts, and one for cluster-local hosts."""

    public: ObjectRef
    local: ObjectRef


@dataclass(frozen=True)
class CertificateFields(Versioned):
    """The fields of an object that name the Secret of `tls.secret`."""

    holder: ObjectRef
    namespace: Path
    name: Path


@dataclass(frozen=True, eq=False)
class Ingress:
    # The value of the config's `ingress`, and what messages call it.
    name: str
    title: str
    # The class by which Knative hands it the routes.
    class_name: str
    part: Part | None = None
    # What must be on the cluster already, such as a mesh's CRDs.
    needs: Listing = field(default_factory=dict)
    gateway: Gateway | None = None
    entrances: Entrances | None = None
    # Where it looks for the certificate, the preferred place first.
    certificate_fields: tuple[CertificateFields, ...] = ()
    # At any change of this ConfigMap, it reads the certificate again.
    config_map: ObjectRef | None = None
    # The key there that names the Secret for cluster-local hosts, in the same namespace.
    local_certificate_key: str = ""

    def certificate_fields_in(self, version: str) -> list[CertificateFields]:
        """The places that this version reads."""
        return [each for each in self.certificate_fields if each.applies_to(minor_of(version))]
