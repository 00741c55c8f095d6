"""The whole install, as the gate's plan has it."""

from collections.abc import Callable
from typing import Any

import pulumi

from knative_stack.cluster.receipt import ReceiptAndInventory
from knative_stack.components import inputs
from knative_stack.components.entry import StackPlan
from knative_stack.components.hooks import Hooks
from knative_stack.components.leaving import ComponentKey, Leaving
from knative_stack.components.manifest import Resources
from knative_stack.components.part import PartComponent
from knative_stack.components.provider import given_provider, make_provider
from knative_stack.components.run import Dependencies, Run
from knative_stack.components.state import CONFIG_FILE, PART, SERVING
from knative_stack.knative.serving.names import DOMAIN_MAPPING, INVENTORY, KNATIVE_SERVICE, SERVING_NAMESPACE
from knative_stack.kube.bookkeeping import stamp
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import get


class KnativeServing(pulumi.ComponentResource):
    """`name` is in every URN, so it cannot change later. A provider in `opts` must come from `make_provider`."""

    plan: StackPlan
    provider: pulumi.ProviderResource
    # For `depends_on`. It resolves once every declared object is installed and ready.
    ready: Dependencies
    # Of the declared Services, by `namespace/name`.
    urls: pulumi.Output[dict[str, str]]
    # For `pulumi.export`.
    outputs: dict[str, Any]

    def __init__(self, name: str, plan: StackPlan, opts: pulumi.ResourceOptions | None = None) -> None:
        # A parent's provider, which may be for any cluster, is never inherited.
        given = given_provider(opts, plan.context)
        super().__init__(SERVING, name, None, opts)
        # A state with another rate limit takes ours with its next change, so that an idle preview stays empty.
        idle = pulumi.ResourceOptions(ignore_changes=[] if plan.steps else ["kubeClientSettings"])
        self.plan, self.provider = plan, given or make_provider(plan.context, name, idle)
        self._run = Run(plan)
        self._hooks = Hooks(name, plan, self._run)
        self._run.set_resources(
            pulumi.Output.all(*self._register_release(name), self._register_inventory(name)).apply(_joined)
        )
        self.ready = self._run.everything()
        if plan.writes_receipt:
            self._register_receipt(name)
        self.urls = self._urls(KNATIVE_SERVICE, lambda ref: ref.key)
        self.outputs = self._outputs()
        self.register_outputs({})

    def _register_release(self, name: str) -> list[pulumi.Output[Resources]]:
        """Register a component for each part, and what is on its way out of the state. Return the parts' resources."""
        desired = self.plan.facts.desired
        child = pulumi.ResourceOptions(parent=self, providers=[self.provider])
        components: dict[ComponentKey, pulumi.Resource] = {(SERVING, name): self}
        resources = []
        for part in dict.fromkeys(owner.name for ref in desired.sources if (owner := desired.owner(ref))):
            component = PartComponent(name, part, self.plan, self._run, self._hooks.of_objects, child)
            components |= {(PART, f"{name}-{part}"): component, (CONFIG_FILE, f"{name}-{part}"): component.config_file}
            resources.append(component.resources)
        Leaving(self.plan, components, self.provider, self._hooks.of_writes).register()
        return resources

    def _register_inventory(self, name: str) -> Resources:
        """The inventory is written whenever there are steps, and before them. Its hook arms the executor."""
        plan = self.plan
        if not (plan.steps or (INVENTORY in plan.state.objects and plan.writes_receipt)):
            return {}
        options = pulumi.ResourceOptions(depends_on=self._run.inventory_namespace, hooks=self._hooks.of_writes)
        manifest = ReceiptAndInventory(inventory=plan.inventory, handovers=plan.facts.moves.moving).inventory_manifest()
        return {
            INVENTORY.qualified: self._config_map(f"{name}-inventory", manifest, options, is_changed=bool(plan.steps))
        }

    def _register_receipt(self, name: str) -> None:
        """The receipt depends on all the rest. So it is written last, and its hook stops `destroy` at the start."""
        plan = self.plan
        hooks = self._hooks.of_receipt if plan.facts.desired.objects else self._hooks.of_writes
        options = pulumi.ResourceOptions(depends_on=self.ready, retain_on_delete=True, hooks=hooks)
        is_changed = plan.receipt is not plan.facts.live.receipt or plan.facts.live.stored.is_unfinished
        self._config_map(f"{name}-receipt", plan.receipt.manifest(), options, is_changed=is_changed)

    def _config_map(
        self, name: str, obj: Obj, options: pulumi.ResourceOptions, *, is_changed: bool
    ) -> pulumi.CustomResource:
        ref = ObjectRef.of(obj)
        options.parent, options.provider = self, self.provider
        live, entry = self.plan.facts.live.stored.config_maps.get(ref), self.plan.state.objects.get(ref)
        if entry and not is_changed:
            properties = inputs.left_alone(ref, "v1", options)
        else:
            properties = inputs.written(stamp(obj, self.plan.receipt.stack), live, entry, options)
        return pulumi.CustomResource("kubernetes:core/v1:ConfigMap", name, properties, options)

    def _outputs(self) -> dict[str, Any]:
        desired = self.plan.facts.desired
        ingress = desired.release.ingress
        outputs: dict[str, Any] = {
            "version": desired.release.version,
            "change": self.plan.receipt.change,
            "namespace": SERVING_NAMESPACE,
        }
        if desired.objects:
            outputs["ingressClass"] = ingress.class_name
        if desired.objects and ingress.gateway:
            ref = ingress.gateway.service
            service_type = get(desired.objects.get(ref), ("spec", "type"))
            outputs["gateway"] = {"namespace": ref.namespace, "service": ref.name, "type": service_type}
        outputs["urls"] = self.urls
        if any(ref.type == DOMAIN_MAPPING for ref in desired.objects):
            outputs["domains"] = self._urls(DOMAIN_MAPPING, lambda ref: ref.name)
        return outputs

    def _urls(self, kind: tuple[str, str], key: Callable[[ObjectRef], str]) -> pulumi.Output[dict[str, str]]:
        """Return the URL of each declared object of the kind. In a preview, that of a new object is unknown."""
        refs, seen = [ref for ref in self.plan.facts.desired.objects if ref.type == kind], self._run.executor.seen
        unknown: Any = pulumi.UNKNOWN if pulumi.runtime.is_dry_run() else ""
        return self.ready.apply(lambda _: {key(ref): get(seen.get(ref), ("status", "url")) or unknown for ref in refs})


def _joined(parts: list[Resources]) -> Resources:
    return {name: resource for part in parts for name, resource in part.items()}
