"""From an entry of `manifests` to the files that it names."""

from pathlib import Path

SUFFIXES = (".json", ".yaml", ".yml")
_WILDCARDS = frozenset("*?[")


def names_many(entry: str, folder: Path) -> bool:
    """Whether the entry is a folder or a glob. A file whose name only looks like a glob is one file."""
    path = folder / entry
    return path.is_dir() or (not path.exists() and not _WILDCARDS.isdisjoint(entry))


def files_of(entry: str, folder: Path) -> list[Path]:
    """The YAML and JSON files that a folder holds or a glob matches, at any depth, in the order of their names.

    Raises ValueError for a glob that is malformed.
    """
    matches = [folder / entry] if (folder / entry).is_dir() else _matches(entry, folder)
    files: set[Path] = set()
    for match in matches:
        files.update(_visible(match, "**/*") if match.is_dir() else [match])
    return sorted(path for path in files if path.suffix in SUFFIXES and not path.is_dir())


def _matches(pattern: str, folder: Path) -> list[Path]:
    steps = Path(pattern).parts
    first_wildcard = next(index for index, step in enumerate(steps) if not _WILDCARDS.isdisjoint(step))
    return _visible(folder.joinpath(*steps[:first_wildcard]), "/".join(steps[first_wildcard:]))


def _visible(base: Path, pattern: str) -> list[Path]:
    """The matches, without hidden files and folders such as `.git` and an editor's copies."""
    return [path for path in base.glob(pattern) if not any(s.startswith(".") for s in path.relative_to(base).parts)]
