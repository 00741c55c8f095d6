"""The report as Markdown, for a pull request. User input is formatted as code, so it cannot inject markup."""

import re
from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.changes.summary import FieldChange, ObjectSummary
from knative_stack.checks import Level
from knative_stack.errors import count, printable
from knative_stack.report.model import Report
from knative_stack.report.outline import VERDICTS, action_of, after_signer, field_text, headline, outline

# GitHub rejects a comment of more than 65,536 characters. Sizes are counted in UTF-8 bytes, which are never fewer,
# and some room is left for what a workflow adds.
LONGEST = 65_000

_HEADINGS = {Level.REFUSE: "Refused", Level.BLOCK: "Before `pulumi up`", Level.WARN: "Warnings", Level.NOTE: "Notes"}
_WHERE_TO_FIND_ALL = (
    "To see everything, run `knative-stack diff --full`, or `knative-stack approve --full --record FILE` "
    "with the saved change."
)
# Enough for the paragraph that says what was left out, and for the tags around the objects.
_RESERVED = 500


def as_markdown(report: Report, *, full: bool = False, limit: int = LONGEST) -> str:
    """Return the report in the order of the text form, with the objects and their fields in a collapsed section.

    A report of more than `limit` bytes is shortened, and says what it leaves out.
    """
    entries, rest = ([], []) if report.is_for_another_cluster and not full else outline(report.change, full=full)
    items = [*map(_object, entries), *([f"- {_code(line)}"] for line in rest)]
    whole = _document(report, [line for item in items for line in item])
    if _size([whole]) <= limit:
        return whole

    # The impact and the findings may take half of the room.
    longest_block = limit
    while longest_block and _size([_document(report, [], longest_block)]) > limit // 2:
        longest_block //= 2
    room = limit - _RESERVED - _size([_document(report, [], longest_block)])
    # The lines that follow the objects, such as a change of approvers, get their room first.
    objects, last_lines = items[: len(entries)], items[len(entries) :]
    shown = _fit([*last_lines, *objects], room)
    shown = [*shown[len(last_lines) :], *shown[: len(last_lines)]]

    omissions = {
        "{}": (shown[: len(objects)].count([]), "object"),
        "the fields of {}": (sum(0 < len(part) < len(item) for part, item in zip(shown, items, strict=True)), "object"),
        "{} below the objects": (shown[len(objects) :].count([]), "line"),
    }
    left_out = [words.format(count(number, noun)) for words, (number, noun) in omissions.items() if number]
    if _document(report, [], longest_block) != _document(report, []):
        left_out.append("the end of each long list of messages")
    notice = f"**This report is shortened to fit in a comment.** It leaves out {' and '.join(left_out)}."
    return _document(report, [line for item in shown for line in item], longest_block, f"{notice} {_WHERE_TO_FIND_ALL}")


def fenced(text: str, language: str = "text") -> list[str]:
    """Return the text as the lines of a code block, with a fence that is longer than any backticks in the text."""
    fence = _ticks(text, 3)
    return [f"{fence}{language}", *printable(text).split("\n"), fence]


def _document(report: Report, objects: list[str], longest_block: int | None = None, notice: str = "") -> str:
    """Return the Markdown around the lines of the objects. Each block of messages is cut to `longest_block`."""

    def messages(lines: list[str]) -> list[str]:
        return fenced(_cut("\n".join(lines), longest_block))

    def findings(level: Level) -> list[list[str]]:
        lines = [finding.message for finding in report.having(level)]
        return [[f"**{_HEADINGS[level]}**"], messages(lines)] if lines else []

    blocks = [[f"### {_code(headline(report.change))}"]]
    if impact := report.impact:
        blocks.append([f"**{VERDICTS[impact.notice]}**"])
        if impact.lines:
            blocks.append(messages(impact.lines))
    for level in (Level.REFUSE, Level.BLOCK, Level.WARN):
        blocks += findings(level)
    if notice:
        blocks.append([notice])
    if objects:
        blocks += [["<details><summary>Objects and fields</summary>"], objects, ["</details>"]]
    blocks += findings(Level.NOTE)
    if report.approved_by:
        blocks.append([f"Approved by {_code(report.approved_by)}{after_signer(report)}"])
    return "\n\n".join("\n".join(block) for block in blocks)


def _cut(text: str, longest: int | None) -> str:
    if longest is None or len(text) <= longest:
        return text
    lines_lost = text.count("\n", longest) + 1
    return f"{text[:longest]}…\n({count(lines_lost, 'line')} cut or left out)"


def _fit(items: list[list[str]], room: int) -> list[list[str]]:
    """Fit the items into `room` bytes, and return each one whole, cut to its first line, or empty.

    The first lines of all items take priority over any further lines.
    """
    shown: list[list[str]] = [[] for _ in items]
    for end in (1, None):
        for index, item in enumerate(items):
            extra = _size(item[:end]) - _size(shown[index])
            if extra <= room:
                shown[index], room = item[:end], room - extra
    return shown


def _size(lines: list[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _object(entry: ObjectSummary) -> list[str]:
    fields = [f"  {line}" for field in entry.fields for line in _field(field, entry.action)]
    return [f"- {_code(entry.object)} **{action_of(entry)}**", *fields]


def _field(field: FieldChange, action: Action) -> Iterator[str]:
    path, setter, value, old, lines = field_text(field, action)
    set_by = f" (set by {_code(setter)})" if setter else ""
    if lines:
        yield f"- {_code(path)}{set_by}"
        yield from (f"  {line}" for line in fenced("\n".join(lines), "diff"))
    elif old is None:
        yield f"- {_code(path)}: {_code(value)}{set_by}"
    else:
        yield f"- {_code(path)}: {_code(old)}{set_by} → {_code(value)}"


def _code(text: str) -> str:
    """Return the text as inline code."""
    ticks, line = _ticks(text, 1), printable(text).replace("\n", "\\n")
    return f"{ticks} {line} {ticks}" if "`" in text else f"`{line}`"


def _ticks(text: str, fewest: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    longest = max((len(run) for run in re.findall("`+", text)), default=0)
    return "`" * max(fewest, longest + 1)
