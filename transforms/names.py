"""What the config calls the release's Deployments and ConfigMaps."""

from collections.abc import Iterable

from knative_stack.kube.objects import ObjectRef


def config_names(refs: Iterable[ObjectRef], kind: tuple[str, str]) -> dict[str, ObjectRef]:
    """The objects of one kind, each under its name, or under `namespace/name` if an earlier one has that name.

    So a part that is added later never changes what a key of the config means.
    """
    names: dict[str, ObjectRef] = {}
    for ref in refs:
        if ref.type == kind:
            names[ref.key if ref.name in names else ref.name] = ref
    return names
