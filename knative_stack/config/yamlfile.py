"""Read hand-written YAML with size limits and line numbers, and report ambiguous values instead of guessing.

A file may contain a Secret. So a fatal error quotes nothing from the file, and neither does a problem inside a Secret
or a patch of one.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from knative_stack.config.scalars import Resolver, as_kubectl_reads, as_pulumi_reads
from knative_stack.errors import ConfigError, Key, Problem, is_secret_holder

__all__ = ["YamlFile", "as_kubectl_reads", "as_pulumi_reads", "parse_yaml", "read_yaml"]

MAX_BYTES = 20_000_000
MAX_DEPTH = 64
MAX_VALUES = 1_000_000
# Aliases can expand a small file into a huge one, so the values that they repeat have a lower limit.
MAX_ALIASED_VALUES = 200_000
MAX_KEY_LENGTH = 1024

_CHUNK_BYTES = 1_000_000
_CHARACTERS_PER_VALUE = 100
_LINES_PER_VALUE = 10
_TEXT_TAG = "tag:yaml.org,2002:str"
_MERGE_KEY = "<<"
_REPEATED = "is given twice. Merge the two, or keep one."
_CONCEALED = (
    "this line repeats a key, or has a value that YAML does not keep as it is written. Quote the value. "
    "It is not shown, because it may be a Secret's."
)
# Pulumi adds these to a stack file, often as its last line.
_PULUMIS_KEY = re.compile(rb"(encryptionsalt|encryptedkey|secretsprovider):")
# Matches an escaped backslash, or the surrogate pair with which JSON escapes a character such as an emoji.
_JSON_ESCAPE = re.compile(rb"\\\\|\\u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")


@dataclass
class YamlFile:
    """A file's parsed documents. Keys in `lines` start with the document's index, and keys in `problems` do not."""

    name: str
    documents: list[Any] = field(default_factory=list)
    lines: dict[Key, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def where(self, key: Key) -> str:
        """Return `file:line` of the key, or of its nearest parent that the file has."""
        for end in range(len(key), 0, -1):
            if key[:end] in self.lines:
                return f"{self.name}:{self.lines[key[:end]]}"
        return self.name

    def problems_within(self, key: Key) -> list[Problem]:
        """Return the problems at the key or inside it."""
        return self._problems_by_outer_key.get(key, [])

    @cached_property
    def _problems_by_outer_key(self) -> dict[Key, list[Problem]]:
        problems: dict[Key, list[Problem]] = {}
        for problem in self.problems:
            for end in range(len(problem.key) + 1):
                problems.setdefault(problem.key[:end], []).append(problem)
        return problems


def read_yaml(path: Path, resolve: Resolver = as_pulumi_reads, name: str | None = None) -> YamlFile:
    """Return the parsed file.

    Ambiguous values stay strings, and are listed in `problems`. Raise a ConfigError if the file cannot be read.
    """
    name = name or path.name
    try:
        with path.open("rb") as stream:
            # Read in chunks, because one read of MAX_BYTES would allocate that much even for a small file.
            content = b""
            while len(content) <= MAX_BYTES and (chunk := stream.read(_CHUNK_BYTES)):
                content += chunk
    except OSError as error:
        raise _unreadable(name, f"cannot be read: {error.strerror}") from None
    return parse_yaml(content, resolve, name, is_json=path.suffix == ".json")


def parse_yaml(content: bytes, resolve: Resolver, name: str, *, is_json: bool = False) -> YamlFile:
    """Return the parsed content, as `read_yaml` does for a file."""
    if len(content) > MAX_BYTES:
        raise _unreadable(name, f"is larger than the limit of {MAX_BYTES:,} bytes. Split it into several files.")
    if is_json:
        content = _JSON_ESCAPE.sub(_as_yaml_escape, content)
    try:
        return _Reader(name, yaml.parse(content, yaml.CBaseLoader), resolve).read()
    except yaml.MarkedYAMLError as error:
        # libyaml's messages are fixed strings, so they reveal nothing from the file.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        began = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        advice = _syntax_advice(str(error.problem), content.splitlines()[:line])
        raise _unreadable(f"{name}:{line}", f"is not YAML: {error.problem}{began}. {advice}") from None
    except yaml.reader.ReaderError as error:
        raise _unreadable(name, f"is not text at byte {error.position}: {error.reason}. Save it as UTF-8.") from None


def _syntax_advice(problem: str, lines_so_far: list[bytes]) -> str:
    """Return advice for a syntax error, guessing its cause from its line and those before it."""
    lines = lines_so_far[-2:]
    last_unindented = next((line for line in reversed(lines_so_far) if line[:1].isalpha()), b"")
    pulumis_key = _PULUMIS_KEY.match(last_unindented)
    if pulumis_key and lines[-1] != last_unindented:
        key = pulumis_key[1].decode()
        return f"It is indented below Pulumi's {key}. Move it above that line, to the end of config."
    if "Unicode character escape" in problem:
        return r"Write the character itself, or one escape such as \U0001F600."
    if any(b"{{" in line for line in lines):
        return (
            "With its {{ it looks like a Helm template: use the output of `helm template`. "
            "If it is meant as a string, quote it."
        )
    if any(line.startswith(b"```") for line in lines):
        return "Remove the ``` lines, which are Markdown's."
    if any("\xa0".encode() in line for line in lines):
        return "This line or the one before has a no-break space, as text copied from a web page does. Type a space."
    return "Indent with spaces, not tabs, and quote a string that has a colon or starts with a symbol."


def _as_yaml_escape(match: re.Match[bytes]) -> bytes:
    """Return YAML's single escape for a JSON surrogate pair. Apart from those pairs, JSON is valid YAML."""
    if not match[1]:
        return match[0]
    character = bytes.fromhex((match[1] + match[2]).decode()).decode("utf-16-be")
    return rb"\U%08X" % ord(character)


def _unreadable(location: str, message: str) -> ConfigError:
    return ConfigError([Problem((), message, location)])


class _Node(NamedTuple):
    """A parsed value, with the size and depth that count against the limits each time an alias repeats it."""

    value: Any
    # How many values it has, itself included.
    size: int
    # How many levels lie below it.
    height: int


class _Reader:
    """Builds values from the parser's event stream, so that parsing stops as soon as a limit is exceeded."""

    def __init__(self, name: str, events: Iterator[yaml.Event], resolve: Resolver) -> None:
        self.file = YamlFile(name)
        self.events = events
        self.resolve = resolve
        self.anchors: dict[str, _Node] = {}
        self.values_read = 0
        self.values_aliased = 0

    def read(self) -> YamlFile:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                key = (len(self.file.documents),)
                self.file.documents.append(self._node(next(self.events), key).value)
        return self.file

    def _node(self, event: Any, key: Key) -> _Node:
        """Return the value that starts with this event, having read all of its events."""
        self.file.lines.setdefault(key, _line(event))
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, key)
        read_before = self.values_read
        text = event.value if isinstance(event, yaml.ScalarEvent) else ""
        self._count(event, values=1 + _extra_values(text), depth=len(key))
        if isinstance(event, yaml.ScalarEvent):
            value, height = self._scalar(event, key), 0
        elif isinstance(event, yaml.SequenceStartEvent):
            value, height = self._sequence(key)
        else:
            value, height = self._mapping(key)
        node = _Node(value, self.values_read - read_before, height)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _alias(self, event: Any, key: Key) -> _Node:
        if event.anchor not in self.anchors:
            raise self._error(
                event,
                "a value starts with *, and no anchor (&) of that name ends before it. Quote it if it is a string.",
            )
        node = self.anchors[event.anchor]
        self.values_aliased += node.size
        if self.values_aliased > MAX_ALIASED_VALUES:
            message = f"has more than the limit of {MAX_ALIASED_VALUES:,} values that aliases (*) repeat. Use fewer."
            raise self._error(event, message)
        self._count(event, values=node.size, depth=len(key) + node.height)
        return node

    def _scalar(self, event: Any, key: Key) -> Any:
        if event.tag not in (None, _TEXT_TAG):
            self._doubt(event, key, "a tag (a word after !) is not supported. Remove it, or quote the whole value.")
            return event.value
        is_unquoted = event.implicit[0]
        try:
            return self.resolve(event.value, key) if is_unquoted else event.value
        except ValueError as error:
            self._doubt(event, key, str(error))
            return event.value

    def _sequence(self, key: Key) -> tuple[list[Any], int]:
        """Return the list and its height."""
        items: list[Any] = []
        height = 0
        for event in self._events_until(yaml.SequenceEndEvent):
            node = self._node(event, (*key, len(items)))
            items.append(node.value)
            height = max(height, node.height + 1)
        return items, height

    def _mapping(self, key: Key) -> tuple[dict[str, Any], int]:
        """Return the mapping and its height. Its own keys override merged ones, and earlier merges override later."""
        own: dict[str, Any] = {}
        merged: list[dict[str, Any]] = []
        height = 0
        problems_before = len(self.file.problems)
        for event in self._events_until(yaml.MappingEndEvent):
            name = self._key_name(event, key)
            node = self._node(next(self.events), (*key, name))
            height = max(height, node.height + 1)
            if name == _MERGE_KEY and not event.style:
                merged += self._to_merge(event, node.value)
            elif name in own:
                self._doubt(event, (*key, name), _REPEATED)
            else:
                own[name] = node.value
        mapping = {name: value for source in [*reversed(merged), own] for name, value in source.items()}
        if len(self.file.problems) > problems_before and is_secret_holder(mapping):
            self._conceal(problems_before, key)
        return mapping, height

    def _key_name(self, event: Any, mapping: Key) -> str:
        if not isinstance(event, yaml.ScalarEvent):
            raise yaml.MarkedYAMLError(problem="a key must be a plain string", problem_mark=event.start_mark)
        name: str = event.value
        if len(name) > MAX_KEY_LENGTH:
            raise self._error(event, f"has a key that is longer than the limit of {MAX_KEY_LENGTH:,} characters.")
        self._count(event, values=_extra_values(name), depth=len(mapping))
        if self.resolve is as_pulumi_reads:
            # Pulumi alters a key such as 1.20 just as it does a value.
            self._scalar(event, (*mapping, name))
        self.file.lines[(*mapping, name)] = _line(event)
        return name

    def _to_merge(self, event: Any, value: Any) -> list[dict[str, Any]]:
        """Return the mappings that a `<<` key merges in. Its value is one mapping, or a list of them."""
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise self._error(event, "<< merges mappings only.")
        return sources

    def _events_until(self, end: type[yaml.Event]) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def _count(self, event: Any, *, values: int, depth: int) -> None:
        """Count the values as read, and raise if the file has passed a limit."""
        self.values_read += values
        if depth > MAX_DEPTH:
            raise self._error(event, f"is nested deeper than the limit of {MAX_DEPTH} levels.")
        if self.values_read > MAX_VALUES:
            raise self._error(event, f"has more than the limit of {MAX_VALUES:,} values. Split it into several files.")

    def _doubt(self, event: Any, key: Key, message: str) -> None:
        self.file.problems.append(Problem(key[1:], message, f"{self.file.name}:{_line(event)}"))

    def _conceal(self, first: int, holder: Key) -> None:
        """Remove all detail but the line number from the problems from index `first` on.

        Even a key could reveal a secret, because an unquoted comma turns the rest of a value into a key.
        """
        problems = self.file.problems
        problems[first:] = [Problem(holder[1:], _CONCEALED, problem.location) for problem in problems[first:]]

    def _error(self, event: Any, message: str) -> ConfigError:
        return _unreadable(f"{self.file.name}:{_line(event)}", message)


def _extra_values(text: str) -> int:
    """Return how many extra values a long string counts as, so that aliases cannot multiply it without limit.

    Lines count too, since each is indented when the string is written out again.
    """
    return max(len(text) // _CHARACTERS_PER_VALUE, text.count("\n") // _LINES_PER_VALUE)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
