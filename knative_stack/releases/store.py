"""Release files on disk: the project's `vendor/` folder first, then the store that all projects share."""

import hashlib
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from knative_stack.errors import StackError
from knative_stack.files import cache_folder, write_atomically
from knative_stack.knative.catalog import parts_of
from knative_stack.knative.model import Product
from knative_stack.knative.serving.product import SERVING
from knative_stack.releases.lock import VERSION, Lock, LockedFile

# The subfolder, in the store and in `vendor/`, for the files that `manifests` references by URL.
_URLS = "urls"


def sha256(content: bytes) -> str:
    """Return the content's checksum, in the lock's format."""
    return hashlib.sha256(content).hexdigest()


class PinnedUrl(NamedTuple):
    """A file that an entry of `manifests` locks by its checksum."""

    url: str
    sha256: str

    @property
    def name(self) -> str:
        """The file's name on disk. It depends on the URL too, so that a new URL with the old checksum is noticed."""
        stem = Path(self.url.partition("?")[0]).stem
        return f"{re.sub(r'[^-.A-Za-z0-9]', '_', stem)[:100]}-{sha256((self.url + self.sha256).encode())[:12]}.yaml"


StoredFile = LockedFile | PinnedUrl


class Store:
    """Provides the verified release files of one project and product, and downloads those that are missing."""

    def __init__(
        self, project: Path, progress: Callable[[str], None] = lambda _: None, product: Product = SERVING
    ) -> None:
        self.lock = Lock(project, product)
        self.vendor = project.absolute() / "vendor"
        self.folder = Path(os.environ.get("KNATIVE_STACK_CACHE") or cache_folder() / "releases").expanduser().absolute()
        self.progress = progress

    def of(self, product: Product) -> "Store":
        """Return the same project's store for another product."""
        return self if product is self.lock.product else Store(self.vendor.parent, self.progress, product)

    def stored(self, file: StoredFile) -> Path:
        """Return the file's path in the shared store."""
        if isinstance(file, PinnedUrl):
            return self.folder / _URLS / file.name
        # Two projects may lock one version with different versions of a part, so the folder's name includes a digest of
        # the required files' checksums.
        checksums = "".join(locked.sha256 for locked in self.lock.files(file.version))
        return self.folder / f"{file.version}-{sha256(checksums.encode())[:12]}" / file.name

    def vendored(self, file: StoredFile) -> Path:
        """Return the file's path in the project's `vendor/` folder."""
        return self.vendor / (_URLS if isinstance(file, PinnedUrl) else file.version) / file.name

    def fetch(self, file: StoredFile) -> tuple[Path, bytes]:
        """Return the file's path and its verified content. It is downloaded only if neither folder has it."""
        for path, option in ((self.vendored(file), " --vendor"), (self.stored(file), "")):
            if path.exists():
                advice = f"To replace it: {self._pull_command(file)}{option}"
                return path, _verified(file, path.read_bytes(), str(path), advice)
        return self.stored(file), self._download(file)

    def checksum_at(self, url: str) -> str:
        """Download the file at the URL, and return its checksum. Nothing is stored."""
        return sha256(self._unverified(url))

    def pull(self, version: str, *, vendor: bool = False, options: Collection[str] = ()) -> None:
        """Pull each of the release's files."""
        for file in self.lock.files(version, options):
            self.pull_file(file, vendor=vendor)

    def pull_file(self, file: StoredFile, *, vendor: bool = False) -> None:
        """Put the file in the store and, with `vendor`, in the vendor folder too. A damaged copy is replaced."""
        in_store, in_vendor = _read_intact(file, self.stored(file)), _read_intact(file, self.vendored(file))
        content = in_store or in_vendor or self._download(file)
        if not in_store:
            write_atomically(self.stored(file), content)
        if vendor and not in_vendor:
            write_atomically(self.vendored(file), content)
        attributes = self.vendor / ".gitattributes"
        if vendor and not attributes.exists():
            write_atomically(attributes, b"# These files are checksummed: keep their line endings.\n*.yaml -text\n")

    def prune_vendored_urls(self, in_use: Collection[PinnedUrl]) -> list[Path]:
        """Remove the vendored files of all other URLs, and return their paths."""
        vendored = (self.vendor / _URLS).glob(f"*-{'[0-9a-f]' * 12}.yaml")
        unused = sorted(set(vendored) - set(map(self.vendored, in_use)))
        for path in unused:
            path.unlink()
        return unused

    def prune_vendor(self) -> list[Path]:
        """Remove the release files of versions that the lock no longer lists, and return their paths."""
        unlisted = []
        for part in parts_of(self.lock.product):
            for path in self.vendor.glob(f"*/{part.file}"):
                version = path.parent.name
                if VERSION.fullmatch(version) and version not in self.lock.versions:
                    unlisted.append(path)
        for path in unlisted:
            path.unlink()
            if not any(path.parent.iterdir()):
                path.parent.rmdir()
        return unlisted

    def _pull_command(self, file: StoredFile) -> str:
        if isinstance(file, PinnedUrl):
            return "knative-stack releases pull"
        addon = f" --addon {file.part.addon}" if file.part.addon else ""
        return self.lock.command("pull", file.version) + addon

    def _download(self, file: StoredFile) -> bytes:
        advice = "Nothing was stored. Check KNATIVE_STACK_MIRROR, and any proxy between."
        if isinstance(file, PinnedUrl):
            advice = (
                "Nothing was stored. If you changed the url, set sha256 to the checksum that was found. "
                "If you did not, the file has changed at its source: find out why before you trust it."
            )
        content = _verified(file, self._unverified(file.url), f"The download of {file.url.partition('?')[0]}", advice)
        write_atomically(self.stored(file), content)
        return content

    def _unverified(self, url: str) -> bytes:
        # Importing requests takes a third of an offline command's time, and is needed only for a download.
        from knative_stack.releases.download import download  # noqa: PLC0415

        return download(url, self.progress)


def _read_intact(file: StoredFile, path: Path) -> bytes | None:
    """Return the verified content at this path, or None if the file is missing or damaged."""
    return _intact(file, path.read_bytes()) if path.exists() else None


def _intact(file: StoredFile, content: bytes) -> bytes | None:
    """Return the content if it has the locked checksum, after undoing git's CRLF conversion if needed, or else None."""
    for candidate in (content, content.replace(b"\r\n", b"\n")):
        if sha256(candidate) == file.sha256:
            return candidate
    return None


def _verified(file: StoredFile, content: bytes, what: str, advice: str) -> bytes:
    if (intact := _intact(file, content)) is not None:
        return intact
    raise StackError(
        f"{what} has the wrong checksum.\n  locked: {file.sha256}\n  found:  {sha256(content)}\n  {advice}"
    )
