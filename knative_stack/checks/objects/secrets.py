"""Which Knative Services use a Secret that changes, and when their pods will see that."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, note, some, warn
from knative_stack.kinds.references import Use, secret_uses
from knative_stack.kube.objects import SECRET, ObjectRef
from knative_stack.kube.paths import get


def check_secrets(facts: Facts) -> Iterator[Finding]:
    """Name the Services whose pods keep an old value, and those that lose one that they need."""
    changed = [ref for ref in facts.changes.objects if ref.type == SECRET and ref in facts.live.objects]
    uses = _uses_after_the_change(facts) if changed else {}
    for ref in changed:
        yield from _findings(facts, ref, uses.get(ref, []))


def _findings(facts: Facts, ref: ObjectRef, uses: list[tuple[ObjectRef, Use]]) -> Iterator[Finding]:
    is_deleted = ref not in facts.desired.objects
    changed = {str(field.path[1]) for field in facts.changes.fields(ref) if field.path[:-1] == ("data",)}
    removed = changed - (get(facts.desired.objects.get(ref), ("data",)) or {}).keys()
    stranded, in_environment, in_files = set(), set(), set()
    for service, use in uses:
        sees_a_change = use.reference.key in changed if use.reference.key else bool(changed)
        if (is_deleted or use.reference.key in removed) and not use.optional:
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


def _uses_after_the_change(facts: Facts) -> dict[ObjectRef, list[tuple[ObjectRef, Use]]]:
    """Return the Services that exist and stay, each with its use, by the Secret."""
    uses: dict[ObjectRef, list[tuple[ObjectRef, Use]]] = {}
    for ref, live in facts.live.services.items():
        if not facts.is_deleted(ref):
            for use in secret_uses(facts.desired.objects.get(ref, live)):
                uses.setdefault(use.reference.target, []).append((ref, use))
    return uses
