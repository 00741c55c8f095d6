"""Time and memory of whole commands."""

import contextlib
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import psutil

from harness.project import CommandError, Project

_SAMPLE_SECONDS = 0.1


@dataclass
class Runs:
    seconds: list[float] = field(default_factory=list)
    megabytes: float = 0

    def add(self, project: Project, script: str, expect: int = 0) -> None:
        with tempfile.TemporaryFile() as output, ThreadPoolExecutor(1) as background:
            began = time.perf_counter()
            shell = psutil.Popen(
                ["sh", "-ec", script], cwd=project.folder, env=project.env, stdout=output, stderr=output
            )
            peak = background.submit(_peak_megabytes, shell)
            # psutil's own wait polls, which would add to the time.
            code = os.waitstatus_to_exitcode(os.waitpid(shell.pid, 0)[1])
            seconds, megabytes = time.perf_counter() - began, peak.result()
            if code != expect:
                output.seek(0)
                raise CommandError(f"{script} exited with {code}:\n{output.read().decode()[-4000:]}")
        self.seconds.append(seconds)
        self.megabytes = max(self.megabytes, megabytes)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        spread = f" ({min(self.seconds):.2f}–{max(self.seconds):.2f})" if len(self.seconds) > 1 else ""
        return f"{self.median:.2f} s{spread}, {self.megabytes:.0f} MB"


def _peak_megabytes(shell: psutil.Process) -> float:
    """The most that the command's processes have in memory together, for as long as it runs."""
    peak = 0
    while shell.is_running():
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [shell, *shell.children(recursive=True)]))
        time.sleep(_SAMPLE_SECONDS)
    return peak / 2**20


def repeated(project: Project, script: str, rounds: int, expect: int = 0) -> Runs:
    runs = Runs()
    for _ in range(rounds):
        runs.add(project, script, expect)
    return runs


def table(*rows: tuple[object, ...]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    print("\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:], ""]), flush=True)
