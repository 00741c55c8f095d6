"""Do what a refusal says, exactly as it is printed. tests/unit/test_printed_advice.py requires that of each one."""

import itertools
import re
import textwrap

import yaml

COMMAND = re.compile(r"(kubectl|knative-stack|pulumi) ")


def refusal(project):
    """What `diff` prints of a change that is refused."""
    return project.cli("diff", expect=2)


def follow_advice(project, output, *leads, fill=(), under=(), act=None):
    """Follow the advice after each occurrence of each lead. Then run `up`, which must succeed, and return its output.

    A command is run, and config is merged into the stack file. `fill` has the values for the advice's placeholders,
    `under` is where config without a `knative-stack:` key belongs, and `act` follows advice of any other kind.
    """
    for lead in leads:
        pieces = advice_after(output, lead)
        assert pieces, f"{lead!r} was not printed:\n{output}"
        for advice in pieces:
            for placeholder, value in dict(fill).items():
                advice = advice.replace(placeholder, value)  # noqa: PLW2901
            if act:
                act(advice)
            elif COMMAND.match(advice):
                project.run("bash", "-ec", advice, stdin="typed at the prompt")
            else:
                _paste(project, yaml.safe_load(advice), under)
    return project.up()


def advice_after(output, lead):
    """Return the rest of each line that has the lead, with the lines below it, up to the next sentence."""
    # Pulumi prints the beginning of each message twice, and all of it only at the end.
    lines, found = output.rpartition("Diagnostics:")[2].splitlines(), {}
    for number, line in enumerate(lines):
        if lead in line:
            starts_in_lower_case = re.compile(rf" {{{max(1, len(line) - len(line.lstrip()))},}}(?!error:)[a-z#-]")
            below = textwrap.dedent("\n".join(itertools.takewhile(starts_in_lower_case.match, lines[number + 1 :])))
            found[f"{line.partition(lead)[2].strip()}\n{below}".strip()] = None
    return list(found)


def _paste(project, config, under):
    stack = yaml.safe_load(project.stack_file.read_text())
    place = stack["config"]
    for step in under:
        place = place[step]
    place |= _merged(place, config)
    project.stack_file.write_text(yaml.safe_dump(stack))


def _merged(old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return old + new if isinstance(old, list) else new
