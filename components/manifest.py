"""Objects loaded through `ConfigFile`, with all of its quirks."""

import json
import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import pulumi
from pulumi_kubernetes.yaml import ConfigFile

from knative_stack.kinds import has_fields_of_its_own
from knative_stack.kube.objects import Obj, ObjectRef, with_integers

# Gives the object as Pulumi should have it, or None to drop it, and sets its options.
Shaper = Callable[[Obj, pulumi.ResourceOptions], Obj | None]
# By `ObjectRef.qualified`.
Resources = dict[str, pulumi.CustomResource]

_NOT_PRINTABLE_ASCII = re.compile(r"[^ -~]")


def load(
    name: str, prefix: str, objects: Mapping[ObjectRef, Obj], shape: Shaper, parent: pulumi.Resource
) -> tuple[ConfigFile, pulumi.Output[Resources]]:
    """Return the ConfigFile and its resources. It checks no checksum, so it is given a file of verified objects."""
    kept: dict[str, str] = {}
    apart: Resources = {}

    # ConfigFile passes `opts` only to a function with exactly two parameters, and ignores what it returns.
    def transformation(obj: Obj, opts: pulumi.ResourceOptions) -> None:
        shaped = shape(with_integers(obj), opts)
        obj.clear()
        obj.update(shaped if shaped and _is_carried(shaped) else {"apiVersion": "v1", "kind": "List"})
        if not shaped:
            return
        ref = ObjectRef.of(shaped)
        if not _is_carried(shaped):
            # The parent in `opts` is the ConfigFile, so the URN is the one that it would give.
            group_version = shaped["apiVersion"] if ref.group else f"core/{shaped['apiVersion']}"
            token = f"kubernetes:{group_version}:{ref.kind}"
            apart[ref.qualified] = pulumi.CustomResource(token, f"{prefix}-{ref.key}", shaped, opts)
        else:
            kept[f"{shaped['apiVersion']}/{ref.kind}:{prefix}-{ref.key}"] = ref.qualified

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "objects.yaml")
        file.write_text("".join(map(as_document, objects.values())))
        options = pulumi.ResourceOptions(parent=parent)
        loaded = ConfigFile(name, str(file), options, transformations=[transformation], resource_prefix=prefix)
    return loaded, loaded.resources.apply(lambda resources: {ref: resources[key] for key, ref in kept.items()} | apart)


def _is_carried(obj: Obj) -> bool:
    """Whether ConfigFile can register the object. It hands on only the spec of a kind that it does not know.

    It also insists on required fields, which an object that is only named does not have.
    """
    is_only_named = obj.keys() == {"apiVersion", "kind", "metadata"} and "annotations" not in obj["metadata"]
    return not (has_fields_of_its_own(obj) or is_only_named)


def as_document(obj: Obj) -> str:
    """A YAML document in ASCII, since ConfigFile reads in the locale's encoding.

    It is JSON but for the escapes: JSON writes an emoji as two surrogates, which YAML does not take.
    """
    text = json.dumps(obj, ensure_ascii=False)
    return "---\n" + _NOT_PRINTABLE_ASCII.sub(lambda match: f"\\U{ord(match[0]):08x}", text) + "\n"
