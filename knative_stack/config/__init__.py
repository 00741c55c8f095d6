"""A stack's config: its models, and the reading of it."""

from knative_stack.config.load import Stack, find_stacks, read_stack, validate
from knative_stack.config.services import ServiceConfig
from knative_stack.config.stack import ClusterConfig, StackConfig

__all__ = ["ClusterConfig", "ServiceConfig", "Stack", "StackConfig", "find_stacks", "read_stack", "validate"]
