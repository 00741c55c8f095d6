"""Whether HTTPS can work as declared: the issuer exists, and each certificate is valid and covers its hosts."""

from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial

from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.checks.objects.references import secrets_to_be_made
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.errors import StackError
from knative_stack.knative.serving.names import DOMAIN_MAPPING, KNATIVE_SERVICE
from knative_stack.knative.serving.routing import mapped_certificate, public_hosts
from knative_stack.kube.certificates import CERTIFICATE_KEY, PRIVATE_KEY, Certificate, read_certificate
from knative_stack.kube.objects import SECRET, Listing, Obj, ObjectRef, condition
from knative_stack.transforms.tls import shared_certificate

CLUSTER_ISSUER = ("cert-manager.io", "ClusterIssuer")
RENEWAL_NOTICE = timedelta(weeks=2)


def lookups(stack: Stack, desired: Desired) -> Listing:
    """Return the look-ups of the undeclared TLS Secrets that the stack uses. cert_manager.py looks up the issuer."""
    return {ref: "v1" for ref in _certificate_users(stack, desired) if ref not in desired.objects}


def check_tls(facts: Facts) -> Iterator[Finding]:
    yield from _check_issuer(facts)
    for secret, users in _certificate_users(facts.stack, facts.desired).items():
        if obj := facts.objects_after(SECRET).get(secret):
            yield from _check_secret(facts, secret, users, partial(_certificate_in, facts, secret, obj))
        else:
            yield from _check_missing(facts, secret, users)


def check_new_certificates(facts: Facts, decrypted: Mapping[ObjectRef, Mapping[str, str]]) -> Iterator[Finding]:
    """Check the certificates that change under `secrets`. Only the Pulumi program can decrypt them."""
    for secret, users in _certificate_users(facts.stack, facts.desired).items():
        if secret in decrypted and facts.changes.alters(secret):
            data = facts.desired.objects[secret]["data"] | decrypted[secret]
            if data.keys() >= {CERTIFICATE_KEY, PRIVATE_KEY}:
                yield from _check_secret(facts, secret, users, partial(read_certificate, {"data": data}))


def _certificate_users(stack: Stack, desired: Desired) -> dict[ObjectRef, list[ObjectRef]]:
    """Return each TLS Secret with the declared objects that reference it."""
    users: dict[ObjectRef, list[ObjectRef]] = {}
    if stack.config.tls and stack.config.tls.secret:
        places = desired.release.ingress.certificate_fields
        users[shared_certificate(stack.config.tls.secret)] = [each.holder for each in places]
    for ref, obj in desired.objects.items():
        if ref.type == DOMAIN_MAPPING and (secret := mapped_certificate(obj)):
            users.setdefault(secret, []).append(ref)
    return users


def _check_issuer(facts: Facts) -> Iterator[Finding]:
    tls = facts.stack.config.tls
    if not tls or not tls.cluster_issuer:
        return
    ref = ObjectRef(*CLUSTER_ISSUER, "", tls.cluster_issuer)
    issuer = facts.objects_after(CLUSTER_ISSUER).get(ref)
    if facts.is_forbidden(ref):
        yield note(f"tls.clusterIssuer: whether {ref} exists was not checked, because reading it is forbidden.")
    elif not issuer:
        yield refuse(
            f"tls.clusterIssuer: there is no {ref}, so no certificate would be issued.\n"
            "  Create it, or declare it under manifests. cert-manager must be installed first."
        )
    elif (ready := condition(issuer, "Ready")).get("status") == "False":
        yield warn(f"{ref} is not Ready, and issues nothing until it is: {ready.get('message', 'no reason is given')}")


def _check_secret(
    facts: Facts, ref: ObjectRef, users: list[ObjectRef], read: Callable[[], Certificate | None]
) -> Iterator[Finding]:
    try:
        certificate = read()
    except StackError as error:
        # A certificate that someone else broke must not stand in the way of an unrelated change.
        is_our_change = any(facts.changes.alters(each) for each in (ref, *users))
        report = refuse if is_our_change else warn
        yield report(f"The gateway cannot serve {ref}: {error}. Fix the Secret.")
        return
    if certificate:
        yield from _check_dates(ref, certificate, datetime.now(UTC))
        yield from _check_coverage(ref, certificate, _hosts_served_with(facts, ref))


def _check_missing(facts: Facts, ref: ObjectRef, users: list[ObjectRef]) -> Iterator[Finding]:
    """Report a domain whose TLS Secret will not exist. `check_references` covers the Secret of `tls.secret`."""
    if facts.is_forbidden(ref) or ref in secrets_to_be_made(facts.desired):
        return
    for user in users:
        if user.type == DOMAIN_MAPPING:
            report = refuse if user.name in facts.stack.config.domains else warn
            yield report(
                f"The domain {user.name} takes its certificate from {ref}, which will not exist.\n"
                "  Create it, or declare it under secrets."
            )


def _certificate_in(facts: Facts, ref: ObjectRef, secret: Obj) -> Certificate | None:
    """Return the Secret's certificate, or None if it is a new value under `secrets`, which the gate cannot read."""
    for key in (CERTIFICATE_KEY, PRIVATE_KEY):
        if key not in (secret.get("data") or {}):
            raise StackError(f"it has no {key}")
    if ref.key not in facts.stack.config.secrets:
        return read_certificate(secret)
    is_unknown = facts.changes.alters(ref) or ref in facts.live.unread_secrets
    return None if is_unknown else read_certificate(facts.live.objects[ref])


def _check_dates(ref: ObjectRef, certificate: Certificate, now: datetime) -> Iterator[Finding]:
    if certificate.ends <= now:
        yield warn(f"The certificate in {ref} expired on {certificate.ends:%Y-%m-%d}, and clients reject it. Renew it.")
    elif certificate.ends <= now + RENEWAL_NOTICE:
        yield warn(f"The certificate in {ref} expires on {certificate.ends:%Y-%m-%d}, within two weeks. Renew it.")
    elif certificate.starts > now:
        yield warn(f"The certificate in {ref} is not valid before {certificate.starts:%Y-%m-%d %H:%M} UTC.")


def _check_coverage(ref: ObjectRef, certificate: Certificate, hosts: list[str]) -> Iterator[Finding]:
    uncovered = [host for host in hosts if not certificate.covers(host)]
    if not uncovered:
        return
    message = (
        f"The certificate in {ref} does not cover {some(uncovered)}, so clients will reject it there.\n"
        f"  It covers {some(certificate.names) or 'no DNS name'}."
    )
    if any(name.startswith("*.") for name in certificate.names):
        message += " A * matches only one DNS label."
    yield warn(message)


def _hosts_served_with(facts: Facts, secret: ObjectRef) -> list[str]:
    """Return the hosts for which the gateway presents this certificate, including those of undeclared Services."""
    tls = facts.stack.config.tls
    shared = shared_certificate(tls.secret) if tls and tls.secret else None
    hosts = []
    for ref, mapping in facts.objects_after(DOMAIN_MAPPING).items():
        if (mapped_certificate(mapping) or shared) == secret:
            hosts.append(ref.name)
    if secret == shared:
        config_maps = facts.config_maps_after
        for service in facts.objects_after(KNATIVE_SERVICE).values():
            hosts += public_hosts(service, config_maps)
    return sorted(set(hosts))
