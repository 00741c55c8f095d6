"""The report for a terminal."""

from collections.abc import Iterator

from knative_stack.changes import Action
from knative_stack.changes.summary import FieldChange
from knative_stack.checks import Level
from knative_stack.errors import printable
from knative_stack.report.model import Report
from knative_stack.report.outline import action_of, headline, outline, setter_of, values_of

_LEADS = {Level.NOTE: "", Level.WARN: "Warning: ", Level.HOLD: "", Level.REFUSE: "Refused: "}


def as_text(report: Report, *, full: bool = False) -> str:
    entries, rest = outline(report.change, full=full)
    lines = []
    for entry in entries:
        lines.append(f"{entry.object:<56} {action_of(entry)}")
        lines += [f"  {line}" for field in entry.fields for line in _field(field, entry.action)]
    lines += rest
    for level, lead in _LEADS.items():
        lines += [line for finding in report.having(level) for line in f"{lead}{finding.message}".split("\n")]
    if report.approved_by:
        lines.append(f"Approved by {report.approved_by}.")
    return "\n".join(
        printable(line).replace("\n", "\\n") for line in [headline(report.change), *(f"  {line}" for line in lines)]
    )


def _field(field: FieldChange, action: Action) -> Iterator[str]:
    values, setter = values_of(field), setter_of(field)
    if isinstance(values, list):
        yield field.path + (f"   (set by {setter})" if setter else "")
        yield from (f"  {line}" for line in values)
    else:
        change = values[1] if action == Action.CREATE and field.old is None else " → ".join(values)
        subject = f"{values[0]} was " if len(values[0]) <= 16 else ""
        yield f"{field.path}   {change}" + (f"   ({subject}set by {setter})" if setter and not field.upstream else "")
