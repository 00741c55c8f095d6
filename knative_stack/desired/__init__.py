"""From a config to the objects that should exist. Nothing here reads a cluster."""

from knative_stack.desired.pipeline import Desired, build, load_desired

__all__ = ["Desired", "build", "load_desired"]
