"""Ten times the work should take no more than ten times the time or the memory."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import peer
from benchmarks.measure import UP_WITHOUT_CHECKPOINTS, Runs, main, repeated, table
from harness import story
from harness.project import Project, fresh_project
from harness.source import Source
from knative_stack.cluster.connection import CONNECTIONS
from knative_stack.kube.objects import Obj

Row = tuple[str, Runs, Runs]

_ROUNDS = 3


def measure(scratch: Path, source: Source) -> None:
    with fresh_project(scratch / "project", source) as project:
        project.configure(story.DECLARED)
        project.pulumi("stack", "ls")
        peer.write_overlays(project)
        project.run("sh", "-ec", peer.APPLY)
        story.wait_for_webhook(project)
        rows = [*stacks(project), *text(project), *pods(project)]
    table(
        ("", "Time", "Memory"),
        *(
            (name, f"{many.median / few.median:.1f}×", f"{many.megabytes / few.megabytes:.1f}×")
            for name, few, many in rows
        ),
    )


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


def text(project: Project) -> Iterator[Row]:
    """A ConfigMap whose lines repeat, with every tenth line changed."""
    runs = []
    for number in (2_000, 20_000):
        old = [f"line {n % 7}" for n in range(number)]
        new = ["changed" if n % 10 == 0 else line for n, line in enumerate(old)]
        _declare(project, [_config_map("text", "\n".join(old))])
        project.run("sh", "-c", UP_WITHOUT_CHECKPOINTS)
        _declare(project, [_config_map("text", "\n".join(new))])
        runs.append(repeated(project, f"knative-stack diff -s {project.stack}", _ROUNDS, expect=1))
    _declare(project, [_config_map("text", "\n".join(old))])
    yield "`diff` of a repetitive text, 2,000 and 20,000 lines", runs[0], runs[1]


def _config_map(name: str, value: str) -> Obj:
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"key": value}}


def _declare(project: Project, objects: list[Obj]) -> None:
    (project.folder / "more.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
    project.configure(story.DECLARED, manifests=["more.yaml"])


if __name__ == "__main__":
    main(measure)
