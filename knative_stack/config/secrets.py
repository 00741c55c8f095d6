"""Secrets whose values are in Pulumi's encrypted config."""

from typing import Annotated, Any

from knative_stack.config.values import DataKey, Sorted

Secrets = Annotated[dict[str, dict[DataKey, Any]], Sorted]
