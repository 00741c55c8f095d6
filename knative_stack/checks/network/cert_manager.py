"""Check that cert-manager is present while one of Knative's TLS settings, here called switches, is on.

Without cert-manager, Knative's controller exits at its next start.
"""

from collections.abc import Iterator

from knative_stack.changes.cascade import cascade_of
from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.checks.objects.data_loss import removals_config
from knative_stack.cluster.pods import pods_of
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.desired import Desired
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import CRD, DEPLOYMENT, Listing, Obj, ObjectRef, Objects, controller_of
from knative_stack.kube.paths import POD_METADATA, get

# Knative's controller requires all of these CRDs. The first is by far the smallest to read.
_CRDS = [
    ObjectRef(*CRD, "", name)
    for name in (
        "certificaterequests.cert-manager.io",
        "certificates.cert-manager.io",
        "challenges.acme.cert-manager.io",
        "clusterissuers.cert-manager.io",
        "issuers.cert-manager.io",
    )
]
# Each switch, with the key of config-certmanager that names its issuer.
_ISSUER_KEYS = {
    "cluster-local-domain-tls": "clusterLocalIssuerRef",
    "external-domain-tls": "issuerRef",
    "internal-encryption": "systemInternalIssuerRef",
    "namespace-wildcard-cert-selector": "issuerRef",
    "system-internal-tls": "systemInternalIssuerRef",
}
_DEFAULT_ISSUER = {"kind": "ClusterIssuer", "name": "knative-selfsigned-issuer"}
_OFF = (None, False, "disabled")
_NAME_LABEL = "app.kubernetes.io/name"
_EVERY_CERTIFICATE = ObjectRef("cert-manager.io", "Certificate", "", "")
_KNATIVE_CERTIFICATE = ("networking.internal.knative.dev", "Certificate")


def lookups(desired: Desired) -> Listing:
    """Return the look-ups of cert-manager's CRDs, and of the issuers that the declared TLS switches use."""
    wanted = dict.fromkeys(_crds_to_find(desired), "apiextensions.k8s.io/v1")
    return wanted | dict.fromkeys(_cluster_issuers(desired.objects), "cert-manager.io/v1")


def check_cert_manager(facts: Facts) -> Iterator[Finding]:
    """Refuse a TLS switch that is on after the change, whoever set it, unless cert-manager is there or declared."""
    after = facts.config_maps_after
    network = Settings.of(after, "config-network")
    switches = some(network.spellings(key)[0] for key in _switches_on(after))
    if not switches or _deleted_controllers(facts):
        return  # `check_removal` has the better advice for a change that removes cert-manager.
    crds = _crds_to_find(facts.desired)
    if facts.live.forbidden.intersection(crds):
        yield note(f"Not checked, because you may not read CRDs: whether cert-manager is installed for {switches}.")
    elif missing := [crd for crd in crds if not facts.will_exist(crd)]:
        yield refuse(
            f"config-network has {switches}, which needs cert-manager, and {missing[0]} is neither on the cluster "
            "nor declared. Routes would stop being updated, and Knative's controller would exit at its next start.\n"
            "  Install cert-manager, declare it under manifests, or turn that setting off."
        )
    else:
        if not _has_controller(facts):
            yield warn(f"config-network has {switches}, but no pod of cert-manager runs, so no certificate is issued.")
        yield from _check_issuers(facts, after)


def lookups_for_removal(desired: Desired, live: Snapshot) -> Listing:
    """Return the look-up of all Certificates, if cert-manager's controller has left the config."""
    has_left = any(_is_controller(ref, obj) for ref, obj in live.objects.items() if ref not in desired.objects)
    return {_EVERY_CERTIFICATE: "cert-manager.io/v1"} if has_left else {}


def check_removal(facts: Facts) -> Iterator[Finding]:
    """Refuse to delete cert-manager's controller while Knative's HTTPS or any Certificate depends on it."""
    if not (controllers := _deleted_controllers(facts)):
        return
    removal = f"This change removes cert-manager ({some(controllers)})"
    to_keep = "To keep it: declare it again, or hand it over with `orphan: true` on its entry under manifests."
    if switches := _switches_on(facts.config_maps_after):
        tls = facts.stack.config.tls
        setting = "tls.clusterIssuer" if tls and tls.cluster_issuer else f"config-network's {some(switches)}"
        yield refuse(
            f"{removal}, which {setting} needs. No certificate would be issued or renewed, so HTTPS would stop "
            f"working.\n  {to_keep}\n  To remove it: take {setting} out of the config too."
        )
        return
    if certificates := _remaining_certificates(facts):
        problem = f"{removal}, so these certificates would never be renewed: {some(certificates)}."
    elif _EVERY_CERTIFICATE in facts.live.forbidden:
        problem = f"{removal}, and you may not list its Certificates to see whether any remain."
    else:
        return
    if all(facts.changes.wish(facts.stack, ref) == "delete" for ref in controllers):
        yield warn(f"{problem} `removals` allows that.")
    else:
        entries = removals_config(facts, controllers, "delete")
        yield refuse(f"{problem}\n  {to_keep}\n  To remove it, delete the Certificates first, or add:{entries}")


def _is_controller(ref: ObjectRef, obj: Obj) -> bool:
    return ref.type == DEPLOYMENT and get(obj, (*POD_METADATA, "labels", _NAME_LABEL)) == "cert-manager"


def _deleted_controllers(facts: Facts) -> list[ObjectRef]:
    """Return the Deployments of cert-manager's controller that are deleted, unless another takes over their work."""
    live = facts.live
    deleted = [ref for ref, obj in live.objects.items() if facts.is_deleted(ref) and _is_controller(ref, obj)]
    stopping = [pod for ref in deleted for pod in pods_of(live.objects[ref], live.pods)]
    running = [pod for pod in live.pods if pod.labels.get(_NAME_LABEL) == "cert-manager" and not pod.ending]
    is_declared = any(_is_controller(ref, obj) for ref, obj in facts.desired.objects.items())
    return [] if is_declared or any(pod not in stopping for pod in running) else deleted


def _remaining_certificates(facts: Facts) -> list[ObjectRef]:
    """Return the Certificates that outlive the change. Those that Knative made are unused once its TLS is off."""
    certificates = facts.objects_after(_EVERY_CERTIFICATE.type)
    deleted = cascade_of(facts.changes, facts.live, certificates).everything
    remaining = []
    for ref, obj in certificates.items():
        owner = controller_of(obj)
        if ref in facts.desired.objects or not (ref in deleted or (owner and owner.type == _KNATIVE_CERTIFICATE)):
            remaining.append(ref)
    return remaining


def _switches_on(objects: Objects) -> list[str]:
    network = Settings.of(objects, "config-network")
    return [key for key in _ISSUER_KEYS if network[key] not in _OFF]


def _crds_to_find(desired: Desired) -> list[ObjectRef]:
    """Return all CRDs if the stack declares a TLS switch, or else just one, in case a switch was set by hand."""
    return _CRDS if _switches_on(desired.objects) else _CRDS[:1]


def _cluster_issuers(objects: Objects) -> dict[ObjectRef, list[str]]:
    """Return the ClusterIssuers that the switches use, each with the keys of config-certmanager that reference it."""
    issuers: dict[ObjectRef, list[str]] = {}
    for key in dict.fromkeys(_ISSUER_KEYS[switch] for switch in _switches_on(objects)):
        issuer = _DEFAULT_ISSUER | (Settings.of(objects, "config-certmanager")[key] or {})
        if issuer["kind"] == "ClusterIssuer" and issuer["name"] and issuer.get("group") in (None, "cert-manager.io"):
            issuers.setdefault(ObjectRef("cert-manager.io", "ClusterIssuer", "", issuer["name"]), []).append(key)
    return issuers


def _check_issuers(facts: Facts, after: Objects) -> Iterator[Finding]:
    looked_up = _cluster_issuers(facts.desired.objects)
    tls = facts.stack.config.tls
    for issuer, keys in _cluster_issuers(after).items():
        is_known = issuer in looked_up and issuer not in facts.live.forbidden
        is_left_to_tls_check = tls is not None and tls.cluster_issuer == issuer.name
        if not is_known or is_left_to_tls_check or facts.will_exist(issuer):
            continue
        lack = f"{issuer} is neither on the cluster nor declared"
        remedy = f"Create it, or specify another in config-certmanager's {some(keys)}."
        if "systemInternalIssuerRef" in keys:
            yield refuse(f"{lack}. Without its certificates every route would stop being updated. {remedy}")
        else:
            yield warn(f"{lack}, so no Service will get its certificate. {remedy}")


def _has_controller(facts: Facts) -> bool:
    """Return whether a pod of cert-manager runs, or a declared workload will create one."""
    running = [pod.labels.get(_NAME_LABEL) for pod in facts.live.pods]
    declared = [get(obj, (*POD_METADATA, "labels", _NAME_LABEL)) for obj in facts.desired.objects.values()]
    return "cert-manager" in [*running, *declared]
