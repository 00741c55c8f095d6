"""Time and memory of whole commands."""

import statistics
import sys
from dataclasses import dataclass, field

from harness.project import CommandError, Project

# A child starts with its parent's peak memory, so the parent is this small process and not the benchmark.
_LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp("sh", ["sh", "-ec", "exec >&2; " + sys.argv[1]], os.environ), 0)
print(time.perf_counter() - began, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status))
"""


@dataclass
class Runs:
    seconds: list[float] = field(default_factory=list)
    megabytes: float = 0

    def add(self, project: Project, script: str, expect: int = 0) -> None:
        done = project.run(sys.executable, "-S", "-c", _LAUNCHER, script)
        seconds, megabytes, code = map(float, done.stdout.split())
        if code != expect:
            raise CommandError(f"{script} exited with {code:.0f}:\n{done.stderr[-4000:]}")
        self.seconds.append(seconds)
        self.megabytes = max(self.megabytes, megabytes)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        spread = f" ({min(self.seconds):.2f}–{max(self.seconds):.2f})" if len(self.seconds) > 1 else ""
        return f"{self.median:.2f} s{spread}, {self.megabytes:.0f} MB"


def repeated(project: Project, script: str, rounds: int, expect: int = 0) -> Runs:
    runs = Runs()
    for _ in range(rounds):
        runs.add(project, script, expect)
    return runs


def table(*rows: tuple[object, ...]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    print("\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:], ""]), flush=True)
