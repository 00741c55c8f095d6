"""Ten times the work should take no more than ten times the time or the memory."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measure import Runs, repeated
from harness import story
from harness.project import Project
from knative_stack.cluster.client import CONNECTIONS

Row = tuple[str, Runs, Runs]

_ROUNDS = 3


def stacks(project: Project) -> Iterator[Row]:
    """On an install that kubectl made, which every stack could adopt. The last stack's cluster is unreachable."""
    dead = {
        "clusters": [{"name": "dead", "cluster": {"server": "https://127.0.0.1:9"}}],
        "contexts": [{"name": "dead", "context": {"cluster": "dead", "user": "sandbox"}}],
    }
    (project.folder / "dead").write_text(json.dumps(dead))
    text, runs = project.stack_file.read_text(), []
    (project.folder / "Pulumi.unreachable.yaml").write_text(text.replace("context: sandbox", "context: dead"))
    for number in (2, 20):
        for index in range(1, number):
            (project.folder / f"Pulumi.copy-{index}.yaml").write_text(text)
        runs.append(repeated(project, "KUBECONFIG=$KUBECONFIG:dead knative-stack diff --all", _ROUNDS, expect=2))
    yield "`diff --all`, 2 and 20 stacks", runs[0], runs[1]


def pods(project: Project) -> Iterator[Row]:
    client, runs = project.sandbox.client(), []
    spec = {
        "nodeName": "node-1",
        "containers": [{"name": "main", "image": "dev.local/main", "resources": {"requests": {"memory": "1Mi"}}}],
    }

    def create(number: int) -> None:
        client.request(
            "POST", "/api/v1/namespaces/default/pods", {"metadata": {"name": f"load-{number}"}, "spec": spec}
        )

    for numbers in (range(500), range(500, 5000)):
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(create, numbers))
        project.run(
            "sh",
            "-c",
            'while [ "$(kubectl get pods --field-selector status.phase=Pending -o name)" ]; do sleep 1; done',
        )
        runs.append(repeated(project, f"knative-stack diff -s {project.stack}", _ROUNDS))
    yield "`diff`, 500 and 5,000 pods", runs[0], runs[1]


def services(project: Project) -> Iterator[Row]:
    """On our own install. `up` adds 20 Services to none, and then 180 more."""
    scripts = {"up": "pulumi up --yes --skip-preview", "preview": "pulumi preview", "diff": "knative-stack diff"}
    runs: dict[str, list[Runs]] = {name: [] for name in scripts}
    for number in (20, 200):
        declared = {
            f"default/app-{n}": {"image": "dev.local/app", "tolerations": "key=a,operator=exists"}
            for n in range(number)
        }
        small = {"config-deployment": {"queue-sidecar-cpu-request": "1m"}}
        project.configure(story.DECLARED, services=declared, configMaps=small)
        for name, script in scripts.items():
            runs[name].append(repeated(project, script, 1 if name == "up" else _ROUNDS))
    yield from ((f"`{name}`, 20 and 200 Services", few, many) for name, (few, many) in runs.items())
