"""Where a stack's own files name an image: the stack's config, its manifests, and what its kustomizations build."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from knative_stack.config.load import Stack
from knative_stack.desired.manifest_files import Manifest, read_documents
from knative_stack.errors import ConfigError, Key, Problem
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.knative.serving.traffic import REVISION_NAME
from knative_stack.kube.paths import get
from knative_stack.plain import walk


class Place(NamedTuple):
    """A key in a file. For an object that kustomize built, the file is the entry's kustomization, with no key."""

    path: Path
    key: Key | None


class NamedRevision(NamedTuple):
    """The name that a Knative Service gives its revision."""

    service: str
    name: str
    place: Place


class ImageUse(NamedTuple):
    image: str
    # What runs it: an object or a key of the config.
    user: str
    place: Place
    revision: NamedRevision | None = None


def image_uses(stack: Stack) -> list[ImageUse]:
    """Return every use of an image. Raise if the config or a manifest cannot be read."""
    documents = list(read_documents(stack.config.manifests, stack.folder))
    if problems := [*stack.problems, *(item for item in documents if isinstance(item, Problem))]:
        raise ConfigError(stack.locate(problems))
    return [*_in_config(stack), *(use for item in documents if isinstance(item, Manifest) for use in _in_object(item))]


def _in_config(stack: Stack) -> Iterator[ImageUse]:
    config = stack.config

    def place(*key: str | int) -> Place:
        file, inner = stack.source.origin(key)
        return Place(stack.folder / file.name, inner)

    for name, service in config.services.items():
        # The keys of an entry may be written in any case.
        spelling = {key.lower(): key for key in stack.source.values["services"][name]}
        revision = None
        if service.revision:
            revision = NamedRevision(
                name.split("/")[1], service.revision, place("services", name, spelling["revision"])
            )
        yield ImageUse(service.image, f"services.{name}", place("services", name, spelling["image"]), revision)
    for index, patch in enumerate(config.patches):
        for key, image in _container_images(patch.patch, ("patches", index, "patch")):
            yield ImageUse(image, patch.target, place(*key))
    for name, image in config.registry.overrides.items():
        yield ImageUse(image, f"registry.overrides.{name}", place("registry", "overrides", name))
    if config.gateway.image:
        yield ImageUse(config.gateway.image, "gateway.image", place("gateway", "image"))


def _in_object(document: Manifest) -> Iterator[ImageUse]:
    obj, source = document.value, document.source
    kind, name = get(obj, ("kind",)), get(obj, ("metadata", "name"))

    def place(*key: str | int) -> Place:
        return Place(source.path, None if source.is_built else (*document.key, *key))

    revision = None
    is_service = (str(get(obj, ("apiVersion",))).rpartition("/")[0], kind) == KNATIVE_SERVICE
    if is_service and get(obj, REVISION_NAME):
        revision = NamedRevision(str(name), str(get(obj, REVISION_NAME)), place(*map(str, REVISION_NAME)))
    for key, image in _container_images(obj, ()):
        yield ImageUse(image, f"{kind} {name}", place(*key), revision)


def _container_images(value: Any, key: Key) -> Iterator[tuple[Key, str]]:
    """Yield the image of each container at any depth, in any kind, which is also how kustomize finds them."""
    for at, item in walk(value, key):
        is_container = at[-2:-1] in (("containers",), ("initContainers",)) and isinstance(at[-1], int)
        if is_container and isinstance(get(item, ("image",)), str):
            yield (*at, "image"), item["image"]
