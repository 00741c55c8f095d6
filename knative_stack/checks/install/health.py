"""Whether the declared objects are ready, and their pods match them. The gate warns of a problem; `verify` fails."""

import shlex
from collections.abc import Iterator, Mapping

from knative_stack.checks.findings import Facts, Finding, refuse, some, warn
from knative_stack.checks.nodes.capacity import reserve_problem
from knative_stack.cluster.pods import Pod, pods_of, running_digests
from knative_stack.forecast.rollouts import requested
from knative_stack.knative.model import Gateway, has_rules
from knative_stack.kube.objects import DEPLOYMENT, SERVICE, Obj, ObjectRef, condition
from knative_stack.kube.paths import POD_SPEC, containers, get
from knative_stack.kube.quantity import show_amount
from knative_stack.kube.runtime import REPLICAS
from knative_stack.kube.scheduling import amounts


def check_health(facts: Facts) -> Iterator[Finding]:
    """Warn of what is already broken, so that nobody blames the next `up` for it."""
    for ref in facts.desired.release.objects:
        live = facts.live.objects.get(ref)
        if live and facts.desired.counts_pods_of(ref) and _is_down(live):
            yield warn(f"{ref} is down: none of its pods is available. To see why: knative-stack verify")
    if unready := _unready_services_of_others(facts):
        yield warn(f"Knative Services that this stack does not declare are not Ready: {some(unready)}.")


def health_problems(facts: Facts, unready: Mapping[ObjectRef, str]) -> Iterator[str]:
    """Yield a message for each problem that fails `verify`. `unready` has the reason for each unready object."""
    for ref, wanted in facts.desired.objects.items():
        live = facts.live.objects.get(ref)
        if not live:
            continue  # The report says that it is missing.
        if problem := unready.get(ref) or _not_in_service(facts, ref, live):
            yield f"{ref}: {problem}"
        if facts.desired.counts_pods_of(ref):
            for pod in pods_of(live, facts.live.pods):
                yield from (
                    f"{ref}: {difference}"
                    for difference in _pod_differences(facts, pod, facts.changes.as_written(wanted, live))
                )
    for ref in facts.changes.hand_edits:
        yield f"{ref}: it has a hand edit"
    for ref in facts.changes.retained:
        yield f"{ref}: it carries the stack's label, and is not declared"
    for ref in stopped_deployments(facts):
        yield f"{ref}: it is scaled to zero"
    if problem := reserve_problem(facts.stack.config.capacity.reserve, facts.live.nodes, requested(facts.live.pods)):
        yield f"capacity.reserve: {problem}"


def _is_down(deployment: Obj) -> bool:
    """Return whether the Deployment should have pods and none is available. `check_stopped` covers zero replicas."""
    status = deployment.get("status")
    return bool(status and not status.get("availableReplicas") and deployment["spec"].get("replicas", 1) > 0)


def _unready_services_of_others(facts: Facts) -> list[str]:
    """Return each undeclared Knative Service that is not ready, as `namespace/name (Knative's reason)`."""
    unready = []
    for ref, service in facts.live.services.items():
        ready = condition(service, "Ready")
        if ref not in facts.live.objects and ready and ready["status"] != "True":
            reason = ready.get("reason", "no reason yet")
            unready.append(f"{ref.key} ({reason})")
    return unready


def _not_in_service(facts: Facts, ref: ObjectRef, live: Obj) -> str | None:
    if any(webhook.configuration == ref for webhook in facts.desired.webhooks) and not has_rules(live):
        return "Knative's webhook has not registered its rules"
    if ref.type == SERVICE and _lacks_its_address(live):
        return (
            "its load balancer has no address. If the cluster has no load balancers, use the type NodePort or "
            "ClusterIP. For the stack's own gateway, that is the setting gateway.serviceType"
        )
    return None


def _lacks_its_address(service: Obj) -> bool:
    is_load_balancer = get(service, ("spec", "type")) == "LoadBalancer"
    # Where there is no load balancer, `externalIPs` is a common way to give the Service an address all the same.
    addresses = get(service, ("status", "loadBalancer", "ingress")) or get(service, ("spec", "externalIPs"))
    return is_load_balancer and not addresses


def _pod_differences(facts: Facts, pod: Pod, deployment: Obj) -> Iterator[str]:
    """Yield how one of Knative's pods differs from its Deployment, as it does if an admission webhook changed it."""
    if not pod.whole:
        return
    for path, declared in containers(deployment).items():
        running = get(pod.whole["spec"], path[len(POD_SPEC) :])
        wanted = amounts(get(declared, ("resources", "requests")))
        actual = amounts(get(running, ("resources", "requests")))
        for name, amount in wanted.items():
            if actual[name] != amount:
                yield f"{pod} requests {show_amount(name, actual[name])} of {name}, not {show_amount(name, amount)}"
    gateway = facts.desired.release.ingress.gateway
    if gateway and ObjectRef.of(deployment) == gateway.deployment:
        yield from _other_digests(pod, gateway, str(get(deployment, gateway.image)))


def _other_digests(pod: Pod, gateway: Gateway, declared_image: str) -> Iterator[str]:
    pinned = declared_image.partition("@")[2]
    if not pinned:
        return
    # If the kubelet reports no digest, fall back to the image in the pod's spec.
    image = str(get(pod.whole, ("spec", *gateway.image[len(POD_SPEC) :])))
    for digest in running_digests([pod], gateway.container) or {image.rpartition("@")[2]}:
        if digest != pinned:
            yield f"{pod} runs {digest}, not {pinned}"


def stopped_deployments(facts: Facts) -> Iterator[ObjectRef]:
    """Yield the declared Deployments that have zero replicas, and that the next `up` would not scale up."""
    for ref, wanted in facts.desired.objects.items():
        if ref.type != DEPLOYMENT or get(facts.live.objects.get(ref), REPLICAS) != 0:
            continue
        declares_replicas = get(wanted, REPLICAS) is not None
        up_resets_replicas = any(field.path == REPLICAS for field in facts.changes.fields(ref))
        if not declares_replicas and not up_resets_replicas:
            yield ref


def check_stopped(facts: Facts) -> Iterator[Finding]:
    """Warn of each Deployment that is scaled to zero. Refuse if it is a webhook, which `up` would wait for."""
    webhooks = {webhook.deployment for webhook in facts.desired.webhooks}
    for ref in stopped_deployments(facts):
        message = (
            f"{ref} is scaled to zero, and neither `up` nor an HPA starts it again.\n"
            f"  To start it: {ref.kubectl('scale', facts.live.context)} --replicas=1"
        )
        yield refuse(message) if ref in webhooks and facts.changes.objects else warn(message)


def check_restarts(facts: Facts) -> Iterator[Finding]:
    """Warn of the Deployments that keep running with outdated settings, and print the commands that restart them."""
    restarting = {ref for ref, change in facts.changes.objects.items() if change.restarts is not None}
    waiting = {ref: keys for ref, keys in facts.outdated.items() if ref not in restarting}
    if waiting:
        is_new = any(facts.changes.fields(setting.config_map) for setting in facts.desired.startup_settings)
        commands = "\n  ".join(_restart_commands(facts, list(waiting)))
        yield warn(
            f"{_names(waiting)} must restart to read these startup settings: {_keys(waiting)}.\n"
            f"  {'After `up`, run' if is_new else 'Run'}:\n  {commands}"
        )


def _names(keys_by_deployment: dict[ObjectRef, list[str]]) -> str:
    return ", ".join(map(str, keys_by_deployment))


def _keys(keys_by_deployment: dict[ObjectRef, list[str]]) -> str:
    return some(dict.fromkeys(key for keys in keys_by_deployment.values() for key in keys))


def _restart_commands(facts: Facts, deployments: list[ObjectRef]) -> Iterator[str]:
    """Yield one `kubectl rollout restart` command for each namespace."""
    for namespace in dict.fromkeys(ref.namespace for ref in deployments):
        names = [f"deployment/{ref.name}" for ref in deployments if ref.namespace == namespace]
        yield shlex.join(["kubectl", "rollout", "restart", *names, "-n", namespace, "--context", facts.live.context])
