"""Us and the peer in turns, then growth. It prints the tables of docs/performance.md."""

import compileall
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import growth, peer
from benchmarks.measure import Runs, table
from harness import ROOT, story
from harness.project import fresh_project
from harness.source import Source, find_source

_ROUNDS = 7
_FRESH_ROUNDS = 3

# Ours, the peer's, and the most that the ratio of the two should be.
_PAIRS = {
    "`render`": ("knative-stack render", peer.KUSTOMIZE, 1.0),
    "`check`": ("knative-stack check", peer.KUSTOMIZE, 1.0),
    "`diff`": ("knative-stack diff", peer.DIFF, 0.2),
    "`pulumi preview`": ("pulumi preview", peer.DIFF, 1.25),
}


def measure(scratch: Path, source: Source) -> None:
    fresh, grown = (Runs(), Runs()), list[growth.Row]()
    turns = {name: (Runs(), Runs()) for name in _PAIRS}
    for number in range(_FRESH_ROUNDS):
        for side, script in enumerate(("pulumi up --yes --skip-preview", peer.APPLY)):
            print(f"Fresh install {number + 1} of {_FRESH_ROUNDS}: {script[:30]}", file=sys.stderr)
            with fresh_project(scratch / f"{number}-{side}", source) as project:
                project.configure(story.DECLARED)
                project.pulumi("stack", "ls")
                peer.write_overlays(project)
                fresh[side].add(project, script)
                story.wait_for_webhook(project)
                if (number, side) == (0, 0):
                    for name, (ours, theirs, _) in [*_PAIRS.items()] * _ROUNDS:
                        turns[name][0].add(project, ours)
                        turns[name][1].add(project, theirs)
                elif (number, side) == (1, 0):
                    grown += growth.services(project)
                elif (number, side) == (1, 1):
                    grown += [*growth.stacks(project), *growth.pods(project)]
    rows = [(name, *turns[name], goal) for name, (_, _, goal) in _PAIRS.items()] + [
        ("A fresh `pulumi up`", *fresh, 4.0)
    ]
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
