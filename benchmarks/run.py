"""Us and the peers in turns, on a cluster that has Knative. It prints the tables of docs/performance.md."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks import apps, peer
from benchmarks.measure import Runs, main, repeated, table
from harness import story
from harness.project import Project, fresh_project
from harness.source import Source

_ROUNDS = 5

_PAIRS = {
    "`render`": ("knative-stack render", peer.KUSTOMIZE),
    "`diff`": ("knative-stack diff", peer.DIFF),
    "`pulumi preview`": ("pulumi preview", peer.DIFF),
}


def measure(scratch: Path, source: Source) -> None:
    with fresh_project(scratch / "apps", source) as project:
        table(("Many apps", "Measured", "Ratio"), *apps.measure(project, _ROUNDS))
    with fresh_project(scratch / "plain", source) as project:
        table(("The plain install", "Ours", "kubectl", "Ratio"), *_plain_install(project))


def _plain_install(project: Project) -> Iterator[tuple[object, ...]]:
    project.configure(story.DECLARED)
    project.up()
    peer.write_overlays(project)
    turns = {name: (Runs(), Runs()) for name in _PAIRS}
    for _ in range(_ROUNDS):
        for name, (ours, theirs) in _PAIRS.items():
            turns[name][0].add(project, ours)
            turns[name][1].add(project, theirs)
    for name, (our_runs, their_runs) in turns.items():
        yield name, our_runs, their_runs, f"{our_runs.median / their_runs.median:.2f}×"
    yield "The preview of an empty Pulumi program", _empty_program(project), "", ""


def _empty_program(project: Project) -> Runs:
    """Return what Pulumi takes without this program, which no tuning of ours can save."""
    (folder := project.folder / "empty").mkdir()
    shutil.copy(project.folder / "Pulumi.yaml", folder)
    (folder / ".venv").symlink_to(project.folder / ".venv")
    (folder / "__main__.py").touch()
    project.pulumi("-C", "empty", "stack", "init", "empty", "--no-select")
    return repeated(project, "pulumi -C empty preview -s empty", _ROUNDS)


if __name__ == "__main__":
    main(measure)
