"""From a stack file, or from what Pulumi read in it, to a validated config."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from knative_stack.config.stack import StackConfig
from knative_stack.config.values import LABEL_VALUE, explain
from knative_stack.config.yamlfile import YamlFile, read_yaml
from knative_stack.errors import ConfigError, Key, Problem, StackError, choose_from, found, nearest, printable
from knative_stack.kube.objects import to_yaml

NAMESPACE = "knative-stack"

_SECRET = "is a secret, and reports and change records get committed. Keep it in a Secret, and use secretKeyRef."


@dataclass(frozen=True)
class Stack:
    """A config, and where it lives. With `problems`, `config` is the part that is valid, so that checking can go on."""

    name: str
    config: StackConfig
    folder: Path
    project: str = NAMESPACE
    file: YamlFile | None = None
    problems: tuple[Problem, ...] = ()

    @property
    def label(self) -> str:
        """What marks this stack's objects on the cluster."""
        label = self.name if self.project == NAMESPACE else f"{self.project}.{self.name}"
        if not re.fullmatch(LABEL_VALUE, label, re.ASCII):
            raise StackError(
                f"The stack's name becomes the label value {found(label)}, which may have at most 63 characters and "
                "must start and end with a letter or digit. Rename the stack."
            )
        return label

    def locate(self, problems: Iterable[Problem]) -> list[Problem]:
        return _locate(problems, self.file)


def find_stacks(folder: Path) -> dict[str, Path]:
    paths = sorted([*folder.glob("Pulumi.*.yml"), *folder.glob("Pulumi.*.yaml")])
    return {path.stem.removeprefix("Pulumi."): path for path in paths}


def validate(values: Mapping[str, Any]) -> StackConfig:
    """A config from plain data, keyed as in a stack file but without the `knative-stack:` prefix."""
    try:
        return StackConfig.model_validate(dict(values))
    except ValidationError as error:
        raise ConfigError(
            Problem(tuple(step for step in e["loc"] if step != "[key]"), explain(e)) for e in error.errors()
        ) from None


def read_stack(folder: Path, name: str, from_pulumi: Mapping[str, Any] | None = None) -> Stack:
    """Read `Pulumi.NAME.yaml`. Values `from_pulumi` take its place, but the file still shows what YAML changed."""
    stacks = find_stacks(folder)
    if name not in stacks and from_pulumi is None:
        raise StackError(f"There is no Pulumi.{name}.yaml in {folder}.{choose_from(name, stacks, 'Its stacks')}")
    project = _project_name(folder)
    file = read_yaml(stacks[name]) if name in stacks else None
    values, problems = _own_values(file, project) if file else ({}, [])
    problems += _secrets(values, ())
    if from_pulumi is not None:
        values = dict(from_pulumi)
    # Pulumi turns a key with no value into an empty string.
    config, invalid = _valid_part({key: value for key, value in values.items() if value != ""})
    # A value that is refused as a secret or as ambiguous needs no second message.
    problems += [p for p in invalid if not any(p.key[: len(q.key)] == q.key for q in problems if q.key)]
    if config is None:
        raise ConfigError(_locate(problems, file))
    return Stack(name, config, folder, project, file, tuple(problems))


def stack_file_text(values: Mapping[str, Any], comments: Iterable[str] = ()) -> str:
    lines = ["yaml-language-server: $schema=stack.schema.json", *(line for c in comments for line in c.splitlines())]
    config = {f"{NAMESPACE}:{key}": value for key, value in values.items()}
    return "".join(f"# {printable(line)}\n" for line in lines) + to_yaml({"config": config})


def _project_name(folder: Path) -> str:
    for path in (folder / "Pulumi.yaml", folder / "Pulumi.yml"):
        if path.exists():
            project = next(iter(read_yaml(path).documents), None)
            return str(project.get("name", NAMESPACE)) if isinstance(project, dict) else NAMESPACE
    return NAMESPACE


def _own_values(file: YamlFile, project: str) -> tuple[dict[str, Any], list[Problem]]:
    """Our part of the file. Other namespaces belong to providers, or to the program that uses us as a library."""
    first, *others = file.documents or [None]
    if any(others):
        message = "starts a second document, which Pulumi would ignore. Remove the --- above it."
        raise ConfigError([Problem((), message, file.where((1,)))])
    section = first.get("config") if isinstance(first, dict) else None
    if not isinstance(section, dict):
        message = "needs a config: mapping, with knative-stack:cluster and knative-stack:version indented under it."
        raise ConfigError([Problem((), message, file.name)])
    values: dict[str, Any] = {}
    problems = [
        Problem((), f"{key} is outside config:, where Pulumi ignores it. Indent it.", file.where((0, key)))
        for key in first
        if key.startswith(f"{NAMESPACE}:") or key in StackConfig.key_names()
    ]
    for written, value in section.items():
        namespace, _, key = written.rpartition(":")
        if (namespace or project) == NAMESPACE:
            if key in values:
                problems.append(Problem((key,), "is given twice. Merge the two, or keep one."))
            values[key] = value
            problems += [replace(p, key=(key, *p.key[2:])) for p in file.problems if p.key[:2] == ("config", written)]
        elif namespace != project and nearest(namespace, [NAMESPACE], cutoff=0.8):
            message = f'{written} would be ignored. Did you mean "{NAMESPACE}:{key}"?'
            problems.append(Problem((), message, file.where((0, "config", written))))
    return values, problems + [problem for problem in file.problems if problem.key == ("config",)]


def _secrets(value: Any, key: Key) -> Iterator[Problem]:
    if isinstance(value, dict) and list(value) == ["secure"]:
        yield Problem(key, _SECRET)
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _secrets(item, (*key, step))


def refuse_secrets(keys: Iterable[str]) -> None:
    if problems := [Problem((key,), _SECRET) for key in keys]:
        raise ConfigError(problems)


def _valid_part(values: dict[str, Any]) -> tuple[StackConfig | None, list[Problem]]:
    try:
        return validate(values), []
    except ConfigError as error:
        problems = list(error.problems)
    rest: dict[str, Any] = copy.deepcopy(values) | {"cluster": {"context": "unknown"}}
    for section, *entry in (problem.key for problem in problems if problem.key[0] != "cluster"):
        if entry and section in ("workloads", "configMaps", "services") and section in rest:
            rest[str(section)].pop(entry[0], None)
        else:
            rest.pop(str(section), None)
    try:
        return validate(rest), problems
    except ConfigError:
        return None, problems


def _locate(problems: Iterable[Problem], file: YamlFile | None) -> list[Problem]:
    def where(file: YamlFile, key: Key) -> str:
        prefixed: Key = (0, "config", f"{NAMESPACE}:{key[0]}")
        return file.where((*prefixed, *key[1:]) if prefixed in file.lines else (0, "config", *key))

    return [p if p.location or not p.key or not file else replace(p, location=where(file, p.key)) for p in problems]
