"""A first install, by us and by kubectl in turns, each on a new sandbox."""

import sys
from pathlib import Path

from benchmarks import peer
from benchmarks.measure import UP, UP_WITHOUT_CHECKPOINTS, Runs, main, table
from harness import story
from harness.project import fresh_project
from harness.source import Source

_ROUNDS = 3
_PEER = "the peer"
_INSTALLS = {_PEER: peer.APPLY, "A first `up`": UP, "The same without checkpoints": UP_WITHOUT_CHECKPOINTS}


def measure(scratch: Path, source: Source) -> None:
    installs = {name: Runs() for name in _INSTALLS}
    order = [*_INSTALLS] * _ROUNDS
    for number, name in enumerate(order, 1):
        print(f"Install {number} of {len(order)}: {name}", file=sys.stderr)
        with fresh_project(scratch / str(number), source) as project:
            project.configure(story.DECLARED)
            project.pulumi("stack", "ls")
            peer.write_overlays(project)
            installs[name].add(project, _INSTALLS[name])
    theirs = installs.pop(_PEER)
    table(
        ("A first install", "Ours", "kubectl", "Ratio"),
        *((name, ours, theirs, f"{ours.median / theirs.median:.2f}×") for name, ours in installs.items()),
    )


if __name__ == "__main__":
    main(measure)
