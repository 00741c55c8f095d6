"""HTTPS for every Knative Service."""

from knative_stack.config import StackConfig
from knative_stack.transforms.transform import Declared, Objects


def serve_https(config: StackConfig, objects: Objects, version: str) -> Declared:
    yield from ()
