"""Why the pods of an object that is not ready do not run, in the words of the scheduler, the kubelet and their logs."""

from collections.abc import Callable
from functools import partial
from http import HTTPStatus

from knative_stack.cluster.client import Client, UnreachableError, json_object
from knative_stack.cluster.secrecy import Censor
from knative_stack.errors import printable
from knative_stack.knative.serving.names import KNATIVE_SERVICE, REVISION_LABEL
from knative_stack.kube.objects import Obj, ObjectRef, condition, labels
from knative_stack.kube.paths import get
from knative_stack.kube.scheduling import selects
from knative_stack.kube.status import WORKLOADS, explain

# Replicas mostly fail alike, and each crash costs a request for its log.
_PODS_EXAMINED = 3
_LOG_LINES = 100
_LOG_SECONDS = 5
_LONGEST_LINE = 400
_LONGEST_READ = 20_000
# What the kubelet says of every container that is on its way.
_STARTING = ("ContainerCreating", "PodInitializing")


def unready_pods(client: Client, obj: Obj) -> list[Obj]:
    """The pods of a workload, or of a Knative Service's newest revision, that should be ready and are not."""
    ref = ObjectRef.of(obj)
    if ref.type in WORKLOADS:
        selector = obj["spec"].get("selector", {})
    elif ref.type == KNATIVE_SERVICE and (revision := newest_revision(obj)):
        selector = {"matchLabels": {REVISION_LABEL: revision.name}}
    else:
        return []
    query = ",".join(f"{key}={value}" for key, value in selector.get("matchLabels", {}).items())
    pods = client.each("v1", "Pod", ref.namespace, labelSelector=query)
    return [pod for pod in pods if selects(selector, labels(pod)) and _should_be_ready_and_is_not(pod)]


def newest_revision(service: Obj) -> ObjectRef | None:
    """The Revision that Knative made last for this Service, if it has made one."""
    name = get(service, ("status", "latestCreatedRevisionName"))
    return ObjectRef.of(service)._replace(kind="Revision", name=name) if name else None


def pod_causes(client: Client, pods: list[Obj], censor: Censor) -> list[str]:
    """A sentence for each different reason why these pods are not scheduled, or their containers do not run."""
    causes = []
    for pod in pods[:_PODS_EXAMINED]:
        scheduled = condition(pod, "PodScheduled")
        if scheduled.get("status") == "False":
            causes.append(censor.status(explain(scheduled), pod))
        status = pod.get("status", {})
        containers = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
        causes += [_container_cause(client, pod, container, censor) for container in containers]
    return [printable(cause) for cause in dict.fromkeys(causes) if cause]


def last_words(log: str, quote: Callable[[str], str]) -> str:
    """The log's last line as `quote` lets it be shown, cut to a readable length. Of a Go panic it is the first."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    panics = [line for line in lines if line.startswith("panic: ")]
    # It is masked before it is cut, since a cut could leave too little of a value to know it by.
    line = quote(_plain((panics or lines or [""])[-1])[:_LONGEST_READ])
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"


def _should_be_ready_and_is_not(pod: Obj) -> bool:
    is_over = "deletionTimestamp" in pod["metadata"] or get(pod, ("status", "phase")) == "Succeeded"
    return not is_over and condition(pod, "Ready").get("status") != "True"


def _container_cause(client: Client, pod: Obj, container: Obj, censor: Censor) -> str:
    """Empty for a container that is ready, is starting for the first time, or has done its work."""
    if container.get("ready"):
        return ""
    name, waiting = container["name"], get(container, ("state", "waiting")) or {}
    ended_now = get(container, ("state", "terminated"))
    if ended_now and ended_now["exitCode"] == 0:
        return ""
    if ended := ended_now or get(container, ("lastState", "terminated")):
        cause = f"The container {name} exited with code {ended['exitCode']} ({ended.get('reason', 'no reason given')})."
        started = ended.get("startedAt") or pod["metadata"].get("creationTimestamp")
        log = _log(client, pod, name, previous=not ended_now) or ended.get("message", "")
        line = last_words(log, partial(censor.quote, source=pod, since=started))
        return f"{cause} Its last log line: {line}" if line else cause
    if waiting and waiting.get("reason") not in _STARTING:
        shown = waiting | {"message": censor.quote(waiting.get("message", ""), pod)}
        return f"The container {name} is waiting: {explain(shown)}"
    return ""


def _log(client: Client, pod: Obj, container: str, *, previous: bool) -> str:
    """The end of the container's log. It is empty if it cannot be read: the failure is worth reporting without it."""
    path = f"{client.path('v1', ObjectRef.of(pod))}/log"
    try:
        response = client.fetch(
            path, timeout=_LOG_SECONDS, container=container, previous=str(previous).lower(), tailLines=_LOG_LINES
        )
    except UnreachableError:
        return ""
    return response.body.decode(errors="replace") if response.status == HTTPStatus.OK else ""


def _plain(line: str) -> str:
    """Knative logs JSON, in which the message and the error come after much else."""
    entry = json_object(line.encode())
    return ": ".join(str(entry[key]) for key in ("message", "msg", "error") if entry.get(key)) or line
