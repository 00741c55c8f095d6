"""The desired objects as YAML: one stream, or a kustomize base."""

from collections.abc import Iterable
from pathlib import Path

from knative_stack.desired.pipeline import Desired
from knative_stack.desired.stages import Stage
from knative_stack.errors import StackError
from knative_stack.files import write_atomically
from knative_stack.kube.objects import ObjectRef, to_yaml

# How a later render knows its own files.
_MARK = b"# Written by knative-stack render, which replaces or removes this file."
_KUSTOMIZATION = "kustomization.yaml"


def render(desired: Desired, refs: Iterable[ObjectRef] | None = None) -> str:
    """An object that the config leaves alone is given as upstream wrote it."""

    def text(ref: ObjectRef) -> str:
        obj = desired.objects[ref]
        return (
            desired.release.texts[ref].lstrip("\n") + "\n" if obj is desired.release.objects.get(ref) else to_yaml(obj)
        )

    return "".join(f"---\n{text(ref)}" for ref in (desired.objects if refs is None else refs))


def write_base(desired: Desired, folder: Path) -> list[Path]:
    """Sorted order is apply order."""
    names = {stage: f"{stage.value}-{stage.name.lower()}.yaml" for stage in Stage}
    staged = {name: [ref for ref in desired.objects if desired.stage(ref) == stage] for stage, name in names.items()}
    files = {name: render(desired, refs) for name, refs in staged.items() if refs}
    kind = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
    files[_KUSTOMIZATION] = to_yaml(kind | {"sortOptions": {"order": "fifo"}, "resources": list(files)})
    existing = [path for name in (*names.values(), _KUSTOMIZATION) if (path := folder / name).exists()]
    own = [path for path in existing if path.read_bytes().startswith(_MARK)]
    if foreign := [path.name for path in existing if path.name in files and path not in own]:
        raise StackError(f"{folder} has {', '.join(foreign)}, which render did not write. Choose another folder.")
    for name, text in files.items():
        write_atomically(folder / name, _MARK + b"\n" + text.encode())
    for path in own:
        if path.name not in files:
            path.unlink()
    return [folder / name for name in files]
