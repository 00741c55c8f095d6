"""Runs Knative's own webhook and controller while their pods run, and stands in for the parts that cannot run here.

The autoscaler and the activator dial pod addresses, and the ingress's controller configures an Envoy. So their verdicts
are written for them, and no request ever reaches a Service. A cloud's load balancer is stood in for too, also in a
sandbox without Knative's processes.
"""

import contextlib
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from knative_stack.cluster.client import Client
from knative_stack.errors import StackError
from knative_stack.knative.serving.names import SERVING_NAMESPACE
from knative_stack.kube.objects import DEPLOYMENT, Obj, ObjectRef, labels
from knative_stack.kube.paths import get
from knative_stack.sandbox.plane import Sandbox
from knative_stack.sandbox.tunnel import serve_tunnel

# From a range that is reserved for documentation, so that it leads nowhere.
LOAD_BALANCER_ADDRESS = "192.0.2.1"


def assign_addresses(client: Client) -> None:
    """Give each LoadBalancer Service the address that it asks for, or else a made-up one."""
    for service in client.each("v1", "Service", fieldSelector="spec.type=LoadBalancer"):
        address = service["spec"].get("loadBalancerIP") or LOAD_BALANCER_ADDRESS
        assigned = [entry.get("ip") for entry in get(service, ("status", "loadBalancer", "ingress")) or []]
        if assigned != [address]:
            status = {"loadBalancer": {"ingress": [{"ip": address}]}}
            client.request("PATCH", f"{client.path('v1', ObjectRef.of(service))}/status", {"status": status})


def follow_pods(sandbox: Sandbox, client: Client, webhook_port: str) -> None:
    """Start the webhook and the controller when their pods run, and stop them when the pods are gone."""
    pods = client.each("v1", "Pod", SERVING_NAMESPACE, fieldSelector="status.phase=Running")
    running = {labels(pod).get("app") for pod in pods}
    for name in ("webhook", "controller"):
        if name not in running:
            sandbox.processes.stop(name)
        elif not sandbox.processes.find(name):
            # A pod gives up its leases when it ends. A killed process cannot, and its successor would wait a minute.
            for lease in client.each("coordination.k8s.io/v1", "Lease", SERVING_NAMESPACE):
                if lease["metadata"]["name"].startswith(f"{name}."):
                    client.request("DELETE", client.path(lease["apiVersion"], ObjectRef.of(lease)))
            env = {
                "KUBECONFIG": str(sandbox.kubeconfig),
                "KUBE_API_QPS": "500",
                "KUBE_API_BURST": "1000",
                "POD_NAME": name,
                "SYSTEM_NAMESPACE": SERVING_NAMESPACE,
                "WEBHOOK_NAME": "webhook",
                "WEBHOOK_PORT": webhook_port,
            }
            sandbox.processes.start(name, [sandbox.tools.program(name)], env)


def write_verdicts(client: Client) -> None:
    """Mark each revision's autoscaler ready once its pod is available, and each route's Ingress at once."""
    for scaler in filter(_unanswered, client.each("autoscaling.internal.knative.dev/v1alpha1", "PodAutoscaler")):
        ref = ObjectRef.of(scaler)
        deployment = ObjectRef(*DEPLOYMENT, ref.namespace, scaler["spec"]["scaleTargetRef"]["name"])
        if get(client.get("apps/v1", deployment), ("status", "availableReplicas")):
            _answer(client, scaler, ("Ready", "Active", "ScaleTargetInitialized"), serviceName=ref.name)
    for ingress in filter(_unanswered, client.each("networking.internal.knative.dev/v1alpha1", "Ingress")):
        _answer(client, ingress, ("Ready", "LoadBalancerReady", "NetworkConfigured"))


def _unanswered(obj: Obj) -> bool:
    return bool(get(obj, ("status", "observedGeneration")) != obj["metadata"]["generation"])


def _answer(client: Client, obj: Obj, conditions: tuple[str, ...], **status: str) -> None:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    verdict = {
        "observedGeneration": obj["metadata"]["generation"],
        "conditions": [{"type": name, "status": "True", "lastTransitionTime": now} for name in conditions],
    }
    client.request("PATCH", f"{client.path(obj['apiVersion'], ObjectRef.of(obj))}/status", {"status": verdict | status})


def main(folder: str, tunnel_port: str = "", webhook_port: str = "") -> None:
    """Run until the sandbox's API server stops. Without the ports, Knative's processes are not run."""
    sandbox = Sandbox(Path(folder))
    if webhook_port:
        serve_tunnel(int(tunnel_port), int(webhook_port))
    client = sandbox.client()
    while sandbox.processes.find("kube-apiserver"):
        # Objects come and go between two requests; the next round sees what is there then.
        with contextlib.suppress(StackError):
            assign_addresses(client)
            if webhook_port:
                follow_pods(sandbox, client, webhook_port)
            if sandbox.processes.find("controller"):
                write_verdicts(client)
            else:
                client.forget_kinds()
        time.sleep(0.3)


if __name__ == "__main__":
    main(*sys.argv[1:])
