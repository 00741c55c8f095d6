"""The `pulumi` process that runs this program: what it can do, what it was asked for, and what its preview showed."""

import os
import tempfile
from pathlib import Path

import psutil
import pulumi
from pulumi.runtime.proto.resource_pb2 import SupportsFeatureRequest
from pulumi.runtime.settings import get_monitor

from knative_stack.errors import StackError
from knative_stack.kube.objects import digest

_NOTE_PREFIX = "knative-stack-preview-"
_TARGETING = ("--target", "--exclude", "-t")


def require_hooks() -> None:
    """Raise unless the engine has resource hooks. Without them, nothing would hold it to the report."""
    monitor = get_monitor()
    if not (monitor and monitor.SupportsFeature(SupportsFeatureRequest(id="resourceHooks")).hasSupport):
        raise StackError(
            "This Pulumi has no resource hooks, so it cannot be held to the report. Nothing was written.\n"
            "  Install Pulumi 3.182 or later."
        )


def is_targeted() -> bool:
    """Whether the command names the resources to work on, and so may leave a part of the change undone."""
    engine = _engine()
    in_environment = any(name.startswith(("PULUMI_OPTION_TARGET", "PULUMI_OPTION_EXCLUDE")) for name in os.environ)
    return in_environment or any(word.startswith(_TARGETING) for word in (engine.cmdline() if engine else ()))


def hold_to_preview(context: str, shown: str) -> None:
    """In a preview, note what is `shown`. In the `up` that follows it, raise unless that is shown again.

    `pulumi up` runs the program twice, and tells the second run nothing of the first. They share only their engine.
    """
    if not (engine := _engine()):
        return
    run = digest([engine.create_time(), pulumi.get_stack(), context])[:16]
    note = Path(tempfile.gettempdir(), f"{_NOTE_PREFIX}{engine.pid}-{run}")
    if pulumi.runtime.is_dry_run():
        _remove_old_notes(note.parent)
        note.write_text(shown)
    elif note.exists() and note.read_text() != shown:
        raise StackError(
            "This is not the change that the preview showed: the files or the cluster have changed since. "
            "Nothing was written.\n  The report above is the new one. To make that change, run `pulumi up` again."
        )


def _engine() -> psutil.Process | None:
    """None for a program that Pulumi did not start, as with the Automation API, which makes no preview before `up`."""
    return next((parent for parent in psutil.Process().parents() if Path(parent.name()).stem == "pulumi"), None)


def _remove_old_notes(folder: Path) -> None:
    for note in folder.glob(f"{_NOTE_PREFIX}[0-9]*-*"):
        pid = note.name.removeprefix(_NOTE_PREFIX).partition("-")[0]
        if pid.isdecimal() and not psutil.pid_exists(int(pid)) and os.access(note, os.W_OK):
            note.unlink(missing_ok=True)
