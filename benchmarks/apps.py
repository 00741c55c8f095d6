"""A stack of many apps, each a Knative Service, a ConfigMap and a Secret, in which one image changes."""

import json
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.measure import UP, Runs, repeated
from harness import story
from harness.project import Project
from knative_stack.kube.objects import Obj

APPS = 300
MORE_APPS = 1000
_SMALL_SIDECAR = {"config-deployment": {"queue-sidecar-cpu-request": "1m"}}
# The peers have as many apps in a namespace of their own, so that neither side undoes the other's writes.
_PEERS_FILE, _PEERS_NAMESPACE = "peer.yaml", "peer"
_KAPP = f"kapp deploy --app peer --namespace {_PEERS_NAMESPACE} --file {_PEERS_FILE}"
_KUBECTL = f"--server-side --force-conflicts -f {_PEERS_FILE}"


def measure(project: Project, rounds: int) -> Iterator[tuple[object, ...]]:
    """Yield the rows of the table: the work, our figures, and their ratios to the peers' in the same run."""
    has_kapp = bool(shutil.which("kapp"))
    _install(project, APPS)
    project.kubectl("create", "namespace", _PEERS_NAMESPACE)
    project.run("sh", "-ec", f"{_KAPP} --yes --wait=false" if has_kapp else f"kubectl apply {_KUBECTL}")
    _wait_for_peers_apps(project)
    runs: dict[str, Runs] = defaultdict(Runs)
    for version in range(1, rounds + 1):
        _write(project, APPS, version)
        runs["preview"].add(project, "pulumi preview")
        runs["diff"].add(project, "knative-stack diff", expect=1)
        runs["kubectl"].add(project, f"kubectl diff --concurrency=16 {_KUBECTL}", expect=1)
        if has_kapp:
            runs["kapp"].add(project, f"{_KAPP} --diff-run")
        runs["up"].add(project, UP)
    peers = [name for name in ("kapp", "kubectl") if name in runs]
    for peer in peers:
        yield f"{peer}, one image among {APPS} apps", runs[peer], ""
    for name, title in (("preview", "`pulumi preview`"), ("diff", "`knative-stack diff`")):
        ratios = "; ".join(f"{runs[name].median / runs[peer].median:.2f}× {peer}" for peer in peers)
        yield f"{title} of the same", runs[name], ratios
    yield "`pulumi up` of that image", runs["up"], f"{runs['up'].median / runs['preview'].median:.2f}× the preview"
    _install(project, MORE_APPS)
    _write(project, MORE_APPS, 1)
    larger = repeated(project, "pulumi preview", rounds)
    yield f"The preview at {MORE_APPS:,} apps", larger, f"{larger.median / runs['preview'].median:.2f}× that at {APPS}"


def _install(project: Project, apps: int) -> None:
    print(f"Installing {apps} apps", file=sys.stderr)
    project.configure(story.DECLARED, manifests=["apps.yaml"], configMaps=_SMALL_SIDECAR)
    _write(project, apps, 0)
    project.up()


def _wait_for_peers_apps(project: Project) -> None:
    states = "-o jsonpath={.items[*].status.conditions[1].status}"
    ready = f"kubectl get ksvc -n {_PEERS_NAMESPACE} {states} | grep -o True | wc -l"
    project.run("sh", "-c", f'for _ in $(seq 200); do [ "$({ready})" = {APPS} ] && exit; sleep 4; done; exit 1')


def _write(project: Project, apps: int, version: int) -> None:
    for file, namespace, number in (("apps.yaml", "default", apps), (_PEERS_FILE, _PEERS_NAMESPACE, APPS)):
        objects = [obj for n in range(number) for obj in _app(f"app-{n}", namespace, 0 if n else version)]
        (project.folder / file).write_text("\n---\n".join(f"# An app's object\n{json.dumps(obj)}" for obj in objects))


def _app(name: str, namespace: str, version: int) -> list[Obj]:
    metadata = {"name": name, "namespace": namespace}
    sources = [{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}]
    spec = {"template": {"spec": {"containers": [{"image": f"dev.local/app:{version}", "envFrom": sources}]}}}
    return [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"MODE": "live"}},
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"TOKEN": "bWFkZSB1cA=="}},
        {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": metadata, "spec": spec},
    ]
