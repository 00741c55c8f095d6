"""Knative Serving and Kourier on one cluster, as Pulumi.STACK.yaml declares them."""

import pulumi

from knative_stack.components import KnativeServing, gate

plan = gate()  # Reports the change, and stops here unless it may be made.
serving = KnativeServing("knative", plan)

for name, value in serving.outputs.items():
    pulumi.export(name, value)
