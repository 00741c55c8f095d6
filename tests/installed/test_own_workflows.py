"""The project's own workflows for GitHub. Nothing here can run them."""

import re
import subprocess

import yaml

from harness import ROOT
from knative_stack.sandbox.tools import Tools

WORKFLOWS = sorted((ROOT / ".github" / "workflows").iterdir())


def test_actionlint_passes_them():
    tools = Tools().conda(("actionlint", "shellcheck"))
    command = [tools / "actionlint", "-shellcheck", tools / "shellcheck", *WORKFLOWS]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_they_run_targets_that_the_makefile_has():
    run = set()
    for file in WORKFLOWS:
        run |= set(re.findall(r"run: make (\w+)", file.read_text()))
        for job in yaml.safe_load(file.read_text())["jobs"].values():
            run |= set(job.get("strategy", {}).get("matrix", {}).get("target", []))
    targets = set(re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    assert {"lint", "test", "e2e", "live"} <= run <= targets
