"""Try the free-form changes on the API server before any write, so that none fails half-way."""

import contextlib
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from knative_stack.changes import Action
from knative_stack.checks.findings import Finding, refuse
from knative_stack.cluster.client import ApiError
from knative_stack.enforcement.sending import as_sent
from knative_stack.gate import Plan
from knative_stack.kube.display import as_shown, masked, short_path
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.ownership import with_claims
from knative_stack.kube.paths import get, put_all
from knative_stack.planner import dry_run_would_mislead
from knative_stack.referee import trial


def rehearse(plan: Plan) -> Iterator[Finding]:
    """Refuse each change of a manifest or a patch that the API server would not make in place."""
    facts = plan.facts
    for ref in facts.desired.free_form:
        if facts.changes.action(ref) not in (Action.CHANGE, Action.ADOPT) or dry_run_would_mislead(facts, ref):
            continue
        live, stamped = facts.live.objects[ref], as_sent(facts, ref)
        sent = put_all(stamped, {path: get(live, path) for path in facts.changes.pinned[ref]})
        sent = _without_empty_keys(sent) if ref.is_built_in else sent
        live = with_claims(live, facts.changes.objects[ref].claimed)
        try:
            after = trial.result_of_write(plan.client, live, sent, is_update=ref in plan.state.objects)
            yield from _check_sticking(plan, ref, after)
        except ApiError as error:
            if error.status == HTTPStatus.UNPROCESSABLE_ENTITY:
                yield refuse(
                    f"{ref} cannot be changed like this. {error}\n"
                    "  Mend the value. If it needs a new object, take this one out of the config for one `up`."
                )


def _check_sticking(plan: Plan, ref: ObjectRef, after: Obj) -> Iterator[Finding]:
    """Refuse to drop a field whose value the API server would keep, though a new object would not have it."""
    change, new = plan.facts.changes.objects[ref], None
    dropped = [each for each in change.fields if each.wanted is None and get(after, each.path) == each.live]
    with contextlib.suppress(ApiError):  # A second such object may be impossible, as with a fixed node port.
        new = trial.as_new(plan.client, plan.facts.desired.objects[ref]) if dropped else None
    for each in dropped if new else ():
        if (default := get(new, each.path)) != each.live:
            old, fresh = (as_shown(masked(ref, each.path, value)) for value in (each.live, default))
            yield refuse(
                f"{ref}: the cluster keeps {short_path(each.path)} at {old} when it is left out.\n"
                f"  Declare the value that it should have. A new object would have {fresh}."
            )


def _without_empty_keys(value: Any, *, is_item: bool = False) -> Any:
    """Without the empty texts in a list's items, which the provider drops. As an item's key, one would name another."""
    if isinstance(value, list):
        return [_without_empty_keys(item, is_item=True) for item in value]
    if isinstance(value, dict):
        return {key: _without_empty_keys(inner) for key, inner in value.items() if not (is_item and inner == "")}
    return value
