"""What a kustomization reads. Nothing is built here: this finds what kustomize must not be given, or must not quote."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from knative_stack.config.yamlfile import MAX_BYTES, YamlFile, parse_yaml, read_yaml
from knative_stack.desired.foreign_files import foreign_document
from knative_stack.errors import ConfigError, Key, Problem, found
from knative_stack.files import shown_from
from knative_stack.kube.paths import get
from knative_stack.plain import single_values

KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

# The fields that name files, in lower case since kustomize takes them in any.
_OBJECTS = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators")
_OTHER_YAML = ("configurations", "crds", "patchesstrategicmerge", "path", "paths", "targetfilepath")
_DATA = ("env", "envs", "files")
# The fields whose keys are the user's own.
_FREE_FORM = ("annotations", "commonannotations", "commonlabels", "labels", "metadata")
# A URL, or one of git's short forms.
_REMOTE = re.compile(r"(git::)?([a-z]+://|[a-z][-a-z0-9]*@|github\.com[/:])\S*", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/]*@")


def kustomization_in(folder: Path) -> Path | None:
    """Return the folder's kustomization file, if it has one."""
    return next((folder / name for name in KUSTOMIZATION_NAMES if os.path.isfile(folder / name)), None)


@dataclass
class Inputs:
    """What a kustomization reads, through all of its bases and components."""

    # With every link resolved.
    files: set[Path] = field(default_factory=set)
    # The reasons not to build it.
    problems: list[Problem] = field(default_factory=list)
    # Every text that is, or may become, a Secret's value.
    secrets: list[str] = field(default_factory=list)


def inputs_of(kustomization: Path, project: Path) -> Inputs:
    """Return the inputs of this kustomization file. Messages name files from the `project`'s folder."""
    return _Survey(project.resolve()).of(kustomization)


class _Survey:
    def __init__(self, project: Path) -> None:
        self.project = project
        self.inputs = Inputs()
        # Kustomizations and plugins' configs, each with the folder from which its paths start.
        self.waiting: list[tuple[Path, Path]] = []

    def of(self, kustomization: Path) -> Inputs:
        self.waiting.append((kustomization, kustomization.parent))
        while self.waiting:
            path, root = self.waiting.pop()
            if file := self._read_once(path):
                for number, config in enumerate(file.documents):
                    self._follow_config(file, number, config, root, is_plugin=path.name not in KUSTOMIZATION_NAMES)
        return self.inputs

    def _follow_config(self, file: YamlFile, number: int, config: Any, root: Path, *, is_plugin: bool) -> None:
        if is_plugin and get(config, ("apiVersion",)) not in (None, "builtin"):
            self._refuse(file, (number,), "is a plugin's config, and no plugin is run. Commit what it makes instead.")
            return
        for key, text in single_values(config, (number,)):
            fields = [step.lower() for step in key if isinstance(step, str)] or [""]
            if text is None or not set(fields).isdisjoint(_FREE_FORM):
                continue
            is_secret = fields[0] == "secretgenerator" or get(config, ("kind",)) == "SecretGenerator"
            if fields[0] in ("helmcharts", "helmchartinflationgenerator"):
                self._refuse(file, key[:2], "needs Helm, which is not run. Commit what `helm template` prints instead.")
            elif fields[-1] == "literals" and is_secret:
                self.inputs.secrets.append(text.split("=", 1)[-1])
            elif fields[-1] == "patch" or (fields[-1] in ("patchesstrategicmerge", *_PLUGINS) and "\n" in text):
                self._note_secrets_in_text(text)
            elif fields[-1] in (*_OBJECTS, *_PLUGINS, *_OTHER_YAML, *_DATA):
                # A generator's file may be given as KEY=FILE.
                name = text.split("=", 1)[-1] if fields[-1] == "files" else text
                self._follow_name(file, key, fields[-1], name, root, is_secret=is_secret)

    def _follow_name(self, file: YamlFile, key: Key, role: str, name: str, root: Path, *, is_secret: bool) -> None:
        path = root / name
        if _REMOTE.fullmatch(name) and not os.path.isfile(path):
            message = f"names {found(_LOGIN.sub('', name))}, and nothing is built from the network."
            self._refuse(file, key, f"{message} Copy it into the repository, as `kustomize localize` does.")
        elif os.path.isdir(path):
            if inner := kustomization_in(path.resolve()):
                self.waiting.append((inner, inner.parent))
        elif not os.path.isfile(path):
            if role in _OBJECTS:
                self._refuse(file, key, f"names {found(name)}, which does not exist. Mend it, or remove it.")
        elif role in _PLUGINS:
            self.waiting.append((path, root))
        elif role in _DATA:
            self._note_data(file, key, path, has_secret_lines=is_secret and role != "files")
        elif other := self._read_once(path):
            self._note_secrets(other)
            for number, document in enumerate(other.documents):
                # A patch need not look like an object, but it must not be encrypted either.
                is_judged = role in _OBJECTS or get(document, ("sops",))
                if is_judged and (what := foreign_document(document)) and not _is_local_config(document):
                    self._refuse(other, (number,), what)

    def _read_once(self, path: Path) -> YamlFile | None:
        """Return the file unless it was read before, or is past a limit or is no YAML."""
        if path.resolve() in self.inputs.files:
            return None
        self.inputs.files.add(path.resolve())
        try:
            return read_yaml(path, _as_text, shown_from(self.project, path.resolve()))
        except ConfigError as error:
            self.inputs.problems += error.problems
            return None

    def _note_data(self, file: YamlFile, key: Key, path: Path, *, has_secret_lines: bool) -> None:
        self.inputs.files.add(path.resolve())
        if path.stat().st_size > MAX_BYTES:
            self._refuse(file, key, f"names {path.name}, which is larger than the limit of {MAX_BYTES:,} bytes.")
        elif has_secret_lines:
            self.inputs.secrets += [line.split("=", 1)[-1] for line in path.read_text("utf-8", "replace").splitlines()]

    def _note_secrets_in_text(self, text: str) -> None:
        try:
            self._note_secrets(parse_yaml(text.encode(), _as_text, "a patch"))
        except ConfigError:
            self.inputs.secrets.append(text)

    def _note_secrets(self, file: YamlFile) -> None:
        self.inputs.secrets += [text for _, text in single_values(list(_secret_parts(file.documents))) if text]

    def _refuse(self, file: YamlFile, key: Key, message: str) -> None:
        self.inputs.problems.append(Problem((), message, file.where(key)))


def _secret_parts(value: Any) -> Iterator[Any]:
    """Yield the data of all but ConfigMaps, since a patch need not say what it is for, and what JSON patches put in."""
    if isinstance(value, list):
        for item in value:
            yield from _secret_parts(item)
    elif isinstance(value, dict) and value.get("kind") != "ConfigMap":
        yield from (value.get("data"), value.get("stringData"))
        yield from _secret_parts(value.get("items"))
        if str(value.get("path")).startswith(("/data", "/stringData")):
            yield value.get("value")


def _as_text(text: str, _key: Key) -> str | None:
    """What a value means is for kustomize to say."""
    return None if text in ("", "~", "null") else text


def _is_local_config(document: Any) -> bool:
    """Whether kustomize uses the document while it builds, and leaves it out of the result."""
    return get(document, ("metadata", "annotations", "config.kubernetes.io/local-config")) not in (None, "false")
