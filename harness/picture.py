"""`python -m harness.picture` draws docs/report.svg from a real preview on a sandbox."""

import html
import re
import tempfile
import textwrap
from pathlib import Path

from harness import ROOT, story
from harness.project import Project, fresh_project
from harness.source import find_source

_COLUMNS = 118
# The first pattern that a line matches gives its colour.
_COLOURS = {
    r"^\$|·": "#ffffff",
    r"^  Users should not": "#7ee787",
    r"^  (Users may|This report cannot|Blocked|Warning)": "#e3b341",
    r"^  \w+/": "#79c0ff",
    "": "#c9d1d9",
}


def report(project: Project) -> str:
    """Return what a preview shows on a cluster where an app runs and two things were edited by hand."""
    approval = {"required": True, "approvers": {"founder": project.new_key("founder")}}
    services = {"default/shop": {"image": "dev.local/shop"}}
    domain = {"config-domain": {"apps.example.com": ""}}
    project.configure(story.DECLARED, approval=approval, services=services, configMaps=domain)
    project.cli("approve", "--key", "founder", "--yes")
    project.up()
    story.set_request(project, "activator", "300m")
    story.set_key(project, "config-gc", "min-non-active-revisions", "5")
    story.wait_for_rollouts(project)
    diagnostics = project.pulumi("preview").partition("Diagnostics:\n")[2].partition("\n\n")[0]
    return "$ pulumi preview\n…\n" + textwrap.dedent(diagnostics.partition("\n")[2])


def drawn(text: str) -> str:
    """Return the text as an SVG picture of a terminal."""
    rows = []
    for line in text.splitlines():
        colour = next(colour for pattern, colour in _COLOURS.items() if re.search(pattern, line))
        for part in textwrap.wrap(line, _COLUMNS, subsequent_indent=" " * 6, break_on_hyphens=False):
            rows.append((part, colour))
    lines = [
        f'<text x="16" y="{28 + 20 * number}" fill="{colour}" xml:space="preserve">{html.escape(part)}</text>'
        for number, (part, colour) in enumerate(rows)
    ]
    size = f'width="{32 + 8 * _COLUMNS}" height="{26 + 20 * len(rows)}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Menlo, Consolas, monospace" font-size="13">'
    return "\n".join([start, f'<rect {size} rx="8" fill="#0d1117"/>', *lines, "</svg>\n"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, fresh_project(Path(scratch), find_source(Path(scratch))) as fresh:
        (ROOT / "docs" / "report.svg").write_text(drawn(report(fresh)), encoding="utf-8")
