"""The report for a pull request. Whatever a user wrote is in code, where Markdown and HTML mean nothing."""

import re
from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.changes.summary import FieldChange
from knative_stack.checks import Level
from knative_stack.errors import printable
from knative_stack.report.model import Report
from knative_stack.report.outline import SIGNED_AS, VERDICTS, action_of, field_text, headline, outline

_HEADINGS = {Level.REFUSE: "Refused", Level.HOLD: "Before `pulumi up`", Level.WARN: "Warnings", Level.NOTE: "Notes"}


def as_markdown(report: Report, *, full: bool = False) -> str:
    """Return the report in the order of the text form, with the objects and their fields folded away."""
    blocks = [[f"### {_code(headline(report.change))}"]]
    if impact := report.impact:
        blocks.append([f"**{VERDICTS[impact.notice]}**"])
        if impact.lines:
            blocks.append(fenced("\n".join(impact.lines)))
    for level in (Level.REFUSE, Level.HOLD, Level.WARN):
        blocks += _findings(report, level)
    if objects := _objects(report, full=full):
        blocks += [["<details><summary>Objects and fields</summary>"], objects, ["</details>"]]
    blocks += _findings(report, Level.NOTE)
    if report.approved_by:
        blocks.append([f"Approved by {_code(report.approved_by)}{SIGNED_AS[report.signed_as]}"])
    return "\n\n".join("\n".join(block) for block in blocks)


def fenced(text: str, language: str = "text") -> list[str]:
    """Return the lines of a code block that the text cannot end."""
    fence = _ticks(text, 3)
    return [f"{fence}{language}", *printable(text).split("\n"), fence]


def _findings(report: Report, level: Level) -> list[list[str]]:
    findings = report.having(level)
    if not findings:
        return []
    return [[f"**{_HEADINGS[level]}**"], fenced("\n".join(finding.message for finding in findings))]


def _objects(report: Report, *, full: bool) -> list[str]:
    if report.is_for_another_cluster and not full:
        return []
    entries, rest = outline(report.change, full=full)
    lines = []
    for entry in entries:
        lines.append(f"- {_code(entry.object)} **{action_of(entry)}**")
        for field in entry.fields:
            lines += [f"  {line}" for line in _field(field, entry.action)]
    return lines + [f"- {_code(line)}" for line in rest]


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
