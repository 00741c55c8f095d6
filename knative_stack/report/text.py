"""The report for a terminal."""

from collections.abc import Iterator
from typing import NamedTuple

import click

from knative_stack.changes import Action
from knative_stack.changes.summary import FieldChange, Notice
from knative_stack.checks import Level
from knative_stack.errors import printable
from knative_stack.report.model import Report
from knative_stack.report.outline import VERDICTS, action_of, after_signer, field_text, headline, outline
from knative_stack.report.steps import step_lines

_LABELS = {Level.REFUSE: "Refused", Level.BLOCK: "Blocked", Level.WARN: "Warning", Level.NOTE: "Note"}
_LEVEL_COLOURS = {Level.REFUSE: "red", Level.BLOCK: "yellow", Level.WARN: "yellow"}
_NOTICE_COLOURS = {Notice.POSSIBLE: "yellow", Notice.UNKNOWN: "yellow", Notice.UNLIKELY: "green"}
_ACTION_COLOURS = {Action.DELETE: "red", Action.REPLACE: "red", Action.CREATE: "green"}
_DIFF_COLOURS = {"-": "red", "+": "green"}
_NAME_WIDTH = 56
# An old value up to this length is repeated next to the name of the field manager that set it.
_SHORT_VALUE = 16


class Line(NamedTuple):
    text: str
    colour: str | None = None
    bold: bool = False


def as_text(report: Report, *, full: bool = False, colour: bool = False) -> str:
    """Return the report as text. Its only control characters are newlines and, with `colour`, colour codes."""
    shown = []
    for line in lines_of(report, full=full):
        text = printable(line.text).replace("\n", "\\n")
        is_styled = colour and (line.colour or line.bold)
        shown.append(click.style(text, fg=line.colour, bold=line.bold or None) if is_styled else text)
    return "\n".join(shown)


def lines_of(report: Report, *, full: bool = False) -> Iterator[Line]:
    """Yield the lines of the report: the headline, impact, refusals and warnings, objects, notes and approval."""
    yield Line(headline(report.change), bold=True)
    if impact := report.impact:
        yield Line(f"  {VERDICTS[impact.notice]}", _NOTICE_COLOURS[impact.notice], bold=True)
        yield from (Line(f"  - {sentence}") for sentence in impact.lines)
    for level in (Level.REFUSE, Level.BLOCK, Level.WARN):
        yield from _findings(report, level)
    if report.is_for_another_cluster and not full:
        return
    entries, rest = outline(report.change, full=full)
    for entry in entries:
        yield Line(f"  {entry.object:<{_NAME_WIDTH}} {action_of(entry)}", _ACTION_COLOURS.get(entry.action, "cyan"))
        for field in entry.fields:
            yield from _field(field, entry.action)
    yield from (Line(f"  {text}") for text in rest)
    if full:
        yield from (Line(f"  {text}") for text in step_lines(report))
    yield from _findings(report, Level.NOTE)
    if report.approved_by:
        yield Line(f"  Approved by {report.approved_by}{after_signer(report)}", "green")


def _findings(report: Report, level: Level) -> Iterator[Line]:
    for finding in report.having(level):
        first, *others = finding.message.split("\n")
        yield Line(f"  {_LABELS[level]}: {first}", _LEVEL_COLOURS.get(level))
        yield from (Line(f"  {text}") for text in others)


def _field(field: FieldChange, action: Action) -> Iterator[Line]:
    path, setter, value, old, lines = field_text(field, action)
    set_by = f"   (set by {setter})" if setter else ""
    if lines:
        yield Line(f"    {path}{set_by}")
        yield from (Line(f"      {text}", _DIFF_COLOURS.get(text[0])) for text in lines)
    elif old is None:
        yield Line(f"    {path}   {value}{set_by}")
    else:
        if setter and len(old) <= _SHORT_VALUE:
            set_by = f"   ({old} was set by {setter})"
        yield Line(f"    {path}   {old} → {value}{'' if field.upstream else set_by}")
