"""Validate settings whose value is a Go template.

Knative parses each template, and runs most of them once on sample values. This module finds the same errors in simple
templates: an unclosed action or block, and an unknown function or field. It accepts a template whose errors would show
only by running it.
"""

import re
from collections.abc import Collection

from knative_stack.knative.settings.forms import Form

_QUOTED = r""""(?:[^"\\\n]|\\.)*"|`[^`]*`|'(?:[^'\\\n]|\\.)+'"""
_ACTION = re.compile(rf"""\{{\{{(?:-\s)?(/\*.*?\*/|(?:{_QUOTED}|[^"`'{{}}])*?)(?:\s-)?\}}\}}""", re.DOTALL)
_FUNCTION = re.compile(r"(?<![\w.$])[A-Za-z_]\w*")
_FIELD = re.compile(r"(?<![\w)$])\.([A-Za-z_]\w*)")

_OPEN_A_BLOCK = ("block", "define", "if", "range", "with")
_BUILT_IN = (
    "and break call continue else end eq false ge gt html index js le len lt ne nil not or print printf println slice "
    "template true urlquery"
)
_OBJECT_METADATA = (
    "Annotations CreationTimestamp DeletionGracePeriodSeconds DeletionTimestamp Finalizers GenerateName Generation "
    "Labels ManagedFields Name Namespace OwnerReferences ResourceVersion SelfLink UID"
)
# What Go's URL parser accepts as a host name, with or without a user and a port.
_HOST = re.compile(r"([^/?#\s]*@)?([-\w.~!$&'()*+,;=<>\"\]]+|\[[\w:.]+\])(:[0-9]*)?/?(#\S*)?")


def try_out(template: str, fields: Collection[str] | None) -> str:
    """Return an approximation of the template's output, with `x` for each value. Raise ValueError if it is invalid.

    `fields` are the fields that it may use. With None, fields are not checked.
    """
    output, depth = "", 0
    pieces = _ACTION.split(re.sub(r"(?<!\s)\s++(?=\{\{-\s)|(?<=\s-\}\})\s+", "", template))
    for text, action in zip(pieces[::2], [*pieces[1::2], None], strict=True):
        if "{{" in text:
            raise ValueError("an action is not closed")
        if depth == 0:
            output += text
        if action is None or action.startswith("/*"):
            continue
        code = re.sub(_QUOTED, "0", action)
        # Fields inside a block are not checked: the block may never run, and `range` and `with` rebind the dot.
        _check_action(code, fields if depth == 0 else None)
        keyword = re.split(r"\W", code.strip())[0]
        if keyword in ("else", "end") and depth == 0:
            raise ValueError(f"{keyword} is outside any block")
        if keyword in _OPEN_A_BLOCK:
            depth += 1
        elif keyword == "end":
            depth -= 1
        if depth == 0:
            output += "x"
    if depth:
        raise ValueError("a block has no end")
    return output


def _check_action(code: str, fields: Collection[str] | None) -> None:
    if not code.strip():
        raise ValueError("an action is empty")
    if code.count("(") != code.count(")"):
        raise ValueError("its parentheses do not match")
    for name in _FUNCTION.findall(code):
        if name not in (*_BUILT_IN.split(), *_OPEN_A_BLOCK):
            raise ValueError(f"{name} is not a function, and a field starts with a dot")
    for name in _FIELD.findall(code):
        if fields is not None and name not in fields:
            raise ValueError(f"there is no field .{name}")


def _is_template(template: str, fields: Collection[str] | None) -> bool:
    try_out(template, fields)
    return True


def _has_block(template: str) -> bool:
    return re.search(r"\{\{[-\s]*end\b", template) is not None


def _gives_host(template: str) -> bool:
    if re.search(r"\{\{[-\s]*\.(Annotations|Labels)\.\w+[-\s]*\}\}", template) and not _has_block(template):
        raise ValueError('a missing label or annotation would give "<no value>", so write {{index .Labels "name"}}')
    return _HOST.fullmatch(try_out(template, ("Name", "Namespace", "Domain", "Annotations", "Labels"))) is not None


CONTAINER_NAME = Form(
    "a Go template over the Service's metadata, such as {{.Name}}",
    in_range=lambda template: _is_template(template, _OBJECT_METADATA.split()),
)
DOMAIN_NAME = Form(
    "a Go template that makes a host name from .Name, .Namespace, .Domain, .Annotations and .Labels",
    in_range=_gives_host,
)
TAG_NAME = Form("a Go template over .Name and .Tag", in_range=lambda template: _is_template(template, ("Name", "Tag")))
REQUEST_LOG = Form("a Go template", str.strip, lambda template: _is_template(template, None))
