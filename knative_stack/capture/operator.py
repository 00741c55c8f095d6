"""Report the settings of a KnativeServing or KnativeEventing that cannot be captured from the release's objects."""

from collections.abc import Iterator

from knative_stack.knative.operator import is_install
from knative_stack.kube.objects import Objects
from knative_stack.plain import single_values

_ADD_FILES = "Its objects stay as they are. To manage them, add their files under manifests."
# Advice for each such field of `spec`. All other fields affect the release's objects, and are captured from those.
_BEYOND_THE_RELEASE = {
    "additionalManifests": _ADD_FILES,
    "clusterProfileRef": "It installs to another cluster. Capture that one.",
    "manifests": "The stack installs the locked files, and any differences from them are captured as patches.",
    "security": _ADD_FILES,
    "source": _ADD_FILES,
}


def remarks_on_installs(others: Objects) -> Iterator[str]:
    """Yield the comments for each of the Knative Operator's custom resources among these objects."""
    for ref, install in others.items():
        if not is_install(ref):
            continue
        yield f"The Knative Operator manages this, through {ref}. `knative-stack diff` prints how to take it over."
        spec = install.get("spec") or {}
        for field, remedy in _BEYOND_THE_RELEASE.items():
            # The Operator writes each section that is not in use, with `enabled: false`.
            if any(value for _, value in single_values(spec.get(field))):
                yield f"Not expressed: {ref} spec.{field}. {remedy}"
        ingresses = [name for name, each in (spec.get("ingress") or {}).items() if each.get("enabled")]
        if len(ingresses) > 1:
            yield (
                f"Not expressed: {ref} has {' and '.join(ingresses)}, "
                "but a stack installs only the one that ingress-class selects."
            )
