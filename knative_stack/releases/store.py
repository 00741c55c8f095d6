"""Release files on disk: the project's `vendor/` folder first, then the store that all projects share."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from knative_stack.errors import StackError
from knative_stack.files import cache_folder, write_atomically
from knative_stack.releases.lock import ASSETS, VERSION, Lock, LockedFile


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Store:
    def __init__(self, project: Path, progress: Callable[[str], None] = lambda _: None) -> None:
        self.lock = Lock(project)
        self.vendor = project.absolute() / "vendor"
        self.folder = Path(os.environ.get("KNATIVE_STACK_CACHE") or cache_folder() / "releases").expanduser().absolute()
        self.progress = progress

    def stored(self, file: LockedFile) -> Path:
        # Two projects may lock one version with different Kouriers, so the folder is named for all three files.
        release = sha256("".join(f.sha256 for f in self.lock.files(file.version)).encode())[:12]
        return self.folder / f"{file.version}-{release}" / file.name

    def vendored(self, file: LockedFile) -> Path:
        return self.vendor / file.version / file.name

    def fetch(self, file: LockedFile) -> tuple[Path, bytes]:
        """The file's place and its verified content, downloaded only if neither folder has it."""
        for path in (self.vendored(file), self.stored(file)):
            if path.exists():
                repair = f"knative-stack releases pull {file.version}{' --vendor' * (path == self.vendored(file))}"
                return path, _verified(file, path.read_bytes(), str(path), f"To replace it: {repair}")
        return self.stored(file), self._download(file)

    def pull(self, version: str, *, vendor: bool = False) -> None:
        """Have every file of the release, in place of any that is damaged."""
        for file in self.lock.files(version):
            paths = [self.stored(file), self.vendored(file)]
            copies = {path: _intact(file, path.read_bytes()) for path in paths if path.exists()}
            content = next(filter(None, copies.values()), None) or self._download(file)
            for path in paths[: 1 + vendor]:
                if not copies.get(path):
                    write_atomically(path, content)
        if vendor and not (attributes := self.vendor / ".gitattributes").exists():
            write_atomically(attributes, b"# These files are checksummed: keep their line endings.\n*.yaml -text\n")

    def prune_vendor(self) -> list[Path]:
        """Remove the release files of versions that the lock no longer lists, and nothing else."""
        ghosts = [
            path
            for name in ASSETS
            for path in self.vendor.glob(f"*/{name}")
            if VERSION.fullmatch(path.parent.name) and path.parent.name not in self.lock.versions
        ]
        for path in ghosts:
            path.unlink()
            if not any(path.parent.iterdir()):
                path.parent.rmdir()
        return ghosts

    def _download(self, file: LockedFile) -> bytes:
        # Importing requests takes a third of an offline command's time, and a full store never needs it.
        from knative_stack.releases.download import download  # noqa: PLC0415

        advice = "Nothing was stored. Check KNATIVE_STACK_MIRROR, and any proxy between."
        content = _verified(file, download(file.url, self.progress), f"The download of {file.url}", advice)
        write_atomically(self.stored(file), content)
        return content


def _intact(file: LockedFile, content: bytes) -> bytes | None:
    """The locked bytes, also from a checkout in which git changed the line endings."""
    return next((c for c in (content, content.replace(b"\r\n", b"\n")) if sha256(c) == file.sha256), None)


def _verified(file: LockedFile, content: bytes, what: str, advice: str) -> bytes:
    if intact := _intact(file, content):
        return intact
    raise StackError(
        f"{what} has the wrong checksum.\n  locked: {file.sha256}\n  found:  {sha256(content)}\n  {advice}"
    )
