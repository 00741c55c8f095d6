"""Which Knative Services use a Secret that changes, and when their pods will see that."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from knative_stack.changes import Action
from knative_stack.checks.findings import Facts, Finding, note, some, warn
from knative_stack.kube.objects import SECRET, Obj, ObjectRef
from knative_stack.kube.paths import POD_SPEC, containers, get


class _Use(NamedTuple):
    """One reference of a Service to a Secret in its namespace."""

    secret: str
    # Empty where it takes every key.
    keys: frozenset[str]
    as_files: bool = False
    optional: bool = False


def check_secrets(facts: Facts) -> Iterator[Finding]:
    """Name the Services whose pods keep an old value, and those that lose one that they need."""
    changed = [ref for ref in facts.changes.objects if ref.type == SECRET and ref in facts.live.objects]
    uses = _uses_after_the_change(facts) if changed else {}
    for ref in changed:
        yield from _findings(facts, ref, uses.get((ref.namespace, ref.name), []))


def _findings(facts: Facts, ref: ObjectRef, uses: list[tuple[ObjectRef, _Use]]) -> Iterator[Finding]:
    is_deleted = ref not in facts.desired.objects
    changed = {str(field.path[1]) for field in facts.changes.fields(ref) if field.path[:-1] == ("data",)}
    removed = changed - (get(facts.desired.objects.get(ref), ("data",)) or {}).keys()
    stranded, in_environment, in_files = set(), set(), set()
    for service, use in uses:
        sees_a_change = bool(changed & use.keys if use.keys else changed)
        if (is_deleted or use.keys & removed) and not use.optional:
            stranded.add(service.key)
        elif sees_a_change and use.as_files:
            in_files.add(service.key)
        elif sees_a_change:
            in_environment.add(service.key)
    if stranded:
        loss = "is deleted" if is_deleted else f"loses {some(sorted(removed))}"
        yield warn(f"{ref} {loss}, and new pods of {some(sorted(stranded))} cannot start without it.")
    if in_environment:
        yield note(
            f"{ref} changes, and is in the environment of {some(sorted(in_environment))}. Running pods keep the old "
            "value, and new pods get the new one.\n  To replace every pod, give the Service a new revision."
        )
    if in_files:
        yield note(
            f"{ref} changes, and is mounted by {some(sorted(in_files))}. Running pods keep the old value until the "
            "kubelet renews the files, and the program reads them again."
        )


def _uses_after_the_change(facts: Facts) -> dict[tuple[str, str], list[tuple[ObjectRef, _Use]]]:
    """Return the Services that exist and stay, each with its use, by the Secret's namespace and name."""
    uses: dict[tuple[str, str], list[tuple[ObjectRef, _Use]]] = {}
    for ref, live in facts.live.services.items():
        change = facts.changes.objects.get(ref)
        if change and change.action == Action.DELETE:
            continue
        for use in _uses(facts.desired.objects.get(ref, live)):
            uses.setdefault((ref.namespace, use.secret), []).append((ref, use))
    return uses


def _uses(service: Obj) -> Iterator[_Use]:
    for container in containers(service).values():
        for variable in container.get("env") or []:
            if source := get(variable, ("valueFrom", "secretKeyRef")):
                yield _Use(source.get("name"), frozenset([source.get("key")]), optional=bool(source.get("optional")))
        for entry in container.get("envFrom") or []:
            if source := get(entry, ("secretRef",)):
                yield _Use(source.get("name"), frozenset(), optional=bool(source.get("optional")))
    for volume in get(service, (*POD_SPEC, "volumes")) or []:
        for holder in (volume, *(get(volume, ("projected", "sources")) or [])):
            if source := get(holder, ("secret",)):
                yield _mounted(source)


def _mounted(source: Any) -> _Use:
    keys = frozenset(item.get("key") for item in source.get("items") or [])
    # A volume calls it secretName, and a source of a projected volume calls it name.
    name = source.get("secretName") or source.get("name")
    return _Use(name, keys, as_files=True, optional=bool(source.get("optional")))
