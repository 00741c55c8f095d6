"""Objects that a change refers to, and that are neither on the cluster nor declared."""

import re
from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, note, refuse, some, warn
from knative_stack.checks.network import cert_manager
from knative_stack.checks.objects.removals import removals_line
from knative_stack.config import Stack
from knative_stack.desired import Desired
from knative_stack.kinds import kind_of
from knative_stack.kinds.references import Reference, keys_of, lack_of, listing_of, references
from knative_stack.kube.objects import SECRET, Listing, ObjectRef
from knative_stack.kube.paths import Path, get

# What kustomize's generators add to a name.
_HASH_SUFFIX = "-[a-z0-9]{10}"


def lookups(stack: Stack, desired: Desired) -> Listing:
    """Return the look-ups of the undeclared objects that the stack references, and of cert-manager."""
    targets = (target for target, _ in [*_users_by_reference(desired), *_gateway_certificates(desired)])
    return cert_manager.lookups(desired) | listing_of(target for target in targets if target not in desired.objects)


def check_references(facts: Facts) -> Iterator[Finding]:
    """Warn of missing objects. Refuse if this change removes one that is in use, or if routes could not be updated."""
    yield from cert_manager.check_cert_manager(facts)
    yield from _check_needs(facts)
    certificates = _gateway_certificates(facts.desired)
    for certificate in certificates:
        if lack := lack_after(facts, certificate):
            yield refuse(
                f"{lack}. {facts.desired.release.ingress.title} is configured to serve that certificate, "
                "and without it every route would stop being updated.\n"
                "  Create or declare the Secret, with the keys tls.crt and tls.key, or fix the name."
            )

    targets = {reference.target for reference in [*_users_by_reference(facts.desired), *certificates]}
    if unread := sorted(targets & facts.live.forbidden):
        yield note(f"Not checked, because you may not read them: {some(unread)}.")


def _check_needs(facts: Facts) -> Iterator[Finding]:
    declared = _users_by_reference(facts.desired)
    users_by_lack: dict[tuple[str, bool, ObjectRef], list[ObjectRef]] = {}
    for reference, users in [*declared.items(), *_consumers_by_reference(facts).items()]:
        has_left_the_config = reference.target in facts.changes.in_use
        if lack := f"{reference.target} has left the config" if has_left_the_config else lack_after(facts, reference):
            is_taken_away = lack_of(reference, facts.live.objects.get(reference.target)) is None
            users_by_lack.setdefault((lack, is_taken_away, reference.target), []).extend(users)
    for (lack, is_taken_away, target), users in users_by_lack.items():
        problem = f"{lack}. It is needed by {some(dict.fromkeys(users))}."
        is_chosen = facts.changes.wish(facts.stack, target) == "delete" and not facts.desired.objects.keys() & set(
            users
        )
        if not is_taken_away:
            yield warn(f"{problem} {_remedy_for(target, facts.desired)}")
        elif is_chosen:
            yield warn(f"{problem} Their new pods cannot start, as `removals` allows.")
        elif target in facts.desired.objects:
            yield refuse(f"{problem}\n  Declare the key again, until nothing reads it.")
        else:
            yield refuse(f"{problem}\n  Declare it again, or orphan it: {removals_line(facts, target, 'keep')}")


def _remedy_for(target: ObjectRef, desired: Desired) -> str:
    """Return what to do about a missing object. It may be declared under its name plus kustomize's hash."""
    hashed_name = re.compile(re.escape(target.name) + _HASH_SUFFIX)
    for ref in desired.objects:
        if (ref.type, ref.namespace) == (target.type, target.namespace) and hashed_name.fullmatch(ref.name):
            return f"If kustomize renamed it to {ref.name}, add a nameReference for that field. See docs/services.md."
    return "Create or declare it, or fix the name."


def _users_by_reference(desired: Desired) -> dict[Reference, list[ObjectRef]]:
    """Return each reference with the declared objects that have it.

    References that come with Knative's own files or point at built-in objects are skipped, unless the config excludes
    their target.
    """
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


def _consumers_by_reference(facts: Facts) -> dict[Reference, list[ObjectRef]]:
    """Return each reference to an object that this change writes, with the undeclared workloads that have it."""
    users: dict[Reference, list[ObjectRef]] = {}
    for name, obj in facts.changes.undeclared_consumers:
        for reference in references(ObjectRef.of(obj), obj):
            if reference.target in facts.changes.objects:
                users.setdefault(reference, []).append(name)
    return users


def _gateway_certificates(desired: Desired) -> list[Reference]:
    """Return the Secrets that the ingress reads for every route."""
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


def lack_after(facts: Facts, reference: Reference) -> str | None:
    """Return a sentence that says what will be missing after the change, or None if nothing is known to be."""
    target, key = reference
    live, change = facts.live.objects.get(target) or facts.live.others.get(target), facts.changes.objects.get(target)
    if target in facts.desired.objects:
        keys = keys_of(facts.desired.objects[target]) | (keys_of(live or {}) - (change.data_keys if change else set()))
        return None if key in (None, *keys) else f"{target} has no key {key}"
    if live is None and (target in facts.live.forbidden or target.name in kind_of(target).built_in_names):
        return None
    if facts.is_deleted(target):
        return f"This change deletes {target}"
    if lack_of(reference, live) is None or target in secrets_to_be_made(facts.desired):
        return None
    return lack_of(reference, live) if live else f"{target} is neither on the cluster nor declared"


def secrets_to_be_made(desired: Desired) -> set[ObjectRef]:
    """Return the Secrets that a controller will create for declared objects, as cert-manager does for a Certificate."""
    secrets = set()
    for ref, obj in desired.objects.items():
        if path := kind_of(ref).makes_secret:
            secrets.add(ObjectRef(*SECRET, ref.namespace, str(get(obj, path) or ref.name)))
    return secrets
