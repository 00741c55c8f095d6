"""One context of the user's kubeconfig files, read and merged by kubectl's rules."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from knative_stack.errors import StackError, choose_from
from knative_stack.kube.objects import Obj

# The settings that are file paths. A relative path is resolved from the folder of its kubeconfig file.
_FILE_SETTINGS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_KINDS = ("cluster", "context", "user")

_IF_RENAMED = "If the context was renamed, set knative-stack:cluster's context to the new name."


@dataclass(frozen=True, repr=False)
class Context:
    """A context's `cluster` and `user` entries, with every file named by its absolute path."""

    cluster: Obj
    user: Obj


def read_context(name: str, kubeconfig: str) -> Context:
    """Return the context from `kubeconfig`, a list of files as in KUBECONFIG. For duplicate names, the first wins."""
    entries: dict[tuple[str, str], Obj] = {}
    for file in filter(None, kubeconfig.split(os.pathsep)):
        entries = _entries(Path(file).expanduser().absolute()) | entries
    names = sorted(entry_name for kind, entry_name in entries if kind == "context")
    if not names:
        raise StackError(
            f'{kubeconfig} is missing or has no contexts, and "{name}" is needed. Set KUBECONFIG, or start the sandbox.'
        )
    if name not in names:
        choices = choose_from(name, names, "Its contexts")
        raise StackError(f'{kubeconfig} has no context "{name}".{choices}\n  {_IF_RENAMED}')
    context = entries["context", name]
    cluster = entries.get(("cluster", str(context.get("cluster"))), {})
    if "server" not in cluster:
        raise StackError(
            f'The context "{name}" references the cluster "{context.get("cluster", "")}", for which {kubeconfig} '
            "has no server. Add it, or get the kubeconfig again."
        )
    return Context(cluster, entries.get(("user", str(context.get("user"))), {}))


def _entries(file: Path) -> dict[tuple[str, str], Obj]:
    """Return one file's entries by kind and name. A missing or empty file has none."""
    # No message quotes the file, which holds credentials.
    try:
        content = yaml.load(file.read_bytes(), yaml.CSafeLoader) or {}
        entries = {}
        for kind in _KINDS:
            for entry in content.get(f"{kind}s") or []:
                entries[kind, str(entry["name"])] = _settings(entry.get(kind) or {}, file.parent)
    except FileNotFoundError:
        return {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise StackError(f"{file}:{line}: is not YAML. Fix it, or take it out of KUBECONFIG.") from None
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError):
        raise StackError(
            f"{file} is not a kubeconfig: expected lists of named clusters, contexts and users. "
            "Fix it, or take it out of KUBECONFIG."
        ) from None
    return entries


def _settings(written: Obj, folder: Path) -> Obj:
    """Return the non-empty settings, with relative file paths resolved from `folder`."""
    settings: dict[str, Any] = {key: value for key, value in written.items() if value not in (None, "")}
    for key in _FILE_SETTINGS:
        if key in settings:
            settings[key] = str(folder / settings[key])
    plugin = settings.get("exec", {})
    # A command with no folder in it is looked up on PATH.
    if os.sep in plugin.get("command", ""):
        settings["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return settings
