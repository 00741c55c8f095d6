"""Read the objects under `manifests`, from local files and URLs. No message in this module quotes a Secret's value."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from knative_stack.config.manifests import ManifestEntry
from knative_stack.desired.exports import as_declared
from knative_stack.desired.foreign_files import ENCRYPTED
from knative_stack.desired.manifest_files import Manifest, read_documents
from knative_stack.errors import Key, Problem, StackError, choose_from, dotted, found
from knative_stack.kinds import shape_mistakes, top_level_fields
from knative_stack.knative.serving.names import INVENTORY, KNATIVE_SERVICE, RECEIPT
from knative_stack.knative.serving.validation import as_knative_stores
from knative_stack.kube.bookkeeping import PREFIXES
from knative_stack.kube.objects import CONFIG_MAP, SECRET, Obj, ObjectRef, with_integers
from knative_stack.kube.paths import Path as FieldPath
from knative_stack.kube.paths import get, show
from knative_stack.kube.quantity import canonical_quantities
from knative_stack.kube.scopes import ScopeOf, in_namespace, known_scopes, without_cluster
from knative_stack.plain import without_nulls
from knative_stack.releases import Store

_REQUIRED: tuple[FieldPath, ...] = (("apiVersion",), ("kind",), ("metadata", "name"))
_METADATA_MAPS: tuple[FieldPath, ...] = (("metadata", "labels"), ("metadata", "annotations"))
_DATA_MAPS: tuple[FieldPath, ...] = (("binaryData",), ("data",), ("stringData",))
_DATA_KEY = re.compile(r"[-\w.]{1,253}", re.ASCII)
_SOPS_VALUE = b"ENC[AES256_GCM,"


def read_manifests(
    entries: Iterable[ManifestEntry],
    folder: Path,
    config_defaults: Mapping[str, str] | None = None,
    upstream: Iterable[Obj] = (),
    scope_of: ScopeOf = without_cluster,
    store: Store | None = None,
) -> Iterator[tuple[Key, Obj, str] | Problem]:
    """Yield (config key, object, file and line) for each object of the entries, and a Problem for each mistake.

    The file and line are empty for an object from a URL, since users cannot edit it. `config_defaults` has the stack's
    keys of config-defaults, from which Knative names unnamed containers. `scope_of` says whether a kind is namespaced.
    It is called only for kinds that are not built in, and have no CRD in these entries or in `upstream`.
    """
    documents = []
    for item in read_documents(dict(enumerate(entries)), folder, store or Store(folder)):
        if isinstance(item, Problem):
            yield item
        elif mistake := _identity_mistake(item.value):
            yield item.problem(mistake)
        else:
            documents.append(item)
    scopes = {KNATIVE_SERVICE: True} | known_scopes([*upstream, *(document.value for document in documents)])
    firsts: dict[ObjectRef, Manifest] = {}
    for document in documents:
        value, kind = document.value, ObjectRef.of(document.value).type
        namespaced = scopes[kind] if kind in scopes else scope_of((value["apiVersion"], value["kind"]))
        try:
            obj = _as_stored(in_namespace(value, namespaced, document.namespace), config_defaults or {})
        except StackError as error:
            yield document.problem(str(error))
            continue
        ref = ObjectRef.of(obj)
        first = firsts.setdefault(ref, document)
        if first is document:
            yield document.cause, obj, "" if document.source.is_downloaded else document.where
        elif first.cause != document.cause:
            origin = f"{dotted(first.cause)} already, at {first.where}"
            yield document.problem(f"{ref} comes from {origin}. Keep one of the two. {how_to_exclude(ref)}")
        # A concatenated release file may contain the same object twice, and users cannot remove the duplicate.
        elif not (document.source.is_downloaded and first.value == value):
            origin = f"{dotted(first.cause)} already, at {first.where}"
            yield document.problem(f"{ref} comes from {origin}. Keep one of the two.")


def how_to_exclude(ref: ObjectRef) -> str:
    """Return the sentence that explains how to exclude a duplicate of the object from its entry."""
    return f"To leave this copy out, add to its entry: exclude: [{ref.qualified if ref.kind == 'Service' else ref}]"


def _as_stored(document: Obj, config_defaults: Mapping[str, str]) -> Obj:
    """Return the object as the API server would store it, for comparison. Raise a StackError if it is invalid."""
    ref = ObjectRef.of(document)
    has_data = ref.type in (CONFIG_MAP, SECRET)
    if not isinstance(document["metadata"].get("finalizers") or [], list):
        raise StackError(f"{ref}: metadata.finalizers must be a list.")
    _check_text_mappings(document, _METADATA_MAPS + _DATA_MAPS if has_data else _METADATA_MAPS)
    obj = as_declared(with_integers(without_nulls(document)))
    _check_fields(ref, obj)
    if mistakes := shape_mistakes(obj):
        raise StackError(f"{ref}: " + "\n  ".join(mistakes.values()))
    if has_data:
        return _with_canonical_base64(ref, obj)
    obj = canonical_quantities(ref, obj)
    return as_knative_stores(obj, config_defaults) if ref.type == KNATIVE_SERVICE else obj


def _identity_mistake(document: Any) -> str | None:
    if get(document, ("metadata", "generateName")) and not get(document, ("metadata", "name")):
        return (
            "has metadata.generateName, but a stack identifies its objects by name. Give it a metadata.name.\n"
            "  For Knative's migration Job, put storageMigration in knative-stack:addons instead."
        )
    for path in _REQUIRED:
        value = get(document, path)
        if not value or not isinstance(value, str):
            # Do not print a mapping or a list: after one wrongly indented line, it could contain a Secret's data.
            shown = "a mapping or a list" if isinstance(value, dict | list) else found(value)
            return f"{show(path)}: found {shown}, expected a string. Is this a Kubernetes object?"
    if not isinstance(document["metadata"].get("namespace"), str | None):
        return "metadata.namespace: expected a string. Quote it, or remove it."
    return None


def _check_text_mappings(document: Obj, paths: Iterable[FieldPath]) -> None:
    ref = ObjectRef.of(document)
    for path in paths:
        values = get(document, path)
        if values is None:
            continue
        if not isinstance(values, dict):
            raise StackError(f"{ref}: {show(path)} must be a mapping of keys to strings. Write {{}} for an empty one.")
        if not all(isinstance(value, str) for value in values.values()):
            raise StackError(
                f"{ref}: {show(path)} must be a mapping of strings. Quote its numbers and booleans, its empty values, "
                "and those that start with a symbol."
            )
        if path not in _METADATA_MAPS and not all(map(_DATA_KEY.fullmatch, values)):
            raise StackError(f"{ref}: a key of {show(path)} has more than letters, digits, -, _ and a dot. Rename it.")


def _check_fields(ref: ObjectRef, obj: Obj) -> None:
    if ref in (RECEIPT, INVENTORY):
        raise StackError(f"{ref} is written by the stack itself. Remove it.")
    for path in _METADATA_MAPS:
        for key in get(obj, path) or {}:
            if key.startswith(PREFIXES):
                raise StackError(f"{ref}: {key} is set by the stack itself. Remove it.")
    allowed = top_level_fields(obj) | ({"stringData"} if ref.type == SECRET else set())
    if extra := sorted(obj.keys() - allowed):
        raise StackError(f"{ref} has no field {found(extra[0])}.{choose_from(extra[0], sorted(allowed), 'It has')}")
    if isinstance(obj.get("items"), list):
        raise StackError(f"{ref} has items, so kubectl and Pulumi take it for a list. Correct its kind, or that field.")


def _with_canonical_base64(ref: ObjectRef, obj: Obj) -> Obj:
    """Return the ConfigMap or Secret with its data as the API server returns it.

    That is base64 without line breaks, with `stringData` moved into `data`.
    """
    field, plain = ("data", "stringData") if ref.type == SECRET else ("binaryData", "data")
    contents = {}
    for key, text in obj.get(field, {}).items():
        try:
            contents[key] = base64.b64decode("".join(text.split()), validate=True)
        except ValueError:
            raise StackError(f"{ref}: {show((field, key))} is not base64. Encode it, or move it to {plain}.") from None
    contents |= {key: text.encode() for key, text in obj.get("stringData", {}).items()}
    # A kustomize generator passes the values of a SOPS-encrypted .env file through with this prefix.
    if any(content.startswith(_SOPS_VALUE) for content in contents.values()):
        raise StackError(f"{ref} {ENCRYPTED}")
    encoded = {key: base64.b64encode(content).decode() for key, content in contents.items()}
    return {key: value for key, value in obj.items() if key != "stringData"} | ({field: encoded} if encoded else {})
