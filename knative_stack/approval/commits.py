"""Which git commit brought each record."""

import subprocess
from pathlib import Path


def commits_of(folder: Path) -> dict[str, str]:
    """Return the newest commit that added each record of the folder, by the change's id. Without git there are none."""
    options = ["--diff-filter=A", "--no-renames", "--no-show-signature", "--name-only", "--format=%x00%h %D"]
    try:
        done = subprocess.run(["git", "log", *options, "--", "."], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError:
        return {}
    commits: dict[str, str] = {}
    for block in done.stdout.decode(errors="replace").split("\0")[1:]:
        heading, *files = block.splitlines()
        commit, _, names = heading.partition(" ")
        # The oldest commit of a shallow clone seems to add every file.
        if "grafted" not in names.split(", "):
            commits = {Path(file.strip('"')).stem: commit for file in files if file} | commits
    return commits
