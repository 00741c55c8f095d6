"""Further objects, from files in the project. No message from here quotes a Secret's value."""

import base64
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from knative_stack.config.yamlfile import YamlFile, as_kubectl_reads, read_yaml
from knative_stack.desired.manifest_files import files_of, names_many
from knative_stack.desired.service_manifests import service_from_manifest
from knative_stack.desired.shapes import shape_mistakes
from knative_stack.errors import ConfigError, Key, Problem, StackError, dotted, found
from knative_stack.kube.bookkeeping import INVENTORY, PREFIXES, RECEIPT
from knative_stack.kube.exports import as_declared
from knative_stack.kube.objects import KNATIVE_SERVICE, SECRET, Obj, ObjectRef, top_level_fields, whole_numbers
from knative_stack.kube.paths import Path as FieldPath
from knative_stack.kube.paths import get, put, show
from knative_stack.kube.quantity import canonical_quantities

_REQUIRED: tuple[FieldPath, ...] = (("apiVersion",), ("kind",), ("metadata", "name"))
_METADATA_MAPS: tuple[FieldPath, ...] = (("metadata", "labels"), ("metadata", "annotations"))
_DATA_FIELDS = ("binaryData", "data", "stringData")
_DATA_KEY = re.compile(r"[-\w.]{1,253}", re.ASCII)


def read_manifests(
    names: list[str], folder: Path, config_defaults: Mapping[str, str] | None = None
) -> Iterator[tuple[Key, Obj] | Problem]:
    """Each object of the files, folders and globs, with the entry that names it, and each mistake in them.

    `config_defaults` has the stack's keys of that ConfigMap, by which Knative names a container that has no name.
    """
    sources: dict[ObjectRef, str] = {}
    for item in _files(names, folder):
        if isinstance(item, Problem):
            yield item
            continue
        cause, file = item
        yield from file.problems
        for key, document in _documents(file):
            try:
                obj = _as_stored(document, config_defaults or {})
            except StackError as error:
                yield Problem((), str(error), file.where(key))
                continue
            ref = ObjectRef.of(obj)
            if ref in sources:
                yield Problem((), f"{ref} comes from {sources[ref]}. Keep one of the two.", file.where(key))
            else:
                sources[ref] = f"{dotted(cause)} already, at {file.where(key)}"
                yield cause, obj


def _files(entries: list[str], folder: Path) -> Iterator[tuple[Key, YamlFile] | Problem]:
    """Each file once, however many entries match it."""
    seen: set[Path] = set()
    for index, entry in enumerate(entries):
        cause: Key = ("manifests", index)
        try:
            paths = _paths(entry, folder)
        except StackError as error:
            yield Problem(cause, str(error))
            continue
        for path in [path for path in paths if path not in seen]:
            seen.add(path)
            name = str(path.relative_to(folder) if path.is_relative_to(folder) else path)
            try:
                file = read_yaml(path, as_kubectl_reads, name)
            except ConfigError as error:
                yield from error.problems
                continue
            if path == folder / entry and not any(file.documents):
                yield Problem(cause, f"{name} has no objects. Fill it, or remove it from the list.")
            yield cause, file


def _paths(entry: str, folder: Path) -> list[Path]:
    if "://" in entry:
        raise StackError(f"found {found(entry)}, expected a local file. Download it, and commit it.")
    if not entry.strip() or "\0" in entry:
        raise StackError(f"found {found(entry)}, expected the name of a file or a folder, or a glob.")
    try:
        paths = files_of(entry, folder) if names_many(entry, folder) else [folder / entry]
    except (OSError, ValueError) as error:
        raise StackError(f"{found(entry)} cannot be searched: {error}. Mend the entry.") from None
    if not paths:
        # Taking this for "no objects" would let a misspelt glob delete them all.
        raise StackError(f"{found(entry)} matches no .yaml, .yml or .json file. Mend it, or remove it from the list.")
    return paths


def _documents(file: YamlFile) -> Iterator[tuple[Key, Any]]:
    """Each document with its place in the file. A List, as `kubectl get` prints it, stands for its items."""
    for number, document in enumerate(file.documents):
        if str(get(document, ("kind",))).endswith("List") and isinstance(document.get("items"), list):
            for index, item in enumerate(document["items"]):
                yield (number, "items", index), item
        elif document is not None:
            yield (number,), document


def _as_stored(document: Any, config_defaults: Mapping[str, str]) -> Obj:
    """The object in the form that the API server gives back, so that it can be compared. Raises if it cannot work."""
    _check_identity(document)
    _check_text_mappings(document)
    obj = as_declared(whole_numbers(_without_nulls(document)))
    if ObjectRef.of(obj).type == KNATIVE_SERVICE and not obj["metadata"].get("namespace"):
        obj = put(obj, ("metadata", "namespace"), "default")
    ref = ObjectRef.of(obj)
    _check_fields(ref, obj)
    if mistakes := list(shape_mistakes(obj)):
        raise StackError(f"{ref}: " + "\n  ".join(mistakes))
    obj = canonical_quantities(ref, _with_canonical_base64(ref, obj))
    return service_from_manifest(obj, config_defaults) if ref.type == KNATIVE_SERVICE else obj


def _check_identity(document: Any) -> None:
    if get(document, ("kind",)) == "Kustomization" and not get(document, ("metadata", "name")):
        raise StackError("is a Kustomization. Commit what `kubectl kustomize` prints, or name the files with a glob.")
    if get(document, ("metadata", "generateName")) and not get(document, ("metadata", "name")):
        raise StackError(
            "has metadata.generateName, and a stack knows its objects by name. Give it a metadata.name.\n"
            "  For Knative's migration Job, put storageMigration in knative-stack:addons instead."
        )
    for path in _REQUIRED:
        value = get(document, path)
        if not value or not isinstance(value, str):
            # With one line indented wrongly, a mapping here can be the rest of a Secret.
            shown = "a mapping or a list" if isinstance(value, dict | list) else found(value)
            raise StackError(f"{show(path)}: found {shown}, expected text. Is this a Kubernetes object?")
    if not isinstance(document["metadata"].get("namespace", ""), str):
        raise StackError("metadata.namespace: expected text. Quote it, or remove it.")
    if not isinstance(document["metadata"].get("finalizers") or [], list):
        raise StackError(f"{ObjectRef.of(document)}: metadata.finalizers must be a list.")


def _check_text_mappings(document: Obj) -> None:
    ref = ObjectRef.of(document)
    for path in (*_METADATA_MAPS, *((field,) for field in _DATA_FIELDS)):
        values = get(document, path)
        if values is None:
            continue
        if not isinstance(values, dict):
            raise StackError(f"{ref}: {show(path)} must be a mapping of keys to text. Write {{}} for an empty one.")
        if not all(isinstance(value, str) for value in values.values()):
            raise StackError(
                f"{ref}: {show(path)} must be a mapping of text. Quote its numbers and booleans, its empty values, "
                "and those that start with a symbol."
            )
        if path not in _METADATA_MAPS and not all(map(_DATA_KEY.fullmatch, values)):
            raise StackError(f"{ref}: a key of {show(path)} has more than letters, digits, -, _ and a dot. Rename it.")


def _check_fields(ref: ObjectRef, obj: Obj) -> None:
    if ref in (RECEIPT, INVENTORY):
        raise StackError(f"{ref} is the stack's to write. Remove it.")
    for path in _METADATA_MAPS:
        for key in get(obj, path) or {}:
            if key.startswith(PREFIXES):
                raise StackError(f"{ref}: {key} is the stack's to set. Remove it.")
    allowed = top_level_fields(obj) | ({"stringData"} if ref.type == SECRET else set())
    if extra := sorted(obj.keys() - allowed):
        raise StackError(
            f"{ref}: Pulumi cannot pass on {', '.join(extra)}. Check the spelling, or apply this object apart."
        )


def _with_canonical_base64(ref: ObjectRef, obj: Obj) -> Obj:
    """The API server keeps bytes, and gives them back as base64 on one line. It moves `stringData` into `data`."""
    field = "data" if ref.type == SECRET else "binaryData"
    for key, text in obj.get(field, {}).items():
        try:
            content = base64.b64decode("".join(text.split()), validate=True)
        except ValueError:
            plain = "stringData" if ref.type == SECRET else "data"
            raise StackError(f"{ref}: {show((field, key))} is not base64. Encode it, or move it to {plain}.") from None
        obj = put(obj, (field, key), base64.b64encode(content).decode())
    for key, text in obj.get("stringData", {}).items():
        obj = put(obj, ("data", key), base64.b64encode(text.encode()).decode())
    return dict(put(obj, ("stringData",), None))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
