"""Read and write approval records as YAML that round-trips exactly, at any size.

The reader of stack files is not suitable. It limits the file's size and objects to numbers such as 0.1234567, whereas a
record must store whatever values the cluster had.
"""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from knative_stack.errors import StackError
from knative_stack.files import write_atomically
from knative_stack.kube.objects import Obj, canonical_json, to_yaml

# Far deeper than any object's fields, and shallow enough for the parser, which is recursive.
MAX_DEPTH = 150


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Refuse a duplicate key, which could show the reader one value while another is signed."""
        mapping = super().construct_mapping(node, deep)
        if len(mapping) != len(node.value):
            raise ValueError(f"the mapping at line {node.start_mark.line + 1} repeats a key")
        return mapping


def read(path: Path) -> bytes:
    """Return the file's content. Raise a StackError if it cannot be read."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise StackError(f"{path} cannot be read: {error.strerror}.") from None


def load(text: bytes, source: object) -> Any:
    """Return the JSON-compatible data in the YAML text. Raise a StackError that mentions `source` if it is invalid."""
    try:
        return _parse(text)
    except ValueError as error:
        raise StackError(
            f"{source} is not a change record: {error}. `knative-stack diff --save FILE` writes one."
        ) from None


def store(path: Path, content: Obj) -> None:
    """Write the data to the file. Raise a StackError, and write nothing, if `load` would not return the same data."""
    try:
        text = to_yaml(content).encode()
        if canonical_json(_parse(text)) != canonical_json(content):
            raise ValueError("a value would not survive being written as YAML and read back")
    except ValueError as error:
        raise StackError(f"This change cannot be recorded: {error}. Nothing was written to {path}.") from None
    write_atomically(path, text)


def _parse(text: bytes) -> Any:
    """Return the data. Raise a ValueError for anything that `store` would not have written."""
    try:
        _refuse_aliases_and_deep_nesting(text)
        content = yaml.load(text, _Loader)
        canonical_json(content)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line} is not YAML ({error.problem})") from None
    except yaml.YAMLError:
        raise ValueError("it is not UTF-8 text") from None
    except (TypeError, KeyError, AttributeError):
        raise ValueError("it has a value that JSON cannot represent, such as an unquoted date") from None
    return content


def _refuse_aliases_and_deep_nesting(text: bytes) -> None:
    """Raise a ValueError for an alias or deep nesting, with which a small file could exhaust memory or the stack."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            raise ValueError(f"it uses the alias *{event.anchor}")
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels")
