"""Run Knative's webhooks and controllers while their pods are Running, and simulate the components that cannot run.

The autoscaler, the activator and the in-memory channel's dispatcher connect to pod addresses, and the ingress's
controller configures an Envoy. This module writes the status that they would write, and no request or event ever
reaches a Service. It also simulates a cloud load balancer, even in a sandbox without Knative's processes.
"""

import base64
import contextlib
import itertools
import json
import sys
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from knative_stack.cluster.client import Client
from knative_stack.cluster.connection import connect
from knative_stack.errors import StackError
from knative_stack.knative.eventing.names import EVENTING_NAMESPACE
from knative_stack.knative.ingress import INGRESSES
from knative_stack.knative.model import has_rules
from knative_stack.knative.serving.names import SERVING_NAMESPACE
from knative_stack.kube.objects import DEPLOYMENT, Obj, ObjectRef
from knative_stack.kube.paths import get, put
from knative_stack.sandbox.plane import CONTEXT, Sandbox, free_ports
from knative_stack.sandbox.tools import EVENTING_PROGRAMS
from knative_stack.sandbox.tunnel import serve_tunnel
from knative_stack.sandbox.watch import Watch

# This address is reserved for documentation, so nothing answers on it.
LOAD_BALANCER_ADDRESS = "192.0.2.1"
# The Service of each program's webhook, where its name differs from the Deployment's.
_WEBHOOK_SERVICES = {"imc-controller": "inmemorychannel-webhook"}
# The ingresses' webhooks are checked only once in this many iterations, because few sandboxes have one.
_RARELY = 10


def assign_addresses(client: Client, services: list[Obj]) -> None:
    """Give each of these LoadBalancer Services its address."""
    for service in services:
        status = {"loadBalancer": {"ingress": [{"ip": _address_for(service)}]}}
        client.request("PATCH", f"{client.path('v1', ObjectRef.of(service))}/status", {"status": status})


def _address_for(service: Obj) -> str:
    return service["spec"].get("loadBalancerIP") or LOAD_BALANCER_ADDRESS


def _lacks_its_address(service: Obj) -> bool:
    assigned = [entry.get("ip") for entry in get(service, ("status", "loadBalancer", "ingress")) or []]
    return service["spec"].get("type") == "LoadBalancer" and assigned != [_address_for(service)]


def follow_pods(sandbox: Sandbox, client: Client, programs: Sequence[str], ports: dict[str, int]) -> None:
    """Start each program when a pod of its Deployment is Running, and stop it when there is none.

    Each start picks a free port, and stores it in `ports` under SERVICE.NAMESPACE for the tunnel.
    """
    for namespace in {_namespace_of(name) for name in programs}:
        pods = client.each("v1", "Pod", namespace, fieldSelector="status.phase=Running")
        running = {pod["metadata"]["name"].rsplit("-", 2)[0]: pod for pod in pods}
        for name in (name for name in programs if _namespace_of(name) == namespace):
            if name not in running:
                sandbox.processes.stop(name)
            elif not sandbox.processes.find(name):
                (port,) = free_ports(1)
                ports[f"{_WEBHOOK_SERVICES.get(name, name)}.{namespace}"] = port
                _start(sandbox, client, name, running[name], port)


def _namespace_of(program: str) -> str:
    return EVENTING_NAMESPACE if program in EVENTING_PROGRAMS else SERVING_NAMESPACE


def _start(sandbox: Sandbox, client: Client, name: str, pod: Obj, webhook_port: int) -> None:
    namespace = _namespace_of(name)
    # A real pod releases its Leases when it stops. A killed process does not, so its successor would wait a minute.
    for lease in client.each("coordination.k8s.io/v1", "Lease", namespace):
        if str(get(lease, ("spec", "holderIdentity"))).startswith(f"{name}_"):
            client.request("DELETE", client.path(lease["apiVersion"], ObjectRef.of(lease)))
    images = {
        each["name"]: each.get("value", "")
        for each in pod["spec"]["containers"][0]["env"]
        if each["name"].endswith("_IMAGE")
    }
    env = {
        "KUBECONFIG": str(_kubeconfig_of(sandbox, pod) if name in EVENTING_PROGRAMS else sandbox.kubeconfig),
        "KUBE_API_QPS": "500",
        "KUBE_API_BURST": "1000",
        "POD_NAME": name,
        "SYSTEM_NAMESPACE": namespace,
        "WEBHOOK_NAME": _WEBHOOK_SERVICES.get(name, name),
        "WEBHOOK_PORT": str(webhook_port),
    }
    sandbox.processes.start(name, [sandbox.tools.program(name)], images | env)


def _kubeconfig_of(sandbox: Sandbox, pod: Obj) -> Path:
    """Return a kubeconfig that impersonates the pod's ServiceAccount.

    A channel accepts changes to its subscribers only from Eventing's own ServiceAccount.
    """
    account, kubeconfig = pod["spec"]["serviceAccountName"], json.loads(sandbox.kubeconfig.read_text())
    kubeconfig["users"][0]["user"]["as"] = f"system:serviceaccount:{pod['metadata']['namespace']}:{account}"
    path = sandbox.folder / f"{account}.kubeconfig"
    path.write_text(json.dumps(kubeconfig))
    return path


def accept_subscribers(client: Client) -> None:
    """Set the subscribers of each in-memory channel to ready, as its dispatcher would."""
    for channel in client.each("messaging.knative.dev/v1", "InMemoryChannel"):
        asked = get(channel, ("spec", "subscribers")) or []
        served = [{"uid": each["uid"], "observedGeneration": each["generation"], "ready": "True"} for each in asked]
        if served != (get(channel, ("status", "subscribers")) or []):
            path = client.path(channel["apiVersion"], ObjectRef.of(channel))
            client.request("PATCH", f"{path}/status", {"status": {"subscribers": served}})


def write_verdicts(client: Client, scalers: list[Obj], ingresses: list[Obj]) -> None:
    """Set each PodAutoscaler to Ready once its Deployment has an available pod, and each Knative Ingress at once."""
    for scaler in scalers:
        ref = ObjectRef.of(scaler)
        deployment = ObjectRef(*DEPLOYMENT, ref.namespace, scaler["spec"]["scaleTargetRef"]["name"])
        if get(client.get("apps/v1", deployment), ("status", "availableReplicas")):
            _answer(client, scaler, ("Ready", "Active", "ScaleTargetInitialized"), serviceName=ref.name)
    for ingress in ingresses:
        _answer(client, ingress, ("Ready", "LoadBalancerReady", "NetworkConfigured"))


def register_webhooks(client: Client) -> None:
    """Register each ingress's webhook as its pod would. The rules match no real kind, so it is never called."""
    rules = [{"apiGroups": ["stand-in.invalid"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]}]
    for webhook in (webhook for ingress in INGRESSES if ingress.part for webhook in ingress.part.webhooks):
        live = client.get("admissionregistration.k8s.io/v1", webhook.configuration)
        if live and not has_rules(live):
            (hook,) = live["webhooks"]
            written = put(hook, ("clientConfig", "caBundle"), base64.b64encode(b"stand-in").decode()) | {"rules": rules}
            path = client.path(live["apiVersion"], webhook.configuration)
            client.request("PATCH", path, {"webhooks": [written]}, fieldManager="webhook")


def _unanswered(obj: Obj) -> bool:
    return bool(get(obj, ("status", "observedGeneration")) != obj["metadata"]["generation"])


def _answer(client: Client, obj: Obj, conditions: tuple[str, ...], **status: str) -> None:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    verdict = {
        "observedGeneration": obj["metadata"]["generation"],
        "conditions": [{"type": name, "status": "True", "lastTransitionTime": now} for name in conditions],
    }
    client.forget_kinds_lacking(obj["apiVersion"], obj["kind"])
    if client.resource(obj["apiVersion"], obj["kind"]):
        path = client.path(obj["apiVersion"], ObjectRef.of(obj))
        client.request("PATCH", f"{path}/status", {"status": verdict | status})


def main(folder: str, tunnel_port: str, *programs: str) -> None:
    """Run until the sandbox's API server stops. `programs` are the Knative programs to run."""
    sandbox = Sandbox(Path(folder))
    ports: dict[str, int] = {}
    if programs:
        serve_tunnel(int(tunnel_port), ports)
    client, connection = sandbox.client(), connect(CONTEXT, str(sandbox.kubeconfig))
    services = Watch(connection, "/api/v1/services", _lacks_its_address)
    scalers = Watch(connection, "/apis/autoscaling.internal.knative.dev/v1alpha1/podautoscalers", _unanswered)
    ingresses = Watch(connection, "/apis/networking.internal.knative.dev/v1alpha1/ingresses", _unanswered)
    for turn in itertools.takewhile(lambda _: sandbox.processes.find("kube-apiserver"), itertools.count()):
        # An object can disappear between two requests. Ignore the error, since the next iteration reads it all again.
        with contextlib.suppress(StackError):
            assign_addresses(client, services.objects())
            follow_pods(sandbox, client, programs, ports)
            if turn % _RARELY == 0:
                register_webhooks(client)
            if sandbox.processes.find("imc-controller"):
                client.forget_kinds_lacking("messaging.knative.dev/v1", "InMemoryChannel")
                accept_subscribers(client)
            if sandbox.processes.find("controller"):
                write_verdicts(client, scalers.objects(), ingresses.objects())
            else:
                client.forget_kinds()
        time.sleep(0.3)


if __name__ == "__main__":
    main(*sys.argv[1:])
