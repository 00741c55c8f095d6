"""Restart a revision's pods in place. Knative copies a revision's annotations to them, and rolls them for a new one."""

from collections.abc import Mapping

from knative_stack.cluster.client import Client
from knative_stack.cluster.diagnosis import pod_causes, unready_pods
from knative_stack.cluster.secrecy import Censor
from knative_stack.knative.serving.names import REVISION_LABEL
from knative_stack.kube.bookkeeping import FIELD_MANAGER, TAKEN_UP
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import POD_METADATA, get
from knative_stack.kube.status import NotReady, deployment_readiness


def restart(client: Client, revision: Obj, mark: str) -> None:
    """Give this very revision the mark, and change nothing else."""
    patch = {"metadata": {"uid": revision["metadata"]["uid"], "annotations": {TAKEN_UP: mark}}}
    path = client.path(revision["apiVersion"], ObjectRef.of(revision))
    client.request("PATCH", path, patch, fieldManager=f"{FIELD_MANAGER}-restart")


def restart_obstacle(client: Client, marks: Mapping[ObjectRef, str]) -> NotReady | None:
    """One of the revisions whose pods do not all have its mark yet."""
    for ref, mark in marks.items():
        selector = f"{REVISION_LABEL}={ref.name}"
        for deployment in client.each("apps/v1", "Deployment", ref.namespace, labelSelector=selector):
            if get(deployment, (*POD_METADATA, "annotations", TAKEN_UP)) != mark:
                return NotReady(f"{ref}: Knative has not begun to restart it yet.")
            if problem := deployment_readiness(deployment):
                censor = Censor(client)
                reason = f"{ref} is restarting: {censor.status(problem.reason, deployment)}"
                causes = pod_causes(client, unready_pods(client, deployment), censor)
                return NotReady("\n  ".join([reason, *causes]), problem.final)
    return None
