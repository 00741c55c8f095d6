"""Read our keys from a stack's file and from Pulumi.yaml, and merge them as Pulumi does.

The stack's file takes precedence. A key in Pulumi.yaml is used only if the stack has nothing at that key, and the two
values are never merged. Such a key may be a path, such as `gateway.serviceType`, to share a single field.
"""

import contextlib
import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from knative_stack.config.misplaced import misplaced_key
from knative_stack.config.pulumi_files import NAMESPACE, Project
from knative_stack.config.stack import StackConfig
from knative_stack.config.yamlfile import MAX_DEPTH, YamlFile
from knative_stack.errors import ConfigError, Key, Problem, dotted
from knative_stack.plain import existing_start

# The keys that Pulumi allows in a mapping under `config` in Pulumi.yaml.
_DECLARATION_KEYS = {"default", "description", "items", "secret", "type", "value"}
_PATH_STEP = re.compile(r'\.(?P<name>[^.\[]+)|\[(?P<index>\d{1,9})\]|\["(?P<quoted>(?:\\"|[^"])*)"\]', re.ASCII)
_INTEGER = re.compile(r"0|[1-9]\d{0,17}|[-+]\d{1,18}", re.ASCII)


@dataclass
class Written:
    """The config as the files have it: its raw values, the origin of each, and the problems found while reading."""

    values: dict[str, Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    # For each key that a file sets, that file and the key in it.
    origins: dict[Key, tuple[YamlFile, Key]] = field(default_factory=dict)
    stack_file: YamlFile | None = None
    # The files' keys in other namespaces, each as `namespace:name`.
    other_keys: set[str] = field(default_factory=set)

    def origin(self, key: Key) -> tuple[YamlFile, Key]:
        """Return the file that sets the key or its nearest parent, and the key's path in that file.

        Raise KeyError if no file does.
        """
        for end in range(len(key), 0, -1):
            if key[:end] in self.origins:
                file, start = self.origins[key[:end]]
                return file, (*start, *key[end:])
        raise KeyError(key)

    def where(self, key: Key) -> str:
        """Return `file:line` of the key or, if no file has it, of its nearest parent or one of its children."""
        with contextlib.suppress(KeyError):
            file, in_file = self.origin(key)
            return file.where(in_file)
        for inner, (file, start) in self.origins.items():
            if inner[: len(key)] == key:
                return file.where(start)
        return self.stack_file.where((0, "config")) if self.stack_file else ""

    def take(self, key: Key, file: YamlFile, start: Key) -> None:
        """Record that `key` comes from `start` in the file, and copy the YAML reader's problems about it."""
        self.origins[key] = (file, start)
        for problem in file.problems_within(start[1:]):
            self.problems.append(replace(problem, key=(*key, *problem.key[len(start) - 1 :])))


def read_written(project: Project, stack_file: YamlFile | None) -> Written:
    """Return the config that Pulumi will give the program under our namespace."""
    written = Written(stack_file=stack_file)
    if stack_file:
        _add_stack(written, stack_file, project.name)
    if project.file:
        _add_project(written, project.file, project)
    written.values = {key: parsed(value) for key, value in written.values.items()}
    return written


def parsed(value: Any) -> Any:
    """Parse a string that contains a JSON object or array, which is how Pulumi passes mappings and lists.

    Return any other value unchanged.
    """
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith(("{", "[")) else value
    except (ValueError, RecursionError):
        return value


def environments(stack_file: YamlFile) -> Any:
    """Return the stack's ESC environments, which only Pulumi can open, or None."""
    return _first_document(stack_file).get("environment")


def needs_config(file: YamlFile) -> ConfigError:
    message = "needs a config: mapping, with knative-stack:cluster and knative-stack:version indented under it."
    return ConfigError([Problem((), message, file.name)])


def _first_document(file: YamlFile) -> dict[str, Any]:
    first, *others = file.documents or [None]
    if any(others):
        message = "starts a second document, which Pulumi would ignore. Remove the --- above it."
        raise ConfigError([Problem((), message, file.where((1,)))])
    if not isinstance(first, dict | None):
        raise needs_config(file)
    return first or {}


def _own_entries(written: Written, file: YamlFile, project: str) -> list[tuple[str, str, Any]]:
    """Return (key as written, key without its namespace, value) for each of our entries under `config`."""
    document = _first_document(file)
    section = document.get("config") or {}
    if not isinstance(section, dict):
        raise needs_config(file)
    written.problems += [problem for problem in file.problems if problem.key == ("config",)]
    # Only a stack's file is checked for unprefixed keys, since Pulumi.yaml may have its own, such as version.
    bare_names = StackConfig.key_names() if file is written.stack_file else []
    for key in document:
        if re.match(r"knative[-\w]*:", key, re.IGNORECASE) or key in bare_names:
            message = f"{key} is outside config:, where Pulumi ignores it. Indent it."
            written.problems.append(Problem((), message, file.where((0, key))))
    entries = []
    for key, value in section.items():
        namespace, _, name = key.rpartition(":")
        # Pulumi also accepts its older form, NAMESPACE:config:NAME.
        namespace = namespace.removesuffix(":config") or project
        if namespace == NAMESPACE:
            entries.append((key, name, value))
            continue
        written.other_keys.add(f"{namespace}:{name}")
        is_declaration = file is not written.stack_file and isinstance(value, dict)
        given = value.get("value", value.get("default")) if is_declaration else value
        if problem := misplaced_key(key, parsed(given), project, file.where((0, "config", key))):
            written.problems.append(problem)
    return entries


def _add_stack(written: Written, file: YamlFile, project: str) -> None:
    for key, name, value in _own_entries(written, file, project):
        if name in written.values:
            written.problems.append(Problem((name,), "is given twice. Merge the two, or keep one."))
        written.values[name] = value
        written.take((name,), file, (0, "config", key))


def _add_project(written: Written, file: YamlFile, project: Project) -> None:
    if isinstance(project.settings.get("config"), str):
        return
    # Pulumi applies the keys in sorted order, so a whole section comes before the paths into it.
    for key, name, entry in sorted(_own_entries(written, file, project.name), key=lambda own: own[0]):
        start: Key = (0, "config", key)
        try:
            path = _path(name)
            inside, value = _declared(entry, is_projects_own=project.name == NAMESPACE)
            if path[0] == "secrets":
                raise ValueError("cannot be shared, because each stack has its own key. Set it in each stack.")
            if existing_start(written.values, path) == path:
                continue
            if value is None:
                raise ValueError("has no value here, so Pulumi needs one in the stack's file. Add it to either.")
            written.values = _with(written.values, path, value if len(path) == 1 else _coerced(value))
            written.take(path, file, (*start, *inside))
        except ValueError as error:
            written.problems.append(Problem((name,), str(error), file.where(start)))


def _declared(entry: Any, *, is_projects_own: bool) -> tuple[Key, Any]:
    """Return the key of the value within an entry of Pulumi.yaml, and the value.

    Raise a ValueError for a form that Pulumi refuses.
    """
    if isinstance(entry, str | int | list):
        return (), entry
    if not isinstance(entry, dict) or not entry.keys() <= _DECLARATION_KEYS:
        raise ValueError("Pulumi takes only a string, an integer, a boolean or a list here. Put it under value:.")
    given = [key for key in ("value", "default") if entry.get(key) is not None]
    if len(given) > 1:
        raise ValueError("has both value and default. Keep one of the two.")
    if not is_projects_own and (given != ["value"] or "type" in entry):
        raise ValueError(f"needs value:, and no type or default, in a project that is not named {NAMESPACE}.")
    return ((given[0],), entry[given[0]]) if given else ((), None)


def _path(name: str) -> Key:
    """Return the components of a path such as `configMaps.config-domain["example.com"]` or `manifests[0]`."""
    steps: list[str | int] = []
    rest = name if name.startswith('["') else f".{name}"
    while len(steps) < MAX_DEPTH and (match := _PATH_STEP.match(rest)):
        if match["index"]:
            steps.append(int(match["index"]))
        else:
            steps.append(match["name"] or match["quoted"].replace('\\"', '"'))
        rest = rest[match.end() :]
    if rest:
        raise ValueError('is not a path such as gateway.image or configMaps.config-domain["example.com"].')
    return tuple(steps)


def _with(values: dict[str, Any], path: Key, new: Any) -> dict[str, Any]:
    """Return a copy with `new` at the path. Raise if something other than a mapping or a list is in the way."""
    section = str(path[0])
    # If the section is a scalar, Pulumi discards it in order to set a path inside it.
    old = values.get(section) if isinstance(values.get(section), dict | list) else None
    return values | {section: _put(old, path, 1, new)}


def _put(holder: Any, path: Key, depth: int, new: Any) -> Any:
    if depth == len(path):
        return new
    step = path[depth]
    if isinstance(step, str) and isinstance(holder, dict | None):
        mapping = holder or {}
        return mapping | {step: _put(mapping.get(step), path, depth + 1, new)}
    if isinstance(step, int) and isinstance(holder, list | None) and step <= len(holder or []):
        items = holder or []
        old = items[step] if step < len(items) else None
        return [*items[:step], _put(old, path, depth + 1, new), *items[step + 1 :]]
    expected = "a mapping" if isinstance(step, str) else f"a list of at least {step} items"
    raise ValueError(f"cannot be set, because {dotted(path[:depth])} is not {expected}. Change one of the two.")


def _coerced(value: Any) -> Any:
    """Return the value as Pulumi sets it at a path, where a string that looks like a boolean or an integer is one."""
    if value in ("true", "false"):
        return value == "true"
    return int(value) if isinstance(value, str) and _INTEGER.fullmatch(value) else value
