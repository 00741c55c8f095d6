"""Find out before the first write whether `up` can finish. Every step is tried as a dry run, in a preview too."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from http import HTTPStatus

from knative_stack.changes import Action
from knative_stack.changes.deviations import Deviation
from knative_stack.changes.summary import Impact, Notice
from knative_stack.checks.findings import Finding, note, refuse, warn
from knative_stack.checks.objects.keeping import config_that_keeps
from knative_stack.cluster.client import ApiError
from knative_stack.cluster.connection import CONNECTIONS
from knative_stack.cluster.removal import again_on_conflict
from knative_stack.cluster.waits import is_temporary
from knative_stack.dryrun import requests
from knative_stack.dryrun.check import StoppedError, check_write
from knative_stack.dryrun.fields import Difference
from knative_stack.errors import count, some
from knative_stack.execution.admission import admission_effects, describe_effects
from knative_stack.execution.payload import payload, report_entry
from knative_stack.execution.permissions import check_permissions
from knative_stack.execution.writes import Writes, describe_altered
from knative_stack.gate import Plan
from knative_stack.kinds import kind_of
from knative_stack.kube.display import as_shown, masked, short_path
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import changes_template, get, put, show
from knative_stack.steps import Step, Verb
from knative_stack.steps.forerunners import answer_may_change, is_validated_by_what_changes

# An object whose namespace does not exist yet is tried in this one, which every cluster has.
_STAND_IN_NAMESPACE = "default"
_MOST_REFUSALS = 20
# Knative's webhook says this of every Service without a full securityContext.
_ROUTINE_WARNING = "Kubernetes default value is insecure"
# The steps other than an apply are tried with their real requests, which the preflight's client turns into dry runs.
_REQUESTS: dict[Verb, Callable[[Writes, ObjectRef], object]] = {
    Verb.DELETE: Writes.delete,
    Verb.ORPHAN: Writes.orphan,
    Verb.RESTART: Writes.restart,
    Verb.HAND_OVER: Writes.hand_over,
}


@dataclass
class Trial:
    """What the dry run of one step showed."""

    ref: ObjectRef
    # Why `up` would fail at this object.
    refusals: list[str] = field(default_factory=list)
    # The declared values that admission would change or drop.
    altered: list[Deviation] = field(default_factory=list)
    effects: list[Difference] = field(default_factory=list)
    is_approximate: bool = False
    # Whether admission rejects it now, for a reason that an earlier step of the change may remove.
    is_undecided: bool = False


def preflight(plan: Plan, writes: Writes) -> Plan:
    """Return the plan with what the API server says of its steps in the report."""
    if missing := list(check_permissions(plan)):
        return plan.with_findings("permissions", missing)
    plan.client.warnings.clear()
    writes = replace(writes, client=plan.client.for_dry_runs())
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        trials = list(pool.map(partial(_try, plan, writes), plan.steps))
    refusals = [text for trial in trials for text in trial.refusals] + _describe_altered(plan, trials)
    findings: list[Finding] = [refuse(text) for text in refusals[:_MOST_REFUSALS]]
    if len(refusals) > _MOST_REFUSALS:
        findings.append(refuse(f"The dry runs found {count(len(refusals) - _MOST_REFUSALS, 'more problem')}."))
    for text in sorted(plan.client.warnings):
        findings.append((note if text.startswith(_ROUTINE_WARNING) else warn)(f"The API server warns: {text}"))
    findings += map(note, describe_effects({trial.ref: trial.effects for trial in trials}))
    if namespaces := sorted({trial.ref.namespace for trial in trials if trial.is_approximate}):
        findings.append(
            note(
                f"The dry runs for {some(namespaces)} are approximate. They were made in the namespace "
                f"{_STAND_IN_NAMESPACE}, because this change creates {'that one' if len(namespaces) == 1 else 'those'}."
            )
        )
    if undecided := [trial.ref for trial in trials if trial.is_undecided]:
        findings.append(
            note(
                f"The dry runs for {some(undecided)} did not pass, but an earlier step of this change may create what "
                "they need. `up` tries them again after that step."
            )
        )
    # Only the paths must be the same in `up` as in its preview. A webhook may well inject the time or a random value.
    admitted = {
        trial.ref.qualified: sorted(show(each.path) for each in trial.effects) for trial in trials if trial.effects
    }
    return _with_restarts(replace(plan, admitted_fields=admitted).with_findings("dry-run", findings), trials)


def _try(plan: Plan, writes: Writes, step: Step) -> Trial:
    facts, ref, trial = plan.facts, step.ref, Trial(step.ref)
    is_apply = step.verb == Verb.APPLY
    if is_apply and not _can_be_tried(plan, ref):
        return trial  # The executor makes this dry run just before the write.
    try:
        again_on_conflict(
            partial(_try_apply, plan, writes, trial) if is_apply else partial(_REQUESTS[step.verb], writes, ref)
        )
    except StoppedError as error:
        trial.refusals.append(str(error))
    except ApiError as error:
        earlier = [other.ref for other in plan.steps if other.wave <= step.wave]
        # Deletions come last, and so a webhook that is down may be back by then.
        may_pass_later = answer_may_change(facts, ref, earlier) or (not is_apply and is_temporary(error))
        if _is_invalid_anywhere(error) or not (trial.is_approximate or may_pass_later):
            trial.refusals.append(_describe_rejection(plan, writes, step, error))
        else:
            trial.is_undecided = not trial.is_approximate
    return trial


def _can_be_tried(plan: Plan, ref: ObjectRef) -> bool:
    is_served = plan.client.resource(plan.facts.desired.objects[ref]["apiVersion"], ref.kind)
    return bool(is_served) and not is_validated_by_what_changes(plan.facts, ref)


def _describe_rejection(plan: Plan, writes: Writes, step: Step, error: ApiError) -> str:
    reason = writes.describe_rejection(step.ref, error)
    if step.verb == Verb.APPLY:
        return f"{step.ref} would be rejected: {reason}\n  {_next_step(plan, step.ref, error)}"
    return (
        f"The step to {step.verb} {step.ref} would be rejected: {reason}\n"
        "  Change whatever rejects it, or leave the object as it is in the config."
    )


def _is_invalid_anywhere(error: ApiError) -> bool:
    """Whether the API server's own validation rejects the object, and not a policy, a quota or a webhook."""
    is_invalid = error.status == HTTPStatus.UNPROCESSABLE_ENTITY and "AdmissionPolicy" not in error.answer
    # An apply rejects some objects that `kubectl create` accepts, such as one with two variables of one name.
    return is_invalid or "failed to create typed patch object" in error.answer


def _try_apply(plan: Plan, writes: Writes, trial: Trial) -> None:
    facts, ref = plan.facts, trial.ref
    live = writes.read(ref) if ref in facts.live.objects else None
    if live and facts.changes.action(ref) == Action.REPLACE:
        writes.try_replacement(ref)
        writes.delete(ref)
        sent = payload(facts, ref, None, writes.secret_values)
        if new := requests.as_new(plan.client, sent):
            trial.altered, trial.effects = writes.altered_values(new), admission_effects(facts, None, sent, new, ())
        return
    sent = payload(facts, ref, live, writes.secret_values)
    if live:
        after = writes.expected_result(sent, live)
    elif ref.namespace and ref.namespace not in facts.live.namespaces:
        trial.is_approximate = True
        after = _try_in_another_namespace(plan, sent)
    else:
        after = requests.apply(plan.client, sent, None)
    entry = report_entry(facts, ref)
    check_write(entry, live, sent, after)
    trial.altered = writes.altered_values(after)
    trial.effects = admission_effects(facts, live, sent, after, entry.paths)
    if live:
        trial.refusals = _sticking_values(plan, after)


def _try_in_another_namespace(plan: Plan, sent: Obj) -> Obj:
    """Return the object as it would be created, going by a dry run in a namespace that exists."""
    elsewhere = put(sent, ("metadata", "namespace"), _STAND_IN_NAMESPACE)
    if plan.client.get(sent["apiVersion"], ObjectRef.of(elsewhere)):
        return sent  # An apply over that other object would say nothing of this one.
    after: Obj = put(
        requests.apply(plan.client, elsewhere, None), ("metadata", "namespace"), sent["metadata"]["namespace"]
    )
    return after


def _sticking_values(plan: Plan, after: Obj) -> list[str]:
    """Return a refusal for each field whose removal is listed, and that the API server would keep all the same."""
    ref = ObjectRef.of(after)
    dropped = [each for each in plan.facts.changes.fields(ref) if each.wanted is None and each.owner.ours_by_name]
    kept = [each for each in dropped if get(after, each.path) == each.live]
    new = requests.as_new(plan.client, plan.facts.desired.objects[ref]) if kept else None
    refusals = []
    for each in kept if new else ():
        if (default := get(new, each.path)) != each.live:
            old, fresh = (as_shown(masked(ref, each.path, value)) for value in (each.live, default))
            refusals.append(
                f"{ref}: the cluster keeps {short_path(each.path)} at {old} when it is left out.\n"
                f"  Declare the value that it should have. A new object would have {fresh}."
            )
    return refusals


def _describe_altered(plan: Plan, trials: list[Trial]) -> list[str]:
    """Return a refusal for the declared values that would not land. For Knative's own objects, it has the config."""
    altered = [(trial.ref, deviation) for trial in trials for deviation in trial.altered]
    of_release = [(ref, each) for ref, each in altered if ref in plan.facts.desired.release.objects]
    if of_release and (config := config_that_keeps(plan.facts, of_release)):
        lines = [describe_altered(ref, each).partition(". An admission")[0] for ref, each in of_release]
        together = "\n  ".join(
            ["Admission would change declared values:", *lines, f"To declare what it sets:\n  {config}"]
        )
        return [together, *(describe_altered(ref, each) for ref, each in altered if (ref, each) not in of_release)]
    return [describe_altered(ref, each) for ref, each in altered]


def _next_step(plan: Plan, ref: ObjectRef, error: ApiError) -> str:
    if error.status >= HTTPStatus.INTERNAL_SERVER_ERROR and "failed calling webhook" in error.answer:
        return "Get that webhook running, and try again."
    where = plan.facts.desired.files.get(ref, "the config")
    if "immutable" in error.answer and plan.facts.changes.action(ref) != Action.REPLACE:
        return f"Put the old value back in {where}. Or, to get a new object, leave this one out for one `up`."
    return f"Fix the object in {where}, or whatever rejects it."


def _with_restarts(plan: Plan, trials: list[Trial]) -> Plan:
    """Return the plan with an impact that also names the pods which only admission's changes restart."""
    facts, impact = plan.facts, plan.report.impact
    restarted = [
        trial.ref
        for trial in trials
        if trial.ref in facts.live.objects and kind_of(trial.ref).rolls
        if changes_template(effect.path for effect in trial.effects)
        if not changes_template(each.path for each in facts.changes.fields(trial.ref))
    ]
    if not (restarted and impact):
        return plan
    line = f"Restarts the pods of {some(restarted)}, because admission changes their template."
    with_restarts = Impact(notice=Notice.POSSIBLE, lines=[line, *impact.lines])
    return replace(plan, report=plan.report.model_copy(update={"impact": with_restarts}))
