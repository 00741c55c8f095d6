"""What `up` waits for: rollouts, a webhook that really answers, and Knative's verdict on a Service."""

import time
from collections.abc import Callable, Collection
from http import HTTPStatus

from knative_stack.cluster.client import ApiError, Client
from knative_stack.errors import StackError
from knative_stack.kube.knative import SERVICE_API_VERSION, has_rules
from knative_stack.kube.objects import Obj, ObjectRef, condition
from knative_stack.kube.status import pod_troubles, rollout_problem, service_has_failed, service_problem

PATIENCE = 600
# Knative needs a moment to see a new setting, or a pod that was slow to start. After that, a refusal stands.
GRACE = 10

# What is not ready yet, and whether that looks final.
Obstacle = tuple[str, bool] | None


def rollout_obstacle(client: Client, refs: Collection[ObjectRef]) -> Obstacle:
    for ref in refs:
        if not (deployment := client.get("apps/v1", ref)):
            return f"{ref} is gone.", True
        if problem := rollout_problem(deployment):
            selector = ",".join(f"{k}={v}" for k, v in deployment["spec"]["selector"].get("matchLabels", {}).items())
            causes = {
                cause
                for pod in client.each("v1", "Pod", ref.namespace, labelSelector=selector)
                for cause in pod_troubles(pod)
            }
            final = condition(deployment, "Progressing").get("reason") == "ProgressDeadlineExceeded"
            return " ".join([f"{ref}: {problem}.", *sorted(causes)]), final
    return None


def webhook_obstacle(client: Client, configurations: Collection[Obj], probes: Collection[Obj]) -> Obstacle:
    """The probes are tried as dry runs, which pass through the webhook and store nothing."""
    client.forget_kinds()
    for configuration in configurations:
        live = client.get(configuration["apiVersion"], ref := ObjectRef.of(configuration))
        if not live or not has_rules(live):
            return f"{ref}: Knative's webhook has not registered its rules. Read the webhook's log.", False
    for probe in probes:
        ref = ObjectRef.of(probe)
        if not client.resource(probe["apiVersion"], ref.kind):
            return f"{ref}: its kind is not served yet.", False
        try:
            client.request("POST", client.path(probe["apiVersion"], ref._replace(name="")), probe, dryRun="All")
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                return f"{ref}: {error}", error.status < HTTPStatus.INTERNAL_SERVER_ERROR
    return None


def service_obstacle(client: Client, refs: Collection[ObjectRef], seen: dict[ObjectRef, Obj]) -> Obstacle:
    seen.update((ObjectRef.of(service), service) for service in client.each(SERVICE_API_VERSION, "Service"))
    problems = {ref: problem for ref in refs if (problem := service_problem(seen[ref]) if ref in seen else "missing")}
    failed = [ref for ref in problems if ref in seen and service_has_failed(seen[ref])]
    lines = "\n".join(f"{ref} is not Ready: {problems[ref]}" for ref in failed or problems)
    return (lines, bool(failed)) if problems else None


class Wait:
    """Ask for the `reason` until there is none. The caller does the sleeping, so that it can be cancelled."""

    def __init__(self, obstacle: Callable[[], Obstacle]) -> None:
        self.obstacle = obstacle
        self.began = self.hopeful = time.monotonic()

    def reason(self) -> str | None:
        if not (found := self.obstacle()):
            return None
        (reason, final), now = found, time.monotonic()
        if not final:
            self.hopeful = now
        if now - self.hopeful > GRACE or now - self.began > PATIENCE:
            raise StackError(f"{reason}\n  Mend the cause, then run pulumi up again.")
        return reason
