"""Us and the peer in turns, then growth. It prints the tables of docs/performance.md."""

import compileall
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import growth, peer
from benchmarks.measure import Runs, table
from harness import ROOT, story
from harness.project import Project, fresh_project
from harness.source import Source, find_source

_ROUNDS = 7
_FRESH_ROUNDS = 3

# Ours, the peer's, and the most that the ratio of the two should be.
_PAIRS = {
    "`render`": ("knative-stack render", peer.KUSTOMIZE, 0.75),
    "`check`": ("knative-stack check", peer.KUSTOMIZE, 0.75),
    "`diff`": ("knative-stack diff", peer.DIFF, 0.15),
    "`pulumi preview`": ("pulumi preview", peer.DIFF, 1.25),
}
_PEER = "the peer"
_INSTALLS = {
    "A fresh `pulumi up`": (growth.UP, 2.5),
    "The same with `PULUMI_SKIP_CHECKPOINTS`": (growth.UP_WITHOUT_CHECKPOINTS, 1.5),
    _PEER: (peer.APPLY, 1.0),
}


def measure(scratch: Path, source: Source) -> None:
    """Each install has a new sandbox. The other measurements use one of those, once its install is done."""
    installs = {name: Runs() for name in _INSTALLS}
    turns = {name: (Runs(), Runs()) for name in _PAIRS}
    grown: list[growth.Row] = []

    def take_turns(project: Project) -> None:
        for _ in range(_ROUNDS):
            for name, (ours, theirs, _goal) in _PAIRS.items():
                turns[name][0].add(project, ours)
                turns[name][1].add(project, theirs)

    def grow_services(project: Project) -> None:
        grown.extend(growth.services(project))

    def grow_manifests(project: Project) -> None:
        grown.extend([*growth.config_maps(project), *growth.text(project)])

    def grow_cluster(project: Project) -> None:
        grown.extend([*growth.stacks(project), *growth.pods(project)])

    # In the order of the installs. The last needs one that kubectl made.
    afterwards = [take_turns, grow_services, None, grow_manifests, None, grow_cluster]
    for number, name in enumerate([*_INSTALLS] * _FRESH_ROUNDS):
        print(f"Install {number + 1} of {len(_INSTALLS) * _FRESH_ROUNDS}: {name}", file=sys.stderr)
        with fresh_project(scratch / str(number), source) as project:
            project.configure(story.DECLARED)
            project.pulumi("stack", "ls")
            peer.write_overlays(project)
            installs[name].add(project, _INSTALLS[name][0])
            story.wait_for_webhook(project)
            if number < len(afterwards) and (more := afterwards[number]):
                more(project)
    rows = [(name, *turns[name], goal) for name, (_, _, goal) in _PAIRS.items()]
    rows += [(name, installs[name], installs[_PEER], goal) for name, (_, goal) in _INSTALLS.items() if name != _PEER]
    _print_tables(rows, grown)


def _print_tables(rows: list[tuple[str, Runs, Runs, float]], grown: list[growth.Row]) -> None:
    table(
        ("", "Ours", "Peer", "Ratio", "Goal"),
        *((name, ours, theirs, f"{ours.median / theirs.median:.2f}×", f"{goal}×") for name, ours, theirs, goal in rows),
    )
    table(
        ("", "Small", "Ten times the work", "Time", "Memory"),
        *(
            (name, few, many, f"{many.median / few.median:.1f}×", f"{many.megabytes / few.megabytes:.1f}×")
            for name, few, many in grown
        ),
    )


def main() -> None:
    # As pip does when it installs the package.
    for folder in ("knative_stack", "components", "transforms"):
        compileall.compile_dir(ROOT / folder, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        source = find_source(Path(scratch))
        if not source.is_real:
            sys.exit("The benchmark needs the real release. Set KNATIVE_STACK_MIRROR.")
        print(f"Knative {source.version}, {os.cpu_count()} cores\n")
        measure(Path(scratch), source)


if __name__ == "__main__":
    main()
