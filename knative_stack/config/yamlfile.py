"""Read the YAML that people write: within limits, with line numbers, and with no value guessed."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from knative_stack.errors import ConfigError, Key, Problem, found

MAX_BYTES = 5_000_000
MAX_DEPTH = 64
MAX_VALUES = 200_000

# Gives an unquoted scalar its value, or raises ValueError.
Resolver = Callable[[str, Key], Any]

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_KUBECTL_WORDS = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF"), False),
}
_INTEGER = re.compile(r"0|-?[1-9]\d{0,14}", re.ASCII)
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,8})?\.\d{1,6}", re.ASCII)
_OCTAL = re.compile(r"0o?[0-7]{1,11}")
# Everything else that Pulumi's parser would turn into a number or a time.
_NOT_TEXT = re.compile(
    r"[-+]?(0[xX][\da-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+|(\d[\d_]*(\.[\d_]*)?|\.\d[\d_]*)([eE][-+]?\d+)?|\.(inf|Inf|INF))"
    r"|\.(nan|NaN|NAN)|\d{4}-\d\d?-\d\d?([Tt ]\d\d?:\d\d?:\d\d?.*)?",
    re.ASCII,
)


def as_pulumi_reads(text: str, key: Key) -> Any:
    """Pulumi hands on `1.20` as 1.2 and `010` as 8, so only a number that survives as written is taken."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text):
        number = float(text)
        is_quantity = len(key) > 1 and key[-2] in ("requests", "limits", "reserve", "hard", "overhead", "podFixed")
        if is_quantity or (str(number) == text and number != math.floor(number)):
            return number
    if "\xa0" in text:
        raise ValueError("has a no-break space, as text copied from a web page does. Type a space, or quote the text.")
    if _NOT_TEXT.fullmatch(text):
        raise ValueError(f"YAML does not keep {found(text)[1:-1]} as it is written. Quote it: {found(text)}")
    return text


def as_kubectl_reads(text: str, key: Key) -> Any:
    if _OCTAL.fullmatch(text):
        return int(text.replace("o", ""), 8)
    if _DECIMAL.fullmatch(text):
        return float(text)
    if text in _KUBECTL_WORDS:
        return _KUBECTL_WORDS[text]
    return text if text[4:5] == "-" else as_pulumi_reads(text, key)


@dataclass
class YamlFile:
    """A file's documents. A key starts with the number of its document."""

    name: str
    documents: list[Any] = field(default_factory=list)
    lines: dict[Key, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def where(self, key: Key) -> str:
        """`file:line` of the key, or of the nearest thing around it that the file has."""
        line = next((self.lines[key[:end]] for end in range(len(key), 0, -1) if key[:end] in self.lines), None)
        return f"{self.name}:{line}" if line else self.name


def read_yaml(path: Path, resolve: Resolver = as_pulumi_reads, name: str | None = None) -> YamlFile:
    """Raise if the file cannot be read at all. Doubtful values are left as text and listed in `problems`."""
    file = YamlFile(name or path.name)
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise _unreadable(file.name, f"is larger than the limit of {MAX_BYTES:,} bytes. Is it the right file?")
        _Reader(file, yaml.parse(content, yaml.CBaseLoader), resolve).read()
    except OSError as error:
        raise _unreadable(file.name, f"cannot be read: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        began = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        advice = "Indent with spaces, not tabs, and quote text that has a colon or starts with a symbol."
        raise _unreadable(f"{file.name}:{line}", f"is not YAML: {error.problem}{began}. {advice}") from None
    except yaml.reader.ReaderError as error:
        raise _unreadable(
            file.name, f"is not text at byte {error.position}: {error.reason}. Save it as UTF-8."
        ) from None
    return file


def _unreadable(location: str, message: str) -> ConfigError:
    return ConfigError([Problem((), message, location)])


class _Reader:
    """Builds values from the parser's events, so that a limit stops the work as soon as it is passed."""

    def __init__(self, file: YamlFile, events: Iterator[yaml.Event], resolve: Resolver) -> None:
        self.file, self.events, self.resolve = file, events, resolve
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.values = 0
        self.deepest = 0

    def read(self) -> None:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                self.file.documents.append(self._value(next(self.events), (len(self.file.documents),)))

    def _value(self, event: Any, key: Key) -> Any:
        line = event.start_mark.line + 1
        self.file.lines.setdefault(key, line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise _unreadable(f"{self.file.name}:{line}", f"*{event.anchor} comes before any &{event.anchor} ends.")
            value, size, height = self.anchors[event.anchor]
            self._spend(size, len(key) + height, line)
            return value
        before, deepest, self.deepest = self.values, self.deepest, 0
        self._spend(1 + len(getattr(event, "value", "")) // 100, len(key), line)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, key)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*key, index)) for index, item in enumerate(self._until(yaml.SequenceEndEvent))]
        else:
            value = self._mapping(key)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.values - before, self.deepest - len(key))
        self.deepest = max(deepest, self.deepest)
        return value

    def _scalar(self, event: Any, key: Key) -> Any:
        try:
            if event.tag not in (None, "tag:yaml.org,2002:str"):
                raise ValueError(f"the tag {event.tag} is not supported. Remove it, or quote the whole value.")
            return self.resolve(event.value, key) if event.implicit[0] else event.value
        except ValueError as error:
            self._problem(key, str(error), event)
            return event.value

    def _mapping(self, key: Key) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            line = event.start_mark.line + 1
            if not isinstance(event, yaml.ScalarEvent):
                raise _unreadable(f"{self.file.name}:{line}", "a key must be plain text. Quote it.")
            name = event.value
            if self.resolve is as_pulumi_reads:
                self._scalar(event, (*key, name))
            self.file.lines[(*key, name)] = line
            value = self._value(next(self.events), (*key, name))
            if name == "<<" and not event.style:
                sources = value if isinstance(value, list) else [value]
                if not all(isinstance(source, dict) for source in sources):
                    raise _unreadable(f"{self.file.name}:{line}", "<< merges mappings only.")
                merged = {k: v for source in reversed(sources) for k, v in source.items()} | merged
            elif name in own:
                self._problem((*key, name), "is given twice. Merge the two, or keep one.", event)
            else:
                own[name] = value
        return merged | own

    def _until(self, end: type[yaml.Event]) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def _spend(self, values: int, depth: int, line: int) -> None:
        self.values += values
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise _unreadable(f"{self.file.name}:{line}", f"is nested deeper than the limit of {MAX_DEPTH} levels.")
        if self.values > MAX_VALUES:
            limit = f"has more than the limit of {MAX_VALUES:,} values, counting what each alias stands for."
            raise _unreadable(f"{self.file.name}:{line}", limit)

    def _problem(self, key: Key, message: str, event: Any) -> None:
        self.file.problems.append(Problem(key[1:], message, f"{self.file.name}:{event.start_mark.line + 1}"))
