"""A stack of many apps, each a Knative Service, a ConfigMap and a Secret, in which one image changes."""

import json

from benchmarks.growth import UP, UP_WITHOUT_CHECKPOINTS
from benchmarks.measure import Runs
from harness import story
from harness.project import Project
from knative_stack.kube.objects import Obj

APPS = 300
_SMALL_SIDECAR = {"config-deployment": {"queue-sidecar-cpu-request": "1m"}}
# Under its own names, so that neither side undoes the other's writes.
_PEERS_FILE, _PEERS_NAMESPACE = "peer.yaml", "peer"


def install(project: Project) -> None:
    """Our apps, and as many that kubectl owns."""
    project.configure(story.DECLARED, manifests=["apps.yaml"], configMaps=_SMALL_SIDECAR)
    write(project, 0)
    project.run("sh", "-c", UP_WITHOUT_CHECKPOINTS)
    project.kubectl("create", "namespace", _PEERS_NAMESPACE)
    project.kubectl("apply", "-f", _PEERS_FILE)
    project.kubectl("wait", "--for=condition=Ready", "ksvc", "--all", "-n", _PEERS_NAMESPACE, "--timeout=600s")


def write(project: Project, version: int) -> None:
    for file, namespace in (("apps.yaml", "default"), (_PEERS_FILE, _PEERS_NAMESPACE)):
        objects = [obj for n in range(APPS) for obj in _app(f"app-{n}", namespace, 0 if n else version)]
        (project.folder / file).write_text("\n---\n".join(f"# An app's object\n{json.dumps(obj)}" for obj in objects))


def take_turns(project: Project, rounds: int) -> dict[str, tuple[Runs, Runs]]:
    """Ours and the peer's times, for the look at a new image and for making it."""
    preview, up = (Runs(), Runs()), (Runs(), Runs())
    for version in range(1, rounds + 1):
        write(project, version)
        preview[0].add(project, "pulumi preview")
        preview[1].add(project, f"kubectl diff -f {_PEERS_FILE}", expect=1)
        up[0].add(project, UP)
        up[1].add(project, f"kubectl apply -f {_PEERS_FILE}")
    return {f"`pulumi preview`, {APPS} apps": preview, f"`pulumi up` of one image, {APPS} apps": up}


def _app(name: str, namespace: str, version: int) -> list[Obj]:
    metadata = {"name": name, "namespace": namespace}
    sources = [{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}]
    spec = {"template": {"spec": {"containers": [{"image": f"dev.local/app:{version}", "envFrom": sources}]}}}
    return [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"MODE": "live"}},
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"TOKEN": "bWFkZSB1cA=="}},
        {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": metadata, "spec": spec},
    ]
