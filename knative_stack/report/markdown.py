"""The report for a pull request. Whatever a user wrote is in code, where Markdown and HTML mean nothing."""

import re
from collections.abc import Iterator

from knative_stack.changes.summary import FieldChange
from knative_stack.checks import Level
from knative_stack.errors import printable
from knative_stack.report.model import Report
from knative_stack.report.outline import action_of, headline, outline, setter_of, values_of

_HEADINGS = {Level.REFUSE: "Refused", Level.HOLD: "Before `pulumi up`", Level.WARN: "Warnings", Level.NOTE: "Notes"}


def as_markdown(report: Report, *, full: bool = False) -> str:
    entries, rest = outline(report.change, full=full)
    lines = [f"### {_code(headline(report.change))}", ""]
    for entry in entries:
        lines.append(f"- {_code(entry.object)} **{action_of(entry)}**")
        lines += [f"  {line}" for field in entry.fields for line in _field(field)]
    lines += [f"- {_code(line)}" for line in rest]
    for level, heading in _HEADINGS.items():
        if findings := report.having(level):
            lines += ["", f"**{heading}**", "", *fenced("\n".join(finding.message for finding in findings))]
    if report.approved_by:
        lines += ["", f"Approved by {_code(report.approved_by)}."]
    return "\n".join(lines).strip()


def fenced(text: str, language: str = "text") -> list[str]:
    fence = _ticks(text, 3)
    return [f"{fence}{language}", *printable(text).split("\n"), fence]


def _field(field: FieldChange) -> Iterator[str]:
    values, setter = values_of(field), setter_of(field)
    by = f" (set by {_code(setter)})" if setter else ""
    if isinstance(values, list):
        yield f"- {_code(field.path)}{by}"
        yield from (f"  {line}" for line in fenced("\n".join(values), "diff"))
    else:
        yield f"- {_code(field.path)}: {_code(values[0])}{by} → {_code(values[1])}"


def _code(text: str) -> str:
    ticks, line = _ticks(text, 1), printable(text).replace("\n", "\\n")
    return f"{ticks} {line} {ticks}" if "`" in text else f"`{line}`"


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
