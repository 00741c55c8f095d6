"""For `verify`: whether what is declared is also ready, and is what runs."""

from collections.abc import Iterator

from knative_stack.checks.capacity import reserve_problem
from knative_stack.checks.findings import Facts, Finding
from knative_stack.checks.rollouts import requested
from knative_stack.checks.stopped import stopped_deployments
from knative_stack.cluster.pods import Pod, pods_of, running_digests
from knative_stack.kube.knative import GATEWAY, GATEWAY_CONTAINER, GATEWAY_IMAGE, has_rules, is_knative_webhook
from knative_stack.kube.objects import CRD, DEPLOYMENT, KNATIVE_SERVICE, Obj, ObjectRef, condition
from knative_stack.kube.paths import POD_SPEC, containers, get
from knative_stack.kube.quantity import show_amount
from knative_stack.kube.scheduling import amounts
from knative_stack.kube.status import rollout_problem, service_problem


def check_health(facts: Facts) -> Iterator[Finding]:
    yield from ()


def health_problems(facts: Facts) -> Iterator[str]:
    for ref, wanted in facts.desired.objects.items():
        if live := facts.live.objects.get(ref):
            yield from (f"{ref}: {problem}" for problem in _problems(ref, live, wanted, facts.live.pods) if problem)
    yield from (f"{ref}: it carries the stack's label, and is not declared" for ref in facts.changes.retained)
    yield from (f"{ref}: it is scaled to zero" for ref in stopped_deployments(facts))
    if problem := reserve_problem(facts.stack.config.capacity.reserve, facts.live.nodes, requested(facts.live.pods)):
        yield f"capacity.reserve: {problem}"


def _problems(ref: ObjectRef, live: Obj, wanted: Obj, pods: list[Pod]) -> Iterator[str | None]:
    if ref.type == CRD and condition(live, "Established").get("status") != "True":
        yield "it is not established"
    elif ref.type == KNATIVE_SERVICE:
        yield service_problem(live)
    elif is_knative_webhook(ref) and not has_rules(live):
        yield "Knative's webhook has not registered its rules"
    elif ref.type == DEPLOYMENT:
        yield rollout_problem(live)
        for pod in pods_of(live, pods):
            yield from _pod_problems(ref, pod, wanted)


def _pod_problems(ref: ObjectRef, pod: Pod, wanted: Obj) -> Iterator[str]:
    if not pod.whole:
        return
    for path, declared in containers(wanted).items():
        running = get(pod.whole["spec"], path[len(POD_SPEC) :])
        want, have = (amounts(get(container, ("resources", "requests"))) for container in (declared, running))
        for name in (name for name in want if want[name] != have[name]):
            yield f"{pod} requests {show_amount(name, have[name])} of {name}, not {show_amount(name, want[name])}"
    pinned = str(get(wanted, GATEWAY_IMAGE)).partition("@")[2] if ref == GATEWAY else ""
    # Where the kubelet reports no digest, the pod's own image is all there is to go by.
    image = str(get(pod.whole["spec"], GATEWAY_IMAGE[len(POD_SPEC) :]))
    for digest in (running_digests([pod], GATEWAY_CONTAINER) or {image.rpartition("@")[2]}) if pinned else ():
        if digest != pinned:
            yield f"{pod} runs {digest}, not {pinned}"
