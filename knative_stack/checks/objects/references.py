"""Objects that a change refers to, and that are neither on the cluster nor declared."""

import re
from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.checks.network import cert_manager
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.kinds import kind_of
from knative_stack.kinds.references import Reference, references
from knative_stack.kube.objects import SECRET, Listing, Obj, ObjectRef
from knative_stack.kube.paths import Path, get

_POSSIBLE_NAME = re.compile(r"[a-z0-9][-a-z0-9.]*")


def lookups(stack: Stack, desired: Desired) -> Listing:
    """Each object that the stack refers to and does not declare, and those that show whether cert-manager is there."""
    wanted = cert_manager.lookups(desired)
    for target, _ in [*_users_by_reference(desired), *_gateway_certificates(desired)]:
        # The API server answers "bad request", and not "not found", for a name such as a/b.
        could_exist = all(_POSSIBLE_NAME.fullmatch(name) for name in (target.namespace, target.name) if name)
        if could_exist and target not in desired.objects:
            wanted[target] = f"{target.group}/v1".removeprefix("/")
    return wanted


def check_references(facts: Facts) -> Iterator[Finding]:
    """Warns of what a workload will not find, and refuses where the lack would freeze every route."""
    yield from cert_manager.check_cert_manager(facts)
    users_by_lack: dict[str, list[ObjectRef]] = {}
    for reference, users in (_users_of_deleted(facts) | _users_by_reference(facts.desired)).items():
        if lack := _lack(facts, reference):
            users_by_lack.setdefault(lack, []).extend(users)
    for lack, users in users_by_lack.items():
        yield warn(f"{lack}. It is needed by {some(dict.fromkeys(users))}. Create or declare it, or mend the name.")

    certificates = _gateway_certificates(facts.desired)
    for certificate in certificates:
        if lack := _lack(facts, certificate):
            yield refuse(
                f"{lack}. {facts.desired.release.ingress.title} is told to serve that certificate, and without it "
                "every route would freeze.\n"
                "  Create or declare the Secret, with the keys tls.crt and tls.key, or mend the name."
            )

    targets = {reference.target for reference in [*_users_by_reference(facts.desired), *certificates]}
    if unread := sorted(targets & facts.live.forbidden):
        yield note(f"Not checked, because you may not read them: {some(unread)}.")


def _users_by_reference(desired: Desired) -> dict[Reference, list[ObjectRef]]:
    """What the declared objects need, each with the objects that need it. Upstream vouches for its own."""
    users: dict[Reference, list[ObjectRef]] = {}
    for ref, obj in desired.objects.items():
        upstreams = references(ref, desired.release.objects.get(ref, {}))
        for reference in references(ref, obj):
            target = reference.target
            is_dropped = target in desired.sources and target not in desired.objects
            is_vouched_for = reference in upstreams or target.name in kind_of(target).built_in_names
            if is_dropped or not is_vouched_for:
                users.setdefault(reference, []).append(ref)
    return users


def _users_of_deleted(facts: Facts) -> dict[Reference, list[ObjectRef]]:
    """What the Knative Services of others need of the stack's objects, which this change may delete or alter."""
    users: dict[Reference, list[ObjectRef]] = {}
    for ref, service in facts.live.services.items():
        if ref in facts.live.objects:
            continue
        for reference in references(ref, service):
            if reference.target in facts.changes.objects:
                users.setdefault(reference, []).append(ref)
    return users


def _gateway_certificates(desired: Desired) -> list[Reference]:
    """The Secrets that the ingress reads for every route."""
    ingress, objects = desired.release.ingress, desired.objects

    def first_given(fields: list[tuple[ObjectRef, Path]]) -> str:
        values = (get(objects.get(holder), path) for holder, path in fields)
        return str(next((value for value in values if value is not None), "")).strip()

    places = ingress.certificate_fields_in(desired.release.version)
    namespace = first_given([(each.holder, each.namespace) for each in places])
    secrets = [ObjectRef(*SECRET, namespace, first_given([(each.holder, each.name) for each in places]))]
    if settings := ingress.config_map:
        name = first_given([(settings, ("data", ingress.local_certificate_key))])
        secrets.append(ObjectRef(*SECRET, settings.namespace, name))
    return [Reference(secret) for secret in secrets if secret.namespace and secret.name]


def _lack(facts: Facts, reference: Reference) -> str | None:
    """A sentence that says what will be missing after the change, or None if nothing is known to be."""
    target, key = reference
    if target in facts.live.forbidden or target in secrets_to_be_made(facts.desired):
        return None
    if target in facts.desired.objects:
        removed = {field.path[-1] for field in facts.changes.fields(target)}
        keys = _keys(facts.desired.objects[target]) | (_keys(facts.live.objects.get(target, {})) - removed)
    elif target in facts.live.objects:
        return f"This change deletes {target}"
    elif target in facts.live.others:
        keys = _keys(facts.live.others[target])
    else:
        return f"{target} is neither on the cluster nor declared"
    return None if key is None or key in keys else f"{target} has no key {key}"


def _keys(obj: Obj) -> set[str]:
    return {key for field in ("data", "stringData", "binaryData") for key in obj.get(field) or ()}


def secrets_to_be_made(desired: Desired) -> set[ObjectRef]:
    """The Secrets that a controller will make from declared objects, such as cert-manager from a Certificate."""
    secrets = set()
    for ref, obj in desired.objects.items():
        if path := kind_of(ref).makes_secret:
            secrets.add(ObjectRef(*SECRET, ref.namespace, str(get(obj, path) or ref.name)))
    return secrets
