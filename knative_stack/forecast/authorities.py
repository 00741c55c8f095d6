"""The root certificate authorities for which a change has cert-manager generate a new key."""

from knative_stack.changes import Action
from knative_stack.forecast.planned import PlannedChange
from knative_stack.kube.objects import SECRET, Obj, ObjectRef
from knative_stack.kube.paths import get

_GROUP = "cert-manager.io"


def new_authorities(planned: PlannedChange) -> dict[ObjectRef, ObjectRef]:
    """Return each root CA's Certificate that is created, with the Secret that will hold its key.

    Neither git nor Pulumi's state has that key, so a rebuilt cluster gets a root that no client trusts. An empty
    cluster does not show whether it replaces an earlier one, so a first install counts too.
    """
    authorities = {}
    for ref, change in planned.changes.objects.items():
        # Knative distributes the roots of its own internal CAs itself.
        is_the_users = ref not in planned.desired.release.objects
        if ref.type == (_GROUP, "Certificate") and change.action == Action.CREATE and is_the_users:
            certificate = planned.desired.objects[ref]
            secret = ObjectRef(*SECRET, ref.namespace, str(get(certificate, ("spec", "secretName"))))
            if _is_root(planned, certificate) and not planned.will_exist(secret):
                authorities[ref] = secret
    return authorities


def _is_root(planned: PlannedChange, certificate: Obj) -> bool:
    """Return whether the Certificate is a CA's and may be self-signed. Clients need not know an intermediate CA."""
    kind = str(get(certificate, ("spec", "issuerRef", "kind")) or "Issuer")
    namespace = ObjectRef.of(certificate).namespace if kind == "Issuer" else ""
    name = str(get(certificate, ("spec", "issuerRef", "name")))
    issuer = planned.desired.objects.get(ObjectRef(_GROUP, kind, namespace, name))
    may_be_self_signed = issuer is None or get(issuer, ("spec", "selfSigned")) is not None
    return get(certificate, ("spec", "isCA")) is True and may_be_self_signed
