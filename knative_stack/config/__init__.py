"""A stack's config: its models, and the reading of it."""

from knative_stack.config.load import Stack, read_stack, validate
from knative_stack.config.stack import ClusterConfig, StackConfig

__all__ = ["ClusterConfig", "Stack", "StackConfig", "read_stack", "validate"]
