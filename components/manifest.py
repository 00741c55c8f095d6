"""Objects loaded through `ConfigFile`, with all of its quirks."""

import contextlib
import inspect
import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pulumi
from pulumi_kubernetes.yaml import ConfigFile

from knative_stack.kube.bookkeeping import DECLARED
from knative_stack.kube.objects import Obj, ObjectRef, annotations, whole_numbers

# Gives the object as Pulumi should have it, or None to drop it, and sets its options.
Shape = Callable[[Obj, pulumi.ResourceOptions], Obj | None]
# By `Kind/namespace/name`.
Resources = dict[str, pulumi.CustomResource]


def load(
    name: str, prefix: str, objects: Mapping[ObjectRef, Obj], shape: Shape, parent: pulumi.Resource
) -> pulumi.Output[Resources]:
    """ConfigFile checks no checksum and reads in the locale's encoding, so it is given verified objects, in ASCII."""
    kept: dict[str, str] = {}

    # ConfigFile passes `opts` only to a function with exactly two parameters, and ignores what it returns.
    def transformation(obj: Obj, opts: pulumi.ResourceOptions) -> None:
        shaped = shape(whole_numbers(obj), opts)
        obj.clear()
        obj.update(shaped or {"apiVersion": "v1", "kind": "List"})
        if shaped:
            ref = ObjectRef.of(shaped)
            kept[f"{shaped['apiVersion']}/{ref.kind}:{prefix}-{ref.key}"] = str(ref)

    with tempfile.TemporaryDirectory() as folder, _decoded_as_one_value():
        file = Path(folder, "objects.yaml")
        file.write_text("\n---\n".join(map(json.dumps, objects.values())))
        options = pulumi.ResourceOptions(parent=parent)
        loaded = ConfigFile(name, str(file), options, transformations=[transformation], resource_prefix=prefix)
    return loaded.resources.apply(lambda resources: {ref: resources[key] for key, ref in kept.items()})


def untried(stamped: Obj) -> Obj:
    """For a preview: with an unknown input, the provider does not try the change on the API server."""
    unknown = {DECLARED: pulumi.Output.from_input(pulumi.UNKNOWN)}
    return {**stamped, "metadata": {**stamped["metadata"], "annotations": annotations(stamped) | unknown}}


@contextlib.contextmanager
def _decoded_as_one_value() -> Iterator[None]:
    """ConfigFile would wrap each value of the decoded file in an Output of its own: a sixth of a preview's time.

    Decoded YAML has no Outputs to unwrap, so this changes no result. It lasts for ConfigFile's constructor only.
    """
    deep = pulumi.Output.from_input

    def from_input(value: Any) -> Any:
        return deep(None).apply(lambda _: value) if inspect.iscoroutine(value) else deep(value)

    setattr(pulumi.Output, "from_input", staticmethod(from_input))  # noqa: B010
    try:
        yield
    finally:
        setattr(pulumi.Output, "from_input", staticmethod(deep))  # noqa: B010
