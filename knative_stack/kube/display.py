"""Paths and values as people are shown them."""

import json
import re
from typing import Any

from knative_stack.kube.objects import CRD, SECRET, ObjectRef, digest
from knative_stack.kube.paths import POD_SPEC, Path, show, within

MASK = "(secret)"


def short_path(path: Path) -> str:
    return show(path[len(POD_SPEC) :] if within(path[:-1], POD_SPEC) else path)


def masked(ref: ObjectRef, path: Path, value: Any) -> Any:
    """Secrets are hidden, and what would run to pages is summed up."""
    if value is None:
        return None
    if ref.type == SECRET and within(path, ("data",)):
        return MASK
    if ref.type == CRD and path == ("spec", "versions"):
        versions = (f"{v['name']}: {_size(v.get('schema'))} fields, digest {digest(v)[:8]}" for v in value)
        return f"(schema {'; '.join(versions)})"
    return f"(documentation {digest(value)[:8]})" if path == ("data", "_example") else value


def as_shown(value: Any) -> str:
    """On one line. Text goes without quotes where nothing can be mistaken."""
    if value is None:
        return "(none)"
    plain = isinstance(value, str) and re.fullmatch(r"[^\s\"→]+|\((schema|documentation) [\w:;, ]+\)", value)
    return value if plain and value != "(none)" else json.dumps(value, ensure_ascii=False)


def _size(schema: Any) -> int:
    return len(schema.get("properties") or ()) + sum(map(_size, schema.values())) if isinstance(schema, dict) else 0
