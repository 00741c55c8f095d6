"""What a change means for Knative Services, whoever deployed them."""

from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.changes.restarts import changes_template
from knative_stack.checks.findings import Facts, Finding, note, some, warn
from knative_stack.errors import count
from knative_stack.kube.knative import VISIBILITY_LABEL, settings
from knative_stack.kube.objects import KNATIVE_SERVICE, labels


def note_restarts(facts: Facts) -> Iterator[Finding]:
    running = facts.live.service_pods
    now, later = (facts.changes.restarting_settings(later=when) for when in (False, True))
    if (now or later) and facts.live.services:
        pods = count(sum(map(len, running.values())), "running pod") + (f", of {some(running)}" if running else "")
        delay = "\n  Each restarts when Knative next looks at its revision: within ten hours, or at another change."
        yield warn(
            f"Changing {some(now + later)} restarts the pods of every Knative Service: {pods}.{delay * (not now)}"
        )
    revised = [
        ref.key
        for ref, change in facts.changes.objects.items()
        if ref.type == KNATIVE_SERVICE
        and change.action != Action.CREATE
        and changes_template(f.path for f in change.fields)
    ]
    if revised:
        yield note(f"A new revision, with new pods, is made of {some(revised)}.")


def note_domain(facts: Facts) -> Iterator[Finding]:
    public = [
        ref.key
        for ref, obj in facts.desired.objects.items()
        if ref.type == KNATIVE_SERVICE and VISIBILITY_LABEL not in labels(obj)
    ]
    domains = settings(facts.desired.objects, "config-domain")
    by_hand = any(ref.name == "config-domain" for ref, _, _ in facts.changes.undeclared)
    if public and not domains and not by_hand:
        yield note(
            f"With no domain, these Services are cluster-local: {some(public)}.\n"
            '  To publish them: knative-stack:configMaps: {config-domain: {apps.example.com: ""}}'
        )
