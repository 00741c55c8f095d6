"""Restart the Deployments that read a setting only when they start."""

from knative_stack.config import StackConfig
from knative_stack.transforms.transform import Declared, Objects


def restart_on_change(config: StackConfig, objects: Objects) -> Declared:
    yield from ()
