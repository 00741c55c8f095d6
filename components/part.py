"""One part of a release, such as serving-core, as a component."""

import pulumi

from knative_stack.changes import Action
from knative_stack.components import inputs
from knative_stack.components.entry import StackPlan
from knative_stack.components.manifest import Resources, load
from knative_stack.components.run import Run
from knative_stack.components.state import IN_A_PART, PART
from knative_stack.execution.payload import payload, with_others_fields
from knative_stack.kube.bookkeeping import RETAINED
from knative_stack.kube.objects import CRD, Obj, ObjectRef
from knative_stack.plain import without_nulls
from knative_stack.transforms.transform import run as apply_transforms


class PartComponent(pulumi.ComponentResource):
    """All parts have one type, so an object keeps its URN when it moves to another part."""

    resources: pulumi.Output[Resources]

    def __init__(
        self,
        prefix: str,
        name: str,
        plan: StackPlan,
        run: Run,
        hooks: pulumi.ResourceHookBinding,
        opts: pulumi.ResourceOptions,
    ) -> None:
        super().__init__(PART, f"{prefix}-{name}", None, opts)
        self._plan, self._run, self._hooks = plan, run, hooks
        desired = plan.facts.desired
        sources = {
            # Walking the whole of each unchanged object would take most of a preview's time.
            ref: inputs.left_alone(ref, obj["apiVersion"], pulumi.ResourceOptions())
            if self._is_left_alone(ref)
            else obj
            for ref, obj in desired.sources.items()
            if (owner := desired.owner(ref)) and owner.name == name
        }
        self.config_file, self.resources = load(name, prefix, sources, self._transform, self)
        self.register_outputs({})

    def _is_left_alone(self, ref: ObjectRef) -> bool:
        facts = self._plan.facts
        return ref in facts.desired.objects and ref not in facts.changes.objects and ref in self._plan.state.objects

    def _transform(self, source: Obj, opts: pulumi.ResourceOptions) -> Obj | None:
        """Return the object with the declared values, as the provider is given it. None leaves it out."""
        ref, facts = ObjectRef.of(source), self._plan.facts
        if self._is_left_alone(ref):
            self._set_options(ref, source["apiVersion"], opts)
            return inputs.left_alone(ref, source["apiVersion"], opts)
        loaded, declared = (
            apply_transforms(source, facts.desired.transforms.get(ref, [])),
            facts.desired.objects.get(ref),
        )
        # ConfigFile drops a null, which some of upstream's objects have.
        if loaded != declared and loaded != without_nulls(declared):
            raise pulumi.RunError(
                f"{ref} was altered by Pulumi's ConfigFile, so it differs from the object that the gate compared."
            )
        if declared is None:
            return None
        self._set_options(ref, declared["apiVersion"], opts)
        live = None if facts.changes.action(ref) == Action.REPLACE else facts.live.objects.get(ref)
        sent, entry = payload(facts, ref, live, {}), self._plan.state.objects.get(ref)
        if live and entry and ref.type == CRD:
            sent = with_others_fields(sent, live, facts.changes.objects[ref].removed_paths)
        return inputs.written(sent, live, entry, opts)

    def _set_options(self, ref: ObjectRef, api_version: str, opts: pulumi.ResourceOptions) -> None:
        """Set the options that, on the ConfigFile itself, would not reach its objects."""
        opts.depends_on = self._run.dependencies_of(ref)
        opts.hooks = self._hooks
        opts.retain_on_delete = ref.type in RETAINED
        # The API version and the parents' types are part of the URN. Without an alias, Pulumi would delete the old one.
        entry = self._plan.state.objects.get(ref)
        if entry and (entry.api_version != api_version or f"{IN_A_PART}$" not in entry.urn):
            opts.aliases = [entry.urn]
