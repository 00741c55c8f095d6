"""From the entries of `manifests` to the documents that they stand for."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from knative_stack.config.manifests import ManifestEntry
from knative_stack.config.yamlfile import YamlFile, as_kubectl_reads, read_yaml
from knative_stack.desired.foreign_files import foreign_document, foreign_file
from knative_stack.desired.kustomizations import KUSTOMIZATION_NAMES, Inputs, inputs_of, kustomization_in
from knative_stack.desired.kustomize import build_kustomization
from knative_stack.errors import ConfigError, Key, Problem, StackError, found
from knative_stack.files import shown_from

SUFFIXES = (".json", ".yaml", ".yml")
_WILDCARDS = frozenset("*?[")


class Source(NamedTuple):
    """A file that is read as it is, or a kustomization's file, whose folder is built."""

    path: Path
    is_built: bool


class Manifest(NamedTuple):
    """What should be one object."""

    value: Any
    # The entry's key in the config, and the namespace that it gives.
    cause: Key
    namespace: str | None
    source: Source
    file: YamlFile
    # Its place in that file.
    key: Key

    @property
    def where(self) -> str:
        """Its file and line. What kustomize built has no line that anyone could open."""
        return self.file.name if self.source.is_built else self.file.where(self.key)

    def problem(self, message: str) -> Problem:
        if self.source.is_built:
            return Problem(self.cause, f"in {self.where}: {message}")
        return Problem((), message, self.where)


def read_documents(entries: Iterable[ManifestEntry], project: Path) -> Iterator[Manifest | Problem]:
    """Yield each document and each mistake. A file is read once for each namespace, however many entries match it."""
    seen: set[tuple[Path, str | None]] = set()
    inputs = cache(partial(inputs_of, project=project))
    for index, entry in enumerate(entries):
        cause: Key = ("manifests", index)
        try:
            sources = _sources(entry.path, project, inputs)
        except StackError as error:
            yield Problem(cause, str(error))
            continue
        for source in sources:
            if (source.path.resolve(), entry.namespace) in seen:
                continue
            seen.add((source.path.resolve(), entry.namespace))
            try:
                file = _read(source, project, inputs)
            except StackError as error:
                yield from _of_entry(error, cause, source)
                continue
            if (source.is_built or source.path == project / entry.path) and not any(file.documents):
                yield Problem(cause, f"{file.name} has no objects. Fill it, or remove it from the list.")
            yield from _of_entry(ConfigError(file.problems), cause, source)
            for number, value in enumerate(file.documents):
                yield from _unlisted(Manifest(value, cause, entry.namespace, source, file, (number,)))


def _read(source: Source, project: Path, inputs: Callable[[Path], Inputs]) -> YamlFile:
    if source.is_built:
        return build_kustomization(source.path.parent, inputs(source.path), project)
    name = shown_from(project, source.path)
    if what := foreign_file(source.path):
        raise ConfigError([Problem((), what, name)])
    return read_yaml(source.path, as_kubectl_reads, name)


def _of_entry(error: StackError, cause: Key, source: Source) -> Iterable[Problem]:
    """Return the error's problems. Those of a kustomization name the entry, since many can share one base."""
    if not isinstance(error, ConfigError):
        return [Problem(cause, str(error))]
    return [Problem(cause, line) for line in str(error).splitlines()] if source.is_built else error.problems


def _unlisted(document: Manifest) -> Iterator[Manifest | Problem]:
    """Yield the document or, for a List as `kubectl get` prints it, its items."""
    value = document.value
    if what := foreign_document(value):
        yield document.problem(what)
    elif isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value:
        items = value["items"] or []
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            yield document.problem(f"kubectl takes this {value['kind']} for a list, and its items are no objects.")
            return
        for index, item in enumerate(items):
            yield from _unlisted(document._replace(value=item, key=(*document.key, "items", index)))
    elif value is not None:
        yield document


def _sources(entry: str, project: Path, inputs: Callable[[Path], Inputs]) -> list[Source]:
    """Return what the entry names, in the order of their names."""
    if "://" in entry:
        raise StackError(f"found {found(entry)}, expected a local file. Download it, and commit it.")
    if not entry.strip() or "\0" in entry:
        raise StackError(f"found {found(entry)}, expected the name of a file or a folder, or a glob.")
    path = project / entry
    try:
        # A file whose name only looks like a glob is one file.
        if not path.is_dir() and (path.exists() or _WILDCARDS.isdisjoint(entry)):
            return [Source(path, is_built=path.name in KUSTOMIZATION_NAMES and path.exists())]
        matches = [path] if path.is_dir() else _matches(entry, project)
        sources = sorted({source for match in matches for source in _sources_at(match)})
    except (OSError, ValueError) as error:
        raise StackError(f"{found(entry)} cannot be searched: {error}. Mend the entry.") from None
    if not sources:
        # Taking this for "no objects" would let a misspelt glob delete them all.
        raise StackError(f"{found(entry)} matches no .yaml, .yml or .json file. Mend it, or remove it from the list.")
    _check_none_is_an_input(entry, sources, project, inputs)
    return sources


def _sources_at(match: Path) -> list[Source]:
    if kustomization := kustomization_in(match):
        return [Source(kustomization, is_built=True)]
    files = _visible(match, "**/*") if match.is_dir() else [match]
    return [Source(path, is_built=False) for path in files if path.suffix in SUFFIXES and not path.is_dir()]


def _check_none_is_an_input(entry: str, sources: list[Source], project: Path, inputs: Callable[[Path], Inputs]) -> None:
    """Raise if a search found what a kustomization reads. By itself that lacks its namespace, tags and patches."""
    folders = {folder for source in sources for folder in source.path.resolve().parents}
    by_path = {source.path.resolve(): source for source in sources}
    for kustomization in sorted(filter(None, map(kustomization_in, folders))):
        own = by_path.get(kustomization.resolve())
        built = own.path if own and own.is_built else None
        read = inputs(built or kustomization).files & by_path.keys()
        if used := sorted(path for path in read if by_path[path].path != built):
            file, folder = (shown_from(project.resolve(), path) for path in (used[-1], kustomization.parent))
            raise StackError(
                f"{found(entry)} matches {file}, which is part of the kustomization in {folder}, and is not meant to "
                "be applied by itself.\n  Name the folder that you would give to `kubectl apply -k`, and it is built."
            )


def _matches(pattern: str, folder: Path) -> list[Path]:
    steps = Path(pattern).parts
    first_wildcard = next(index for index, step in enumerate(steps) if not _WILDCARDS.isdisjoint(step))
    return _visible(folder.joinpath(*steps[:first_wildcard]), "/".join(steps[first_wildcard:]))


def _visible(base: Path, pattern: str) -> list[Path]:
    """The matches, without hidden files and folders such as `.git` and an editor's copies."""
    return [path for path in base.glob(pattern) if not any(s.startswith(".") for s in path.relative_to(base).parts)]
