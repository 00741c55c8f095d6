"""Inspect a kustomization's inputs without building it.

This finds the inputs that must be refused, and the Secret values to mask in kustomize's error messages.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from knative_stack.config.yamlfile import YamlFile, parse_yaml, read_yaml
from knative_stack.desired.foreign_files import foreign_document
from knative_stack.errors import ConfigError, Key, Problem, found
from knative_stack.files import shown_from
from knative_stack.kube.paths import get
from knative_stack.plain import single_values

KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_MAX_DATA_BYTES = 5_000_000
# The fields that reference files. They are in lower case, because kustomize's field names are case-insensitive.
_OBJECTS = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators")
_OTHER_YAML = ("configurations", "crds", "patches", "patchesstrategicmerge", "path", "paths", "targetfilepath")
# The fields that may contain inline YAML instead of a file name.
_INLINE = ("jsonop", "patch", "patches", "patchesstrategicmerge", "paths", *_PLUGINS)
_DATA = ("env", "envs", "files")
# The fields with user-defined keys, which must not be mistaken for the fields above.
_FREE_FORM = ("annotations", "commonannotations", "commonlabels", "labels", "metadata")
# A URL, or one of git's short forms.
_REMOTE = re.compile(r"(git::)?([a-z]+://|[a-z][-a-z0-9]*@|github\.com[/:])", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/]*@")


def kustomization_in(folder: Path) -> Path | None:
    """Return the folder's kustomization file, if it has one."""
    return next((folder / name for name in KUSTOMIZATION_NAMES if os.path.isfile(folder / name)), None)


@dataclass
class Inputs:
    """What a kustomization reads, through all of its bases and components."""

    # The paths have their symlinks resolved.
    files: set[Path] = field(default_factory=set)
    # The reasons not to build it.
    problems: list[Problem] = field(default_factory=list)
    # Everything that is, or may become, a Secret's value.
    secrets: list[bytes] = field(default_factory=list)


def inputs_of(kustomization: Path, project: Path) -> Inputs:
    """Return the inputs of this kustomization file. Paths in messages are relative to the `project` folder."""
    return _Survey(project.resolve()).of(kustomization)


class _Context(NamedTuple):
    """How kustomize uses a file."""

    # The folder that paths in the file are relative to.
    root: Path
    # Whether the file contains plugin configs rather than a kustomization.
    is_plugin: bool = False
    # For a kustomization whose resources are plugin configs: the folder of the kustomization that runs the plugins.
    plugin_root: Path | None = None


class _Survey:
    def __init__(self, project: Path) -> None:
        self.project = project
        self.inputs = Inputs()
        # The kustomizations and plugin configs that have not been inspected yet.
        self.waiting: list[tuple[Path, _Context]] = []
        self.parsed: dict[Path, YamlFile | None] = {}

    def of(self, kustomization: Path) -> Inputs:
        self.waiting.append((kustomization, _Context(kustomization.parent)))
        followed = set()
        while self.waiting:
            path, context = self.waiting.pop()
            if (path.resolve(), context) not in followed and (file := self._read(path)):
                followed.add((path.resolve(), context))
                self._follow_file(file, context)
        self.inputs.secrets = list(dict.fromkeys(self.inputs.secrets))
        return self.inputs

    def _follow_file(self, file: YamlFile, context: _Context) -> None:
        for number, config in enumerate(file.documents):
            if context.is_plugin and get(config, ("apiVersion",)) not in (None, "builtin"):
                message = "is a plugin's config, and no plugin is run. Commit its output instead."
                self._refuse(file, (number,), message)
            else:
                self._follow_config(file, number, config, context)

    def _follow_config(self, file: YamlFile, number: int, config: Any, context: _Context) -> None:
        for key, text in single_values(config, (number,)):
            fields = [step.lower() for step in key if isinstance(step, str)] or [""]
            if text is None or not set(fields).isdisjoint(_FREE_FORM):
                continue
            role = fields[-1]
            is_secret = fields[0] == "secretgenerator" or get(config, ("kind",)) == "SecretGenerator"
            if fields[0] in ("helmcharts", "helmchartinflationgenerator"):
                self._refuse(
                    file, key[:2], "needs Helm, which is not run. Commit the output of `helm template` instead."
                )
            elif role == "literals" and is_secret:
                self._note_assignment(text.encode())
            elif role in _INLINE and _is_inline(text, context.root):
                self._follow_inline(text, file.where(key), context.root, is_plugin=role in _PLUGINS)
            elif role in (*_OBJECTS, *_PLUGINS, *_OTHER_YAML, *_DATA):
                # A generator's file may be given as KEY=FILE.
                name = text.split("=", 1)[-1] if role == "files" else text
                self._follow_name(file, key, role, name, context, is_secret=is_secret)

    def _follow_inline(self, text: str, place: str, root: Path, *, is_plugin: bool) -> None:
        """Inspect inline YAML like a file, since the same limits apply and it may reference further files."""
        try:
            documents = parse_yaml(text.encode(), _as_text, place, is_json=text.startswith("[")).documents
        except ConfigError as error:
            self.inputs.problems += [Problem((), f"the inline YAML {each.message}", place) for each in error.problems]
            return
        # Messages about inline YAML give the line of the kustomization at which it starts.
        inline = YamlFile(place, documents)
        if is_plugin:
            self._follow_file(inline, _Context(root, is_plugin=True))
        else:
            self._note_secrets(inline)

    def _follow_name(
        self, file: YamlFile, key: Key, role: str, name: str, context: _Context, *, is_secret: bool
    ) -> None:
        path = context.root / name
        plugin_root = context.root if role in _PLUGINS else context.plugin_root if role in _OBJECTS else None
        if _REMOTE.match(name) and not os.path.isfile(path):
            message = f"references {found(_LOGIN.sub('', name))}, but remote resources are not fetched."
            self._refuse(file, key, f"{message} Copy it into the repository, as `kustomize localize` does.")
        elif os.path.isdir(path):
            if inner := kustomization_in(path.resolve()):
                self.waiting.append((inner, _Context(inner.parent, plugin_root=plugin_root)))
        elif not os.path.isfile(path):
            if role in _OBJECTS:
                self._refuse(
                    file, key, f"references {found(name)}, which does not exist. Correct the name, or remove it."
                )
        elif plugin_root:
            self.waiting.append((path, _Context(plugin_root, is_plugin=True)))
        elif role in _DATA:
            self._note_data(file, key, path, role, is_secret=is_secret)
        elif other := self._read(path):
            self._note_secrets(other)
            for number, document in enumerate(other.documents):
                # A patch need not look like an object, so it is checked only if it is encrypted with SOPS.
                is_checked = role in _OBJECTS or get(document, ("sops",))
                if is_checked and (what := foreign_document(document)) and not _is_local_config(document):
                    self._refuse(other, (number,), what)

    def _read(self, path: Path) -> YamlFile | None:
        """Return the parsed file. If it exceeds a limit or is not YAML, record the problem and return None."""
        path = path.resolve()
        if path not in self.parsed:
            self.inputs.files.add(path)
            try:
                self.parsed[path] = read_yaml(path, _as_text, shown_from(self.project, path))
            except ConfigError as error:
                self.parsed[path] = None
                self.inputs.problems += error.problems
        return self.parsed[path]

    def _note_data(self, file: YamlFile, key: Key, path: Path, role: str, *, is_secret: bool) -> None:
        self.inputs.files.add(path.resolve())
        if path.stat().st_size > _MAX_DATA_BYTES:
            message = f"references {path.name}, which is larger than the limit of {_MAX_DATA_BYTES:,} bytes."
            self._refuse(file, key, f"{message} A ConfigMap or a Secret holds 1 MiB, so split the file.")
        elif is_secret and role == "files":
            self.inputs.secrets.append(path.read_bytes())
        elif is_secret:
            for line in path.read_bytes().splitlines():
                self._note_assignment(line)

    def _note_assignment(self, assignment: bytes) -> None:
        """Record the value of `KEY=VALUE` as secret, with and without quotes.

        kustomize strips the quotes from a literal, but keeps those in a file.
        """
        value = assignment.split(b"=", 1)[-1]
        self.inputs.secrets += [value, value.strip(b"\"'")]

    def _note_secrets(self, file: YamlFile) -> None:
        parts = list(_secret_parts(file.documents))
        self.inputs.secrets += [text.encode() for _, text in single_values(parts) if text]

    def _refuse(self, file: YamlFile, key: Key, message: str) -> None:
        self.inputs.problems.append(Problem((), message, file.where(key)))


def _is_inline(text: str, root: Path) -> bool:
    """Return whether the text is inline YAML, rather than the name of a file or a folder, or a URL."""
    return not os.path.exists(root / text) and not _REMOTE.match(text)


def _secret_parts(value: Any) -> Iterator[Any]:
    """Yield whatever could be a Secret's data, including the values that JSON patches write to `data` or `stringData`.

    A patch need not state its kind, so the data of everything but a ConfigMap counts.
    """
    if isinstance(value, list):
        for item in value:
            yield from _secret_parts(item)
    elif isinstance(value, dict) and value.get("kind") != "ConfigMap":
        yield from (value.get("data"), value.get("stringData"))
        yield from _secret_parts(value.get("items"))
        if str(value.get("path")).startswith(("/data", "/stringData")):
            yield value.get("value")


def _as_text(text: str, _key: Key) -> str | None:
    """Return the scalar as a string, or None for null. Interpreting its type is left to kustomize."""
    return None if text in ("", "~", "null") else text


def _is_local_config(document: Any) -> bool:
    """Return whether kustomize only uses the document during the build, and omits it from the output."""
    return get(document, ("metadata", "annotations", "config.kubernetes.io/local-config")) not in (None, "false")
