"""Read the YAML documents of the entries under `manifests`."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from knative_stack.config.manifests import ManifestEntry
from knative_stack.config.yamlfile import YamlFile, as_kubectl_reads, parse_yaml, read_yaml
from knative_stack.desired.exclusions import Exclusions
from knative_stack.desired.foreign_files import foreign_document, foreign_file
from knative_stack.desired.kustomizations import KUSTOMIZATION_NAMES, Inputs, inputs_of, kustomization_in
from knative_stack.desired.kustomize import build_kustomization
from knative_stack.errors import ConfigError, Key, Problem, StackError, found, nearest
from knative_stack.files import shown_from
from knative_stack.kube.objects import to_yaml
from knative_stack.releases.store import PinnedUrl, Store

SUFFIXES = (".json", ".yaml", ".yml")
_WILDCARDS = frozenset("*?[")


class Source(NamedTuple):
    """A file to read as it is, or a kustomization file whose folder is to be built."""

    path: Path
    is_built: bool
    # Whether it is the store's copy of the file at a URL, which users cannot edit.
    is_downloaded: bool = False


class Manifest(NamedTuple):
    """A document that is expected to be one Kubernetes object, with where it came from."""

    value: Any
    # The config key of the document's entry, and that entry's `namespace`.
    cause: Key
    namespace: str | None
    source: Source
    file: YamlFile
    # The document's position in `file`.
    key: Key

    @property
    def where(self) -> str:
        """The document's file and line. For kustomize's output there is no line, since it is not a file on disk."""
        return self.file.name if self.source.is_built else self.file.where(self.key)

    def problem(self, message: str) -> Problem:
        if self.source.is_built or self.source.is_downloaded:
            return Problem(self.cause, f"in {self.where}: {message}")
        return Problem((), message, self.where)


def read_documents(entries: Mapping[int, ManifestEntry], project: Path, store: Store) -> Iterator[Manifest | Problem]:
    """Yield each document that is not excluded, and each problem. `entries` is keyed by index under `manifests`."""
    reader = _EntryReader(project, store)
    for index, entry in entries.items():
        cause: Key = ("manifests", index)
        exclusions, is_complete = Exclusions(entry, cause), True
        for item in reader.read(entry, cause):
            if isinstance(item, Problem):
                is_complete = False
                yield item
            elif not exclusions.excludes(item.value):
                what = foreign_document(item.value)
                yield item.problem(what) if what else item
        if is_complete:
            yield from exclusions.problems()


def pinned_url(entry: ManifestEntry, store: Store) -> PinnedUrl:
    """Return the entry's URL with its checksum.

    If it has no checksum, raise a StackError that gives the line to add.
    """
    url = str(entry.url)
    if not entry.sha256:
        line = to_yaml({"sha256": store.checksum_at(url)}).strip()
        raise StackError(
            f"{entry.title} has no sha256. Compare this checksum of its file with the publisher's, and add the line "
            f"below the entry's url:\n      {line}"
        )
    return PinnedUrl(url, entry.sha256)


class _EntryReader:
    def __init__(self, project: Path, store: Store) -> None:
        self.project, self.store = project, store
        self.inputs = cache(partial(inputs_of, project=project))
        self.seen: set[Hashable] = set()

    def read(self, entry: ManifestEntry, cause: Key) -> Iterator[Manifest | Problem]:
        """Yield the entry's documents. A file is skipped if an earlier entry has read it with the same options."""
        try:
            sources = self._sources(entry)
        except StackError as error:
            yield Problem(cause, str(error))
            return
        for source in sources:
            use = (source.path.resolve(), entry.namespace, entry.orphan, tuple(entry.exclude))
            if use in self.seen:
                continue
            self.seen.add(use)
            try:
                file = self._file(entry, source)
            except StackError as error:
                yield from _of_entry(error, cause, source)
                continue
            is_named = source.is_built or source.is_downloaded or source.path == self.project / str(entry.path)
            if is_named and not any(file.documents):
                yield Problem(cause, f"{file.name} has no objects. Fill it, or remove it from the list.")
            yield from _of_entry(ConfigError(file.problems), cause, source)
            for number, value in enumerate(file.documents):
                yield from _unlisted(Manifest(value, cause, entry.namespace, source, file, (number,)))

    def _sources(self, entry: ManifestEntry) -> list[Source]:
        if entry.path is not None:
            return _sources(entry.path, self.project, self.inputs)
        return [Source(self.store.stored(pinned_url(entry, self.store)), is_built=False, is_downloaded=True)]

    def _file(self, entry: ManifestEntry, source: Source) -> YamlFile:
        if source.is_built:
            return build_kustomization(source.path.parent, self.inputs(source.path), self.project)
        if source.is_downloaded:
            _, content = self.store.fetch(pinned_url(entry, self.store))
            name = Path(urlsplit(str(entry.url)).path).name or entry.title
            return parse_yaml(content, as_kubectl_reads, name, is_json=name.endswith(".json"))
        name = shown_from(self.project, source.path)
        if what := foreign_file(source.path):
            raise ConfigError([Problem((), what, name)])
        return read_yaml(source.path, as_kubectl_reads, name)


def _of_entry(error: StackError, cause: Key, source: Source) -> Iterable[Problem]:
    """Return the error as problems. They are reported at the config entry, unless they are in a plain local file."""
    if not isinstance(error, ConfigError):
        return [Problem(cause, str(error))]
    if source.is_built or source.is_downloaded:
        return [Problem(cause, line) for line in str(error).splitlines()]
    return error.problems


def _unlisted(document: Manifest) -> Iterator[Manifest | Problem]:
    """Yield the document or, for a List as `kubectl get` prints it, its items."""
    value = document.value
    is_list = isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value
    # SOPS puts its metadata on the List and not on the items, so keep an encrypted List whole, to be recognised.
    if is_list and "sops" not in value:
        items = value["items"] or []
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            yield document.problem(f"kubectl takes this {value['kind']} for a list, but its items are not objects.")
            return
        for index, item in enumerate(items):
            yield from _unlisted(document._replace(value=item, key=(*document.key, "items", index)))
    elif value is not None:
        yield document


def _sources(entry: str, project: Path, inputs: Callable[[Path], Inputs]) -> list[Source]:
    """Return the files and kustomizations that the entry's path or glob matches, sorted by path."""
    if "://" in entry:
        raise StackError(
            "is a URL, where the path of a local file is expected. Write the entry as `- url: https://…`, "
            "and `knative-stack check` prints the sha256 line to add."
        )
    if not entry.strip() or "\0" in entry:
        raise StackError(f"found {found(entry)}, expected the name of a file or a folder, or a glob.")
    path = project / entry
    try:
        # An existing file is taken literally, even if its name contains wildcard characters.
        if path.exists() and not path.is_dir():
            return [Source(path, is_built=path.name in KUSTOMIZATION_NAMES)]
        if not path.exists() and _WILDCARDS.isdisjoint(entry):
            raise StackError(f"there is no file or folder {found(entry)}. {_instead_of(path, project)}")
        matches = [path] if path.is_dir() else _matches(entry, project)
        sources = sorted({source for match in matches for source in _sources_at(match)})
    except (OSError, ValueError) as error:
        raise StackError(f"{found(entry)} cannot be searched: {error}. Correct the entry.") from None
    if not sources:
        # If this meant "no objects", a misspelt glob would delete all of the entry's objects.
        raise StackError(f"{found(entry)} matches no .yaml, .yml or .json file. Fix it, or remove it from the list.")
    _check_none_is_an_input(entry, sources, project, inputs)
    return sources


def _instead_of(missing: Path, project: Path) -> str:
    """Return advice for a path that does not exist, with a suggestion for its first misspelt component."""
    folder = next(parent for parent in missing.absolute().parents if parent.is_dir())
    step, *rest = missing.absolute().relative_to(folder).parts
    if similar := nearest(step, sorted(path.name for path in folder.iterdir()), cutoff=0.8):
        return f'Did you mean "{shown_from(project.absolute(), folder.joinpath(similar, *rest))}"?'
    return "Paths start at the folder of Pulumi.yaml. Correct the path, or remove it from the list."


def _sources_at(match: Path) -> list[Source]:
    if kustomization := kustomization_in(match):
        return [Source(kustomization, is_built=True)]
    files = _visible(match, "**/*") if match.is_dir() else [match]
    return [Source(path, is_built=False) for path in files if path.suffix in SUFFIXES and not path.is_dir()]


def _check_none_is_an_input(entry: str, sources: list[Source], project: Path, inputs: Callable[[Path], Inputs]) -> None:
    """Raise a StackError if a folder or glob matches a file that a kustomization reads.

    Applied directly, that file would lack the kustomization's namespace, image tags and patches.
    """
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
                "be applied by itself.\n  List the folder that you would give to `kubectl apply -k`, "
                "and knative-stack builds it."
            )


def _matches(pattern: str, folder: Path) -> list[Path]:
    steps = Path(pattern).parts
    first_wildcard = next(index for index, step in enumerate(steps) if not _WILDCARDS.isdisjoint(step))
    return _visible(folder.joinpath(*steps[:first_wildcard]), "/".join(steps[first_wildcard:]))


def _visible(base: Path, pattern: str) -> list[Path]:
    """Return the glob's matches, without hidden files and folders such as `.git` and editors' backups."""
    return [path for path in base.glob(pattern) if not any(s.startswith(".") for s in path.relative_to(base).parts)]
