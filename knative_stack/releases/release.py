"""A release as objects, each of them once."""

import contextlib
import json
import re
from dataclasses import dataclass
from typing import Any

import yaml

from knative_stack.errors import StackError
from knative_stack.files import write_atomically
from knative_stack.kube.objects import CRD, Obj, ObjectRef, canonical_json
from knative_stack.releases.lock import LockedFile, version_key
from knative_stack.releases.store import Store, sha256

# From each minor version of Serving on, the oldest Kubernetes that it starts on.
_MINIMUM_KUBERNETES = {
    (1, 15): "1.28",
    (1, 17): "1.30",
    (1, 18): "1.31",
    (1, 19): "1.32",
    (1, 21): "1.33",
    (1, 22): "1.34",
}
NEWEST_KNOWN_MINOR = (1, 23)


@dataclass(frozen=True)
class Release:
    version: str
    objects: dict[ObjectRef, Obj]
    # The component that owns each object: crds, serving-core or kourier.
    parts: dict[ObjectRef, str]
    # Each object as upstream wrote it, comments included.
    texts: dict[ObjectRef, str]

    @property
    def minimum_kubernetes(self) -> str | None:
        minor = version_key(self.version)[:2]
        return next((oldest for since, oldest in reversed(_MINIMUM_KUBERNETES.items()) if since <= minor), None)


def load_release(version: str, store: Store) -> Release:
    return assemble({file: _documents(file, store) for file in store.lock.files(version)})


def assemble(files: dict[LockedFile, list[tuple[str, Any]]]) -> Release:
    release = Release(next(iter(files)).version, {}, {}, {})
    first_seen: dict[ObjectRef, str] = {}
    for (file, documents), part in zip(files.items(), ("crds", "serving-core", "kourier"), strict=True):
        for text, obj in documents:
            if not obj:
                continue
            ref = ObjectRef.of(obj)
            if release.objects.setdefault(ref, obj) != obj:
                raise StackError(
                    f"{ref} is in both {first_seen[ref]} and {file.name} of {file.version}, and the copies differ. "
                    "Lock a release whose files belong together."
                )
            first_seen.setdefault(ref, file.name)
            release.parts.setdefault(ref, "crds" if ref.type == CRD else part)
            release.texts.setdefault(ref, text)
    return release


def split(content: bytes) -> list[str]:
    return re.split(r"\n---(?=\s)", content.decode().removeprefix("---"))


def parse(texts: list[str]) -> list[Any]:
    return [yaml.load(text + "\n", yaml.CSafeLoader) for text in texts]


def _documents(file: LockedFile, store: Store) -> list[tuple[str, Any]]:
    """Parsing takes longer than all else in a render, so the result is kept, and verified against the lock too."""
    texts = split(store.fetch(file)[1])
    cached = store.folder / "parsed" / f"{file.sha256}.json"
    content = cached.read_bytes() if cached.exists() else b""
    if sha256(content) != file.parsed_sha256:
        content = canonical_json(parse(texts))
        with contextlib.suppress(OSError):  # A read-only store is only slower.
            write_atomically(cached, content)
    return list(zip(texts, json.loads(content), strict=True))
