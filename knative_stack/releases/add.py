"""Add a release to the project's lock."""

from typing import Any

import yaml

from knative_stack.errors import StackError
from knative_stack.files import write_atomically
from knative_stack.kube.knative import CONTROLLER, GATEWAY, VERSION_LABEL
from knative_stack.kube.objects import CRD, ObjectRef, digest, labels
from knative_stack.releases.download import download
from knative_stack.releases.lock import ASSETS, VERSION, LockedFile, asset_url
from knative_stack.releases.release import assemble, parse, split
from knative_stack.releases.store import Store, sha256

_LANDMARKS = (ObjectRef(*CRD, "", "services.serving.knative.dev"), CONTROLLER, GATEWAY)


def lock_release(store: Store, version: str, kourier: str | None = None) -> bool:
    """Download, inspect and lock the release. False if it was locked already, with the same checksums."""
    for given in (version, kourier or version):
        if not VERSION.fullmatch(given):
            raise StackError(f"{given} is not an exact version such as v1.22.0.")
    locked = store.lock.files(version) if version in store.lock.versions else []
    files: dict[LockedFile, list[tuple[str, Any]]] = {}
    contents = []
    kourier = kourier or (locked[-1].tag if locked else version)
    for name, tag, landmark in zip(ASSETS, (version, version, kourier), _LANDMARKS, strict=True):
        url = asset_url(name, tag)
        contents.append(content := download(url, store.progress))
        documents = _inspect(content, url, tag, landmark)
        files[LockedFile(version, name, url, sha256(content), digest([obj for _, obj in documents]))] = documents
    assemble(files)
    for old, new in zip(locked, files, strict=False):
        if old.sha256 != new.sha256:
            raise StackError(
                f"{version} is locked already, with another {old.name}.\n  locked: {old.sha256}  {old.url}\n"
                f"  found:  {new.sha256}  {new.url}\n  The lock was left as it is. Find out why the file differs."
            )
    if not locked:
        store.lock.add(list(files))
    for file, content in zip(files, contents, strict=True):
        write_atomically(store.stored(file), content)
    return not locked


def _inspect(content: bytes, url: str, version: str, landmark: ObjectRef) -> list[tuple[str, Any]]:
    def wrong(reason: str) -> StackError:
        return StackError(
            f"{url} is not that release's file: {reason}. Nothing was locked. Check KNATIVE_STACK_MIRROR."
        )

    try:
        texts = split(content)
        documents = parse(texts)
        objects = {ObjectRef.of(obj): obj for obj in documents if obj}
        versions = {f"v{labels(obj)[VERSION_LABEL]}" for obj in objects.values() if VERSION_LABEL in labels(obj)}
        digest(documents)
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError):
        raise wrong("it is not a list of Kubernetes objects") from None
    if landmark not in objects:
        raise wrong(f"it has no {landmark}")
    if landmark.type == CRD and any(ref.type != CRD for ref in objects):
        raise wrong("it has more than CRDs")
    if versions != {version}:
        raise wrong(f"its objects are labelled {', '.join(sorted(versions)) or 'with no version'}, not {version}")
    return list(zip(texts, documents, strict=True))
