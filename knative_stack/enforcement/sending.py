"""A declared object as the provider is given it, but for its secret values."""

from knative_stack.changes.handover import leaving_alone
from knative_stack.checks import Facts
from knative_stack.forecast.restarts import restart_marks
from knative_stack.knative.catalog import handed_over
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.knative.serving.service_defaults import SERVICE_LINKS
from knative_stack.knative.serving.traffic import template_mark
from knative_stack.kube.bookkeeping import OWN_PREFIX, SKIP_AWAIT, TAKEN_BACK_AT, is_redeclared, stamp
from knative_stack.kube.objects import Obj, ObjectRef, annotations
from knative_stack.kube.paths import get, put_all
from knative_stack.kube.runtime import REPLICAS, runtime_fields

# The marks that an object keeps until its next listed write. Dropping one would be a write of its own.
_KEPT_MARKS = (OWN_PREFIX, SKIP_AWAIT, "pulumi.com/waitFor")


def as_sent(facts: Facts, ref: ObjectRef) -> Obj:
    """The object with its marks, and without what it leaves to the cluster."""
    declared, live = facts.desired.objects[ref], facts.live.objects.get(ref)
    stamped = stamp(declared, facts.stack.label)
    stamped["metadata"]["annotations"] |= _marks_of_a_write(facts, ref)
    # Even an empty list of rules would take the place of those that the cluster has gathered.
    stamped = put_all(stamped, {path: None for path in runtime_fields(declared) if get(declared, path) == []})
    stamped = leaving_alone(handed_over(ref), stamped, live)
    # `ignore_changes` holds for an update only. Creating over the object must keep these values too.
    pinned = [path for path in facts.changes.pinned.get(ref, []) if ref.type == KNATIVE_SERVICE or path == REPLICAS]
    # Knative fills this default in only when it creates a Service.
    links = {field.path: field.wanted for field in facts.changes.fields(ref) if field.path == SERVICE_LINKS}
    return put_all(facts.changes.as_written(stamped, live), {path: get(live, path) for path in pinned} | links)


def _marks_of_a_write(facts: Facts, ref: ObjectRef) -> dict[str, str]:
    """The marks that change only with a listed write. Otherwise they stay as the live object has them."""
    declared, live = facts.desired.objects[ref], facts.live.objects.get(ref)
    earlier = annotations(live) if live else {}
    if ref not in facts.changes.objects:
        return {name: value for name, value in earlier.items() if name.startswith(_KEPT_MARKS)}
    marks = {SKIP_AWAIT: "true"} | template_mark(declared) | restart_marks(facts, ref)
    # The provider does not see every difference, such as a value where `false` is declared. It sees this one.
    if live and not is_redeclared(live, declared):
        marks[TAKEN_BACK_AT] = live["metadata"]["resourceVersion"]
    return marks
