"""From a config to the objects that should exist. Nothing here reads a cluster."""

from knative_stack.desired.pipeline import build, load_desired
from knative_stack.desired.result import Desired

__all__ = ["Desired", "build", "load_desired"]
