"""Knative's release files: locked by checksum, stored, and verified at every use."""

from pathlib import Path

from knative_stack.releases.release import Release, load_release
from knative_stack.releases.store import Store

__all__ = ["Release", "Store", "load_release", "release_paths"]


def release_paths(version: str, project: Path | None = None) -> list[Path]:
    """Absolute paths of a release's verified files. Their sorted order is the order to apply them in."""
    store = Store(project or Path.cwd())
    return [store.fetch(file)[0] for file in store.lock.files(version)]
