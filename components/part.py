"""One part of the install: the CRDs, serving-core, Kourier, or what the config adds."""

import pulumi

from knative_stack.components.manifest import Resources, load, untried
from knative_stack.components.order import Order
from knative_stack.components.secrets import with_values
from knative_stack.components.steps import dry_run_would_mislead
from knative_stack.gate import Plan
from knative_stack.kube.bookkeeping import RETAINED, stamp, versions_written
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.transforms.transform import run


class Part(pulumi.ComponentResource):
    """All parts have one type, so an object keeps its URN when a release moves it to another file."""

    resources: pulumi.Output[Resources]

    def __init__(self, prefix: str, name: str, plan: Plan, order: Order, opts: pulumi.ResourceOptions) -> None:
        super().__init__("knative-stack:index:Part", f"{prefix}-{name}", None, opts)
        self._plan, self._order, desired = plan, order, plan.facts.desired
        sources = {ref: obj for ref, obj in desired.sources.items() if desired.part(ref) == name}
        self.resources = load(name, prefix, sources, self._shape, self)
        self.register_outputs({})

    def _shape(self, source: Obj, opts: pulumi.ResourceOptions) -> Obj | None:
        ref, facts = ObjectRef.of(source), self._plan.facts
        obj = run(source, facts.desired.transforms.get(ref, []))
        if obj != facts.desired.objects.get(ref):
            raise pulumi.RunError(f"{ref} came out of ConfigFile changed, so it is not what the gate compared.")
        if obj is None:
            return None
        # On the ConfigFile itself, these would not reach its objects.
        opts.depends_on = self._order.before[ref]
        opts.retain_on_delete = ref.type in RETAINED
        # The API version is part of the URN. Without these, Pulumi would delete the object under its old one.
        recorded = facts.live.receipt.objects.get(ref) if facts.live.receipt else None
        versions = {recorded or obj["apiVersion"], *versions_written(facts.live.objects.get(ref))} - {obj["apiVersion"]}
        opts.aliases = [pulumi.Alias(type_=f"kubernetes:{version}:{ref.kind}") for version in sorted(versions)]
        stamped = with_values(ref, stamp(obj, facts.stack.label), self._plan)
        return untried(stamped) if pulumi.runtime.is_dry_run() and dry_run_would_mislead(facts, ref) else stamped
