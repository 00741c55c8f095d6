"""Further objects, from files in the project."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from knative_stack.config.yamlfile import as_kubectl_reads, read_yaml
from knative_stack.errors import ConfigError, Key, Problem, found
from knative_stack.kube.bookkeeping import INVENTORY, PREFIXES, RECEIPT
from knative_stack.kube.objects import CRD, KNATIVE_SERVICE, SECRET, Obj, ObjectRef, top_level_fields, whole_numbers
from knative_stack.kube.paths import Path as FieldPath
from knative_stack.kube.paths import get, put, show
from knative_stack.kube.quantity import canonical_quantities
from knative_stack.kube.runtime import SERVER_FIELDS

_REQUIRED: tuple[FieldPath, ...] = (("apiVersion",), ("kind",), ("metadata", "name"))
_OF_A_CRD: tuple[FieldPath, ...] = (("spec", "group"), ("spec", "scope"), ("spec", "names", "kind"))


def read_manifests(names: list[str], folder: Path) -> Iterator[tuple[Key, Obj] | Problem]:
    for index, name in enumerate(names):
        if "://" in name:
            yield Problem(
                ("manifests", index), f"found {found(name)}, expected a local file. Download it, and commit it."
            )
            continue
        try:
            file = read_yaml(folder / name, as_kubectl_reads, name)
        except ConfigError as error:
            yield from error.problems
            continue
        yield from file.problems
        if not any(file.documents):
            yield Problem(("manifests", index), f"{name} has no objects. Fill it, or remove it from the list.")
        for number, document in enumerate(file.documents):
            if document is not None and (reason := _unusable(document)):
                yield Problem((), reason, file.where((number,)))
            elif document:
                yield ("manifests", index), _as_stored(_without_nulls(document))


def _unusable(document: Any) -> str | None:
    if str(get(document, ("kind",))).endswith("List"):
        return "has a kind that ends in List. Write its items as documents of their own, with --- between them."
    for path in _REQUIRED:
        if not get(document, path) or not isinstance(get(document, path), str):
            return f"{show(path)}: found {found(get(document, path))}, expected text. Is this a Kubernetes object?"
    if not isinstance(document["metadata"].get("namespace", ""), str):
        return "metadata.namespace: expected text. Quote it, or remove it."
    ref = ObjectRef.of(document)
    if ref.type == KNATIVE_SERVICE:
        return f"{ref} is a Knative Service. Declare it under services, where its flags and placement are checked."
    if ref in (RECEIPT, INVENTORY):
        return f"{ref} is the stack's to write. Remove it."
    if ref.type == CRD and (lacking := _lacking(document)):
        return f"{ref} needs {lacking}. Add it."
    for path in (("metadata", "labels"), ("metadata", "annotations"), ("stringData",), ("data",)):
        values = get(document, path) or {}
        if not isinstance(values, dict) or not all(isinstance(value, str) for value in values.values()):
            return f"{ref}: {show(path)} must be a mapping of text. Quote its numbers and booleans."
        if reserved := next((key for key in values if key.startswith(PREFIXES)), None):
            return f"{ref}: {reserved} is the stack's to set. Remove it."
    extra = document.keys() - top_level_fields(document) - {"status", *["stringData"] * (ref.type == SECRET)}
    if extra:
        return (
            f"{ref}: Pulumi cannot pass on {', '.join(sorted(extra))}. Check the spelling, or apply this object apart."
        )
    return None


def _lacking(crd: Obj) -> str | None:
    versions = get(crd, ("spec", "versions"))
    if not versions or not isinstance(versions, list) or not all(get(version, ("name",)) for version in versions):
        return "a list of spec.versions, each with a name"
    return next((show(path) for path in _OF_A_CRD if not isinstance(get(crd, path), str)), None)


def _as_stored(obj: Obj) -> Obj:
    """In the form that the API server gives back, so that it can be compared."""
    for key, text in obj.get("stringData", {}).items():
        obj = put(obj, ("data", key), base64.b64encode(text.encode()).decode())
    for path in (("stringData",), *SERVER_FIELDS):
        obj = put(obj, path, None)
    return canonical_quantities(ObjectRef.of(obj), whole_numbers(obj))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
