"""The images that a stack needs."""

from knative_stack.desired.pipeline import Desired
from knative_stack.kube.paths import get
from knative_stack.transforms.registry import MIRROR, image_mentions
from knative_stack.transforms.transform import run


def image_sources(desired: Desired) -> dict[str, str]:
    """For each image that the cluster pulls, the one to copy there."""
    sources = {}
    for ref, path in image_mentions(desired.objects):
        copies = (MIRROR, ("registry", "overrides"))
        original = run(desired.sources[ref], (t for t in desired.transforms.get(ref, []) if t.cause[:2] not in copies))
        sources[get(desired.objects[ref], path)] = get(original, path)
    return sources
