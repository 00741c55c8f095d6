"""The images that a stack needs."""

from knative_stack.desired.result import Desired
from knative_stack.kube.paths import get
from knative_stack.transforms.registry import MIRROR, image_mentions
from knative_stack.transforms.transform import run

# The settings that point at a copy of an image, and not at another image.
_COPIES = (MIRROR, ("registry", "overrides"))


def image_sources(desired: Desired) -> dict[str, str]:
    """For each image that the cluster pulls, the one to copy there."""
    sources = {}
    for ref, path in image_mentions(desired.objects):
        others = [transform for transform in desired.transforms.get(ref, []) if transform.cause[:2] not in _COPIES]
        original = run(desired.sources[ref], others)
        sources[get(desired.objects[ref], path)] = get(original, path)
    return sources
