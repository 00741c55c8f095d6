"""One part of the install as a component: a part of the release, or what the config adds."""

import pulumi

from knative_stack.changes import Action
from knative_stack.components.manifest import Resources, load, without_dry_run
from knative_stack.components.order import Order
from knative_stack.components.secrets import with_values
from knative_stack.components.state import IN_A_PART
from knative_stack.enforcement.sending import as_sent
from knative_stack.gate import Plan
from knative_stack.kube.bookkeeping import RETAINED
from knative_stack.kube.objects import CRD, SECRET, Obj, ObjectRef
from knative_stack.kube.ownership import versions_written
from knative_stack.kube.paths import show
from knative_stack.plain import without_nulls
from knative_stack.planner import has_no_dry_run
from knative_stack.transforms.transform import run


class PartComponent(pulumi.ComponentResource):
    """All parts have one type, so an object keeps its URN when it moves to another part."""

    resources: pulumi.Output[Resources]

    def __init__(
        self,
        prefix: str,
        name: str,
        plan: Plan,
        order: Order,
        hooks: pulumi.ResourceHookBinding,
        opts: pulumi.ResourceOptions,
    ) -> None:
        super().__init__("knative-stack:index:Part", f"{prefix}-{name}", None, opts)
        self._plan, self._order, self._hooks = plan, order, hooks
        desired = plan.facts.desired
        sources = {ref: obj for ref, obj in desired.sources.items() if desired.part(ref) == name}
        sources |= {ref: _identity(obj) for ref, obj in sources.items() if self._is_left_alone(ref)}
        self.resources = load(name, prefix, sources, self._shape, self)
        self.register_outputs({})

    def _is_left_alone(self, ref: ObjectRef) -> bool:
        """Whether it is a CRD that Pulumi has and need not write. Its schema is most of what the SDK would walk."""
        facts, entry = self._plan.facts, self._plan.state.objects.get(ref)
        is_unchanged = ref in facts.desired.objects and ref not in facts.changes.objects
        return ref.type == CRD and is_unchanged and entry is not None

    def _shape(self, source: Obj, opts: pulumi.ResourceOptions) -> Obj | None:
        """The object as Pulumi is given it: transformed, stamped, and with its secret values."""
        ref, facts = ObjectRef.of(source), self._plan.facts
        if self._is_left_alone(ref):
            self._set_options(ref, source["apiVersion"], opts)
            return source
        loaded, obj = run(source, facts.desired.transforms.get(ref, [])), facts.desired.objects.get(ref)
        # ConfigFile drops a null, which some of upstream's objects have.
        if loaded != obj and loaded != without_nulls(obj):
            raise pulumi.RunError(f"{ref} came out of ConfigFile changed, so it is not what the gate compared.")
        if obj is None or ref in facts.changes.finished:
            return None
        self._set_options(ref, obj["apiVersion"], opts)
        stamped = with_values(ref, as_sent(facts, ref), self._plan)
        return without_dry_run(stamped) if pulumi.runtime.is_dry_run() and has_no_dry_run(facts, ref) else stamped

    def _set_options(self, ref: ObjectRef, api_version: str, opts: pulumi.ResourceOptions) -> None:
        """On the ConfigFile itself, these would not reach its objects."""
        opts.depends_on = self._order.before[ref]
        opts.hooks = self._hooks
        opts.retain_on_delete = ref.type in RETAINED
        if ref.type == SECRET:
            # kubectl keeps a copy of the data in an annotation, which the provider would store and print in clear.
            opts.additional_secret_outputs = ["metadata"]
        # The API version is part of the URN. Without these, Pulumi would delete the object under its old one.
        others = sorted(self._versions_known(ref) - {api_version})
        opts.aliases = [pulumi.Alias(type_=f"kubernetes:{version}:{ref.kind}") for version in others]
        changes, entry = self._plan.facts.changes, self._plan.state.objects.get(ref)
        if entry and f"{IN_A_PART}$" not in entry.urn:
            opts.aliases = [*opts.aliases, entry.urn]
        is_settled = entry is not None and (ref in changes.settled or self._is_left_alone(ref))
        opts.ignore_changes = ["*"] if is_settled else [show(path) for path in changes.pinned.get(ref, [])]
        if changes.action(ref) == Action.REPLACE:
            # The provider does not know every fixed field, and would try an update that the API server rejects.
            opts.replace_on_changes = ["*"]
            opts.delete_before_replace = True

    def _versions_known(self, ref: ObjectRef) -> set[str]:
        """The API versions under which Pulumi's state may have the object."""
        live, state = self._plan.facts.live, self._plan.state.objects
        versions = versions_written(live.objects.get(ref))
        if live.receipt and ref in live.receipt.objects:
            versions.add(live.receipt.objects[ref])
        if ref in state:
            versions.add(state[ref].api_version)
        return versions


def _identity(obj: Obj) -> Obj:
    """Enough of an object to name it. With all changes ignored, the engine takes the rest from its state."""
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": {"name": obj["metadata"]["name"]}}
