"""Knative on one cluster, as Pulumi.STACK.yaml declares them."""

import gc

import pulumi

from knative_stack.components import KnativeServing, gate

gc.set_threshold(200_000)  # At Python's default, collecting garbage takes a sixth of a preview's time.

plan = gate()  # Reports the change, and stops here unless it may be made.
serving = KnativeServing("knative", plan)

for name, value in serving.outputs.items():
    pulumi.export(name, value)
