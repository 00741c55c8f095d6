"""`python -m harness.reference` writes the tables of docs/reference.md, and stack.schema.json, from the code."""

import json
import re
from collections.abc import Iterator

import click

from harness import ROOT
from knative_stack.cli import main
from knative_stack.config.containers import ContainerConfig
from knative_stack.config.placement import Placement
from knative_stack.config.schema import stack_file_schema
from knative_stack.config.stack import StackConfig
from knative_stack.kube.objects import Obj

PAGE = ROOT / "docs" / "reference.md"

_SCHEMA = StackConfig.model_json_schema()
# Several sections have these keys, so they get one table of their own.
_SHARED = [*ContainerConfig.key_names(), *Placement.key_names()]
_HAVE_SHARED_KEYS = ("workloads", "services", "placement")
_TYPE_NAMES = {"object": "mapping", "array": "list"}
_COMMON_OPTIONS = ("--stack", "--config-file")
_KEY_HEADER = ["| Key | Type | Meaning |", "|---|---|---|"]


def current_page() -> str:
    """Return the reference page, with the text between each `<!-- NAME -->` and `<!-- end -->` regenerated."""
    tables = {"keys": _keys(), "shared keys": _shared_keys(), "commands": _commands()}

    def fill(match: re.Match[str]) -> str:
        return "\n".join([f"<!-- {match[1]} -->", *tables[match[1]], "<!-- end -->"])

    return re.sub(r"<!-- ([a-z ]+) -->\n.*?<!-- end -->", fill, PAGE.read_text(), flags=re.DOTALL)


def _keys() -> Iterator[str]:
    yield from _KEY_HEADER
    for name, field in _SCHEMA["properties"].items():
        yield from _rows(name, field, name in _SCHEMA["required"], _SHARED if name in _HAVE_SHARED_KEYS else [])


def _shared_keys() -> Iterator[str]:
    yield from _KEY_HEADER
    for name in _SHARED:
        yield next(_rows(name, _SCHEMA["$defs"]["ServiceConfig"]["properties"][name], False, []))


def _rows(key: str, field: Obj, required: bool, left_out: list[str]) -> Iterator[str]:
    """Yield the key's table row, and the rows of its nested keys that have a description."""
    default = ", required" if required else _default(field)
    yield f"| `{key}` | {_type(field)}{default} | {_cell(field['description'])} |"
    prefix, section = _section(key, field)
    for name, inner in section.get("properties", {}).items():
        if "description" in inner and name not in left_out:
            rows = _rows(f"{prefix}.{name}", inner, name in section.get("required", []), left_out)
            # A product's `workloads` has the same keys as the top-level one, so they are not repeated.
            yield from [next(rows)] if name == "workloads" else rows


def _forms(field: Obj) -> list[Obj]:
    """Return the alternative schemas of a field, without null and with references resolved."""
    forms = [form for form in field.get("anyOf", [field]) if form.get("type") != "null"]
    return [_SCHEMA["$defs"][form["$ref"].rpartition("/")[2]] if "$ref" in form else form for form in forms]


def _section(key: str, field: Obj) -> tuple[str, Obj]:
    """Return the prefix for the field's nested keys, such as `key.NAME` or `key[]`, and the schema that has them."""
    form = next((each for each in _forms(field) if "properties" in each), _forms(field)[0])
    if isinstance(entries := form.get("additionalProperties"), dict):
        return f"{key}.NAME", _forms(entries)[0]
    return (f"{key}[]", _forms(form["items"])[0]) if "items" in form else (key, form)


def _type(field: Obj) -> str:
    names = []
    for form in _forms(field):
        # A field that also accepts a number or a boolean is read as a string.
        kind = "string" if isinstance(form.get("type"), list) else form.get("type", "object")
        is_told = all(choice in field["description"] for choice in form.get("enum", []))
        names += [_TYPE_NAMES.get(kind, kind)] if is_told else [f"`{choice}`" for choice in form["enum"]]
    return " or ".join(dict.fromkeys(names))


def _default(field: Obj) -> str:
    default = field.get("default")
    if default in (None, {}, []):
        return ""
    return f", default `{default if isinstance(default, str) else json.dumps(default)}`"


def _commands(group: click.Group = main, prefix: str = "") -> Iterator[str]:
    if not prefix:
        yield from ("| Command | Does |", "|---|---|")
    for name in group.commands or group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name) or group
        if isinstance(command, click.Group):
            yield from _commands(command, f"{name} ")
            continue
        context = click.Context(command)
        arguments = [param.make_metavar(context) for param in command.params if isinstance(param, click.Argument)]
        lines = [_cell((command.help or "").partition("\n\n")[0])]
        for param in command.params:
            is_common = prefix + name != "init" and param.opts[-1] in _COMMON_OPTIONS
            if isinstance(param, click.Option) and not is_common:
                value = "" if param.is_flag else f" {param.make_metavar(context)}"
                lines.append(_cell(f"`{param.opts[-1]}{value}`: {param.help or ''}"))
        yield f"| `{' '.join([prefix + name, *arguments])}` | {'<br>'.join(lines)} |"


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(current_page())
    (ROOT / "stack.schema.json").write_text(json.dumps(stack_file_schema(), indent=2) + "\n")
