"""The desired objects as YAML, in one stream or as a kustomize base, and the images that they need."""

from collections.abc import Iterable
from pathlib import Path

from knative_stack.desired.result import Desired
from knative_stack.desired.stages import Stage
from knative_stack.errors import StackError
from knative_stack.files import write_atomically
from knative_stack.kube.objects import ObjectRef, to_yaml
from knative_stack.kube.paths import get
from knative_stack.transforms.registry import MIRROR, image_mentions
from knative_stack.transforms.transform import run

# The first line of every written file, by which a later `render` recognises the files that it may overwrite.
_HEADER = b"# Written by knative-stack render, which replaces or removes this file."
_KUSTOMIZATION = "kustomization.yaml"
# Users' pipelines reference these files, so neither the names nor their numbers may change.
_FILES = ("crds", "namespaces", "foundation", "settings", "workloads", "webhooks", "extras", "services", "jobs")
_FILE_OF_STAGE = {Stage[name.upper()]: f"{number}-{name}.yaml" for number, name in enumerate(_FILES, 1)}
# The settings that point at a copy of the same image, rather than at a different image.
_COPIES = (MIRROR, ("registry", "overrides"))


def render(desired: Desired, refs: Iterable[ObjectRef] | None = None) -> str:
    """Return these objects, or all of them, as one YAML stream. An unchanged object keeps upstream's exact text."""
    documents = []
    for ref in desired.objects if refs is None else refs:
        obj = desired.objects[ref]
        is_untouched = obj is desired.release.objects.get(ref)
        documents.append(desired.release.texts[ref].lstrip("\n") + "\n" if is_untouched else to_yaml(obj))
    return "".join(f"---\n{document}" for document in documents)


def write_base(desired: Desired, folder: Path) -> list[Path]:
    """Write a kustomize base with one file for each stage, and return the paths. The file names sort in apply order."""
    texts = _base(desired)
    existing = [name for name in (*_FILE_OF_STAGE.values(), _KUSTOMIZATION) if (folder / name).exists()]
    own = [name for name in existing if (folder / name).read_bytes().startswith(_HEADER)]
    if in_the_way := [name for name in existing if name in texts and name not in own]:
        raise StackError(f"{folder} has {', '.join(in_the_way)}, which render did not write. Choose another folder.")
    for name, text in texts.items():
        write_atomically(folder / name, _HEADER + b"\n" + text.encode())
    for name in own:
        if name not in texts:
            (folder / name).unlink()
    return [folder / name for name in texts]


def _base(desired: Desired) -> dict[str, str]:
    """Return the text of each file of the kustomize base, by file name."""
    texts = {}
    for stage, name in _FILE_OF_STAGE.items():
        if refs := [ref for ref in desired.objects if desired.stage(ref) == stage]:
            texts[name] = render(desired, refs)
    kustomization = {
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "sortOptions": {"order": "fifo"},
        "resources": list(texts),
    }
    return texts | {_KUSTOMIZATION: to_yaml(kustomization)}


def image_sources(desired: Desired) -> dict[str, str]:
    """Map each image that the cluster pulls to the original image that it is a copy of."""
    sources = {}
    for ref, path in image_mentions(desired.objects):
        others = [transform for transform in desired.transforms.get(ref, []) if transform.cause[:2] not in _COPIES]
        original = run(desired.sources[ref], others)
        sources[get(desired.objects[ref], path)] = get(original, path)
    return sources
