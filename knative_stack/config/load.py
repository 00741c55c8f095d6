"""Load and validate a stack's config, from the project's files or from the values that Pulumi passes in."""

import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from knative_stack.config import secrets
from knative_stack.config.examples import example_mapping
from knative_stack.config.misplaced import misplaced_key
from knative_stack.config.pulumi_files import CONFIG_FILE_VARIABLE, NAMESPACE, Project
from knative_stack.config.sources import Written, environments, needs_config, read_written
from knative_stack.config.stack import StackConfig
from knative_stack.config.values import LABEL_VALUE, as_text, explain
from knative_stack.config.yamlfile import YamlFile, read_yaml
from knative_stack.errors import (
    Advice,
    ConfigError,
    Problem,
    StackError,
    found,
    is_secret_holder,
    mistakes_among,
    printable,
)
from knative_stack.kube.objects import to_yaml

__all__ = ["NAMESPACE", "Stack", "read_stack", "stack_file_text", "validate"]

# In these sections, an invalid entry is dropped by itself, so that the other entries are still checked.
_SECTIONS_OF_ENTRIES = ("workloads", "configMaps", "services")
_QUOTED_VALUE = re.compile(r"found .*, (?=expected)", re.DOTALL)
_NAME_THE_FILE = (
    f"If Pulumi was given --config-file, set {CONFIG_FILE_VARIABLE} to the same file. "
    "Before 3.208 Pulumi does not read that variable, and needs the option too."
)


@dataclass(frozen=True)
class Stack:
    """A stack's config and its location.

    If there are `problems`, `config` has only the valid part, so that checking can continue.
    """

    name: str
    config: StackConfig
    folder: Path
    project: str = NAMESPACE
    # The stack's file. It is None if a program supplied the config, and problems then have no file and line.
    file: YamlFile | None = field(default=None, repr=False)
    problems: tuple[Problem, ...] = ()
    source: Written = field(default_factory=Written, repr=False, compare=False)

    @property
    def mistakes(self) -> list[Problem]:
        """The problems that are errors, and not warnings."""
        return mistakes_among(self.problems)

    @property
    def label(self) -> str:
        """The value of the ownership label on this stack's objects."""
        label = self.name if self.project == NAMESPACE else f"{self.project}.{self.name}"
        if not re.fullmatch(LABEL_VALUE, label, re.ASCII):
            raise StackError(
                f"The stack's name becomes the label value {found(label)}, which may have at most 63 letters, "
                "digits, -, _ and ., and must start and end with a letter or digit. Rename the stack or the project."
            )
        return label

    def locate(self, problems: Iterable[Problem]) -> list[Problem]:
        """Return the problems as they are shown: each with its file and line, and with no Secret's value."""
        patches = {"patches": [{"target": patch.target} for patch in self.config.patches]}
        concealed = [_concealed(problem, patches) for problem in problems]
        return _locate(concealed, self.source) if self.file else concealed


def validate(values: Mapping[str, Any]) -> StackConfig:
    """Return the config for plain data, keyed as in a stack file but without the `knative-stack:` prefix."""
    try:
        return StackConfig.model_validate(dict(values))
    except ValidationError as error:
        problems = []
        for detail in error.errors():
            key = tuple(step for step in detail["loc"] if step != "[key]")
            message = explain(detail)
            if message.endswith("expected a mapping"):
                message += f", such as {example_mapping(key)}"
            problems.append(_concealed(Problem(key, message), values))
        raise ConfigError(problems) from None


def read_stack(
    folder: Path,
    name: str,
    from_pulumi: Mapping[str, Any] | None = None,
    config_file: Path | None = None,
    other_keys: Mapping[str, Any] | None = None,
) -> Stack:
    """Return the stack as Pulumi reads it from Pulumi.yaml and from `config_file`, or else the stack's own file.

    Values in `from_pulumi` replace those of the files. The files are still read, to detect values that YAML parsing
    altered, and because only they have the ciphertexts of `secrets`. `other_keys` is the config that Pulumi passed
    under other namespaces, which may come from Pulumi ESC.
    """
    project = Project.read(folder)
    name = project.stack_name(name)
    path = folder / config_file if config_file else project.stacks().get(name)
    file = read_yaml(path, name=project.shown(path)) if path else None
    written = read_written(project, file)
    if from_pulumi is None:
        _check_readable(project, name, file, written)
    values, problems = written.values, _written_problems(written)
    if from_pulumi is not None:
        if not mistakes_among(problems):
            problems += _disagreements(written, from_pulumi)
        values = {**from_pulumi, secrets.SECTION: written.values.get(secrets.SECTION)}
    for key, value in (other_keys or {}).items():
        if key not in written.other_keys and (problem := misplaced_key(key, value, project.name)):
            problems.append(problem)
    # Pulumi turns a key with no value into an empty string.
    config, invalid = _valid_part({key: value for key, value in values.items() if value != ""})
    problems += _unexplained(invalid, problems)
    if config is None:
        raise ConfigError(_locate(problems, written))
    return Stack(name, config, folder, project.name, file, tuple(problems), written)


def stack_file_text(values: Mapping[str, Any], comments: Iterable[str] = (), schema: str = "stack.schema.json") -> str:
    """Return the text of a stack file with these values, with a comment that points editors to the `schema`."""
    lines = [f"yaml-language-server: $schema={schema}"]
    for comment in comments:
        lines += comment.splitlines()
    config = {f"{NAMESPACE}:{key}": value for key, value in values.items()}
    return "".join(f"# {printable(line)}\n" for line in lines) + to_yaml({"config": config})


def _check_readable(project: Project, name: str, file: YamlFile | None, written: Written) -> None:
    """Raise a StackError unless the files alone determine the config that Pulumi will give the program."""
    if not file:
        raise project.no_such_stack(name)
    if environments(file):
        message = (
            "only Pulumi can open an ESC environment, so this command cannot know the stack's config. "
            "`pulumi preview` prints the report. To use the commands, remove environment:, keep shared settings in "
            "Pulumi.yaml, and get credentials with `pulumi env run`."
        )
        raise ConfigError([Problem(("environment",), message, file.where((0, "environment")))])
    if not written.values and not written.problems:
        raise needs_config(file)


def _written_problems(written: Written) -> list[Problem]:
    """Return the problems that can be found before the models validate the config."""
    of_encryption = list(secrets.encryption_problems(written.values))
    # The YAML reader's problems quote the value. Drop them for an unencrypted secret, which is refused anyway.
    of_secrets = [problem for problem in of_encryption if problem.key[:1] == (secrets.SECTION,)]
    return _unexplained(written.problems, of_secrets) + of_encryption


def _unexplained(problems: Iterable[Problem], others: Iterable[Problem]) -> list[Problem]:
    """Return the problems, except those for which one of `others` is about the same key or a parent of it."""
    explained = {other.key for other in others if other.key}
    return [
        problem
        for problem in problems
        if explained.isdisjoint(problem.key[:end] for end in range(len(problem.key) + 1))
    ]


def _disagreements(written: Written, from_pulumi: Mapping[str, Any]) -> list[Problem]:
    """Return a problem if Pulumi's config differs from the files', as it can with --config-file or Pulumi ESC."""
    if _secret_keys(written.values) != _secret_keys(from_pulumi):
        message = (
            "Pulumi passed keys that differ from those in the stack file, "
            f"which is the only place where they can be set. {_NAME_THE_FILE}"
        )
        return [Problem((secrets.SECTION,), message)]
    sections = sorted({*written.values, *from_pulumi} - {secrets.SECTION})
    differing = [key for key in sections if as_text(written.values.get(key)) != as_text(from_pulumi.get(key))]
    if not differing or not written.stack_file or environments(written.stack_file):
        return []
    message = (
        f"Pulumi read other values for {', '.join(differing)} than {written.stack_file.name} gives, so the commands "
        f"will not report this change. {_NAME_THE_FILE}"
    )
    return [Advice((), message)]


def _secret_keys(values: Mapping[str, Any]) -> Any:
    """Return the keys of each Secret under `secrets`, or None if it does not have that form."""
    section = values.get(secrets.SECTION) or {}
    if not isinstance(section, dict) or not all(isinstance(keys, dict) for keys in section.values()):
        return None
    return {name: set(keys) for name, keys in section.items()}


def _valid_part(values: dict[str, Any]) -> tuple[StackConfig | None, list[Problem]]:
    """Return the config without its invalid sections and entries, and the problems with those.

    The config is None if what remains is still not valid.
    """
    try:
        return validate(values), []
    except ConfigError as error:
        problems = list(error.problems)
    rest: dict[str, Any] = copy.deepcopy(values)
    for problem in problems:
        section, *entry = problem.key or ("",)
        if entry and section in _SECTIONS_OF_ENTRIES and section in rest:
            rest[str(section)].pop(entry[0], None)
        else:
            rest.pop(str(section), None)
    try:
        return validate(rest | {"cluster": {"context": "unknown"}}), problems
    except ConfigError:
        return None, problems


def _concealed(problem: Problem, values: Mapping[str, Any]) -> Problem:
    """Return the problem without the value that it quotes, if it is about `secrets` or a patch of a Secret."""
    match problem.key:
        case (secrets.SECTION, *_):
            is_secret = True
        case ("patches", int(index), "patch", *_) if isinstance(values.get("patches"), list | tuple):
            is_secret = any(map(is_secret_holder, values["patches"][index : index + 1]))
        case _:
            is_secret = False
    return replace(problem, message=_QUOTED_VALUE.sub("", problem.message)) if is_secret else problem


def _locate(problems: Iterable[Problem], written: Written) -> list[Problem]:
    located = []
    for problem in problems:
        needs_location = problem.key and not problem.location
        located.append(replace(problem, location=written.where(problem.key)) if needs_location else problem)
    return located
