"""The `pulumi` process that runs this program: what it can do, what it was asked for, and what its preview showed."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import psutil
import pulumi
import yaml
from pulumi.runtime.proto.resource_pb2 import SupportsFeatureRequest
from pulumi.runtime.settings import get_monitor

from knative_stack.errors import StackError
from knative_stack.kube.objects import digest
from knative_stack.kube.paths import get

_NOTE_PREFIX = "knative-stack-preview-"
# The short options of `up` and `preview` that this module asks about, or whose value may look like an option.
_SHORT_SWITCHES = {"f": "skip-preview", "r": "refresh", "y": "yes", "j": "json", "d": "debug", "e": "emoji"}
_SHORT_WITH_VALUE = {"t": "target", "m": "message", "c": "config", "s": "stack", "C": "cwd"}
_PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml")
_TARGETING = ("target", "target-replace", "exclude")


def require_hooks() -> None:
    """Raise unless the engine has resource hooks. Without them, the provider's writes could not be checked."""
    monitor = get_monitor()
    if not (monitor and monitor.SupportsFeature(SupportsFeatureRequest(id="resourceHooks")).hasSupport):
        raise StackError(
            "This version of Pulumi has no resource hooks, so its writes cannot be checked against the report. "
            "Nothing was written.\n  Install Pulumi 3.182 or later."
        )


def is_targeted() -> bool:
    """Whether the command names the resources to work on, and so may leave a part of the change undone."""
    return any(_option(name) for name in _TARGETING)


def is_refreshing() -> bool:
    """Whether the engine has refreshed its state, and so has forgotten the objects that no longer exist."""
    if (given := _option("refresh")) is not None:
        return given != "false"
    # With `main`, the program runs in a folder below its project's.
    candidates = (folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in _PROJECT_FILES)
    project = next((yaml.safe_load(path.read_bytes()) for path in candidates if path.exists()), None)
    return bool(get(project, ("options", "refresh")) == "always")


def check_same_as_preview(context: str, shown: str) -> None:
    """In a preview, note what is `shown`. In the `up` that follows it, raise unless the same is shown again.

    `pulumi up` runs the program twice, and tells the second run nothing of the first. They share only their engine.
    """
    if not (engine := _engine()):
        return
    note = Path(
        tempfile.gettempdir(), f"{_NOTE_PREFIX}{engine.pid}-{digest([os.getcwd(), pulumi.get_stack(), context])[:16]}"
    )
    if pulumi.runtime.is_dry_run():
        _remove_old_notes(note.parent)
        note.write_text(shown)
    elif _has_previewed() and (not note.exists() or note.read_text() != shown):
        raise StackError(
            "This is not the change that the preview showed: the files or the cluster have changed since. "
            "Nothing was written.\n  The report above is the new one. To make that change, run `pulumi up` again."
        )


def parse_options(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each option of a command line by its long name, with its value. A plain word has the name ""."""
    rest = iter(words)
    for word in rest:
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            takes_next = not has_value and name in (*_SHORT_WITH_VALUE.values(), *_TARGETING)
            yield name, next(rest, "") if takes_next else value or "true"
        elif short := re.fullmatch(rf"-([{''.join(_SHORT_SWITCHES)}]*)([^=]?)=?(.*)", word, re.DOTALL):
            switches, letter, value = short.groups()
            yield from ((_SHORT_SWITCHES[each], "true" if letter else value or "true") for each in switches)
            if letter in _SHORT_WITH_VALUE:
                yield _SHORT_WITH_VALUE[letter], value or next(rest, "")
        else:
            yield "", word


def _has_previewed() -> bool:
    is_up = any(not name and word in ("up", "update") for name, word in _command_line())
    return is_up and _option("skip-preview") in (None, "false")


def _option(name: str) -> str | None:
    """Return the option's value from the command line or else from the environment, or None if it is not given."""
    from_environment = os.environ.get(f"PULUMI_OPTION_{name.upper().replace('-', '_')}") or None
    return dict(_command_line()).get(name, from_environment)


@cache
def _command_line() -> list[tuple[str, str]]:
    engine = _engine()
    return list(parse_options(engine.cmdline()[1:])) if engine else []


def _engine() -> psutil.Process | None:
    """Return None for a program that Pulumi did not start, such as an inline program of the Automation API."""
    return next((parent for parent in psutil.Process().parents() if Path(parent.name()).stem == "pulumi"), None)


def _remove_old_notes(folder: Path) -> None:
    for note in folder.glob(f"{_NOTE_PREFIX}[0-9]*-*"):
        pid = note.name.removeprefix(_NOTE_PREFIX).partition("-")[0]
        if pid.isdecimal() and not psutil.pid_exists(int(pid)) and os.access(note, os.W_OK):
            note.unlink(missing_ok=True)
