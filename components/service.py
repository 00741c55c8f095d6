"""A Knative Service that a program declares for itself."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pulumi

from knative_stack.changes.comparison import Surroundings, compare_object
from knative_stack.changes.outcomes import Outcome
from knative_stack.changes.replacement import pinned_fields
from knative_stack.checks import Facts
from knative_stack.components.entry import clean_errors
from knative_stack.components.manifest import load, without_dry_run
from knative_stack.components.order import Dependencies
from knative_stack.components.part import pin
from knative_stack.components.serving import KnativeServing
from knative_stack.config import ServiceConfig, validate
from knative_stack.desired import build
from knative_stack.errors import StackError
from knative_stack.kube.bookkeeping import stamp, written_by_us
from knative_stack.kube.display import short_path
from knative_stack.kube.objects import KNATIVE_SERVICE, Obj, ObjectRef
from knative_stack.kube.paths import Path
from knative_stack.transforms.features import FEATURES, missing_flags


class KnativeService(pulumi.ComponentResource):
    """`name` is `namespace/name`, and `config` is an entry of `services`. The cluster's placement applies.

    It is made after the gate has run, so Pulumi's diff shows it and the gate's report does not. To have it reported and
    approved, put it under `services` in the config that `gate` is given.
    """

    url: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        config: ServiceConfig | Mapping[str, Any],
        serving: KnativeServing,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        with clean_errors():
            obj = _service(name, config.written() if isinstance(config, ServiceConfig) else config, serving)
            pinned = _compare_with_cluster(obj, serving.plan.facts)
        options = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(providers=[serving.provider]))
        super().__init__("knative-stack:index:KnativeService", name, None, options)
        ref, facts = ObjectRef.of(obj), serving.plan.facts

        def shape(source: Obj, child: pulumi.ResourceOptions) -> Obj:
            given = pulumi.ResourceOptions(depends_on=options.depends_on)
            ready = pulumi.ResourceOptions(depends_on=serving.order.after_webhooks(serving.ready, [source]))
            child.depends_on = pulumi.ResourceOptions.merge(given, ready).depends_on
            stamped = pin(stamp(source, None), facts.live.services.get(ref), pinned, child)
            if pulumi.runtime.is_dry_run() and missing_flags(source, facts.live.objects):
                return without_dry_run(stamped)
            return stamped

        loaded = load(ref.key, "service", {ref: obj}, shape, self)
        written: Dependencies = loaded.apply(lambda resources: [resources[str(ref)]])
        self.url = serving.order.after_ready(written, {ref: obj["apiVersion"]}).apply(lambda _: serving.order.url(ref))
        self.register_outputs({"url": self.url})


def _service(name: str, config: Mapping[str, Any], serving: KnativeServing) -> Obj:
    facts = serving.plan.facts
    if facts.stack.config.approval.required or name in facts.stack.config.services:
        reason = "is under services already" if name in facts.stack.config.services else "would not be approved"
        raise StackError(f"The KnativeService {name} {reason}. Declare it only under services, in the gate's config.")
    written = facts.stack.config.written()
    together = validate(written | {"services": written.get("services", {}) | {name: config}})
    desired = build(replace(facts.stack, config=together, file=None), facts.desired.release, facts.live.namespaced.get)
    obj = desired.objects[ObjectRef(*KNATIVE_SERVICE, *name.split("/"))]
    if off := missing_flags(obj, facts.desired.objects):
        flags = ", ".join(f"{flag}: enabled" for flag in off)
        raise StackError(
            f"The KnativeService {name} needs more in the gate's config: configMaps: {{{FEATURES}: {{{flags}}}}}"
        )
    return obj


def _compare_with_cluster(obj: Obj, facts: Facts) -> list[Path]:
    """The fields that Pulumi must leave as they are. Raises for a change that Pulumi's diff would not show."""
    ref = ObjectRef.of(obj)
    if not (live := facts.live.services.get(ref)):
        return []
    if ref in facts.live.objects:
        raise StackError(
            f"{ref} was under services, so this `up` deletes it. Put it back, or do that in an `up` apart."
        )
    if not written_by_us(live):
        raise StackError(f"{ref} exists, and Pulumi would overwrite it unseen. To adopt it, declare it under services.")
    comparison = compare_object(live, obj, Surroundings(facts.live.objects, facts.desired.objects))
    if lost := [short_path(field.deviation.path) for field in comparison.fields if field.outcome == Outcome.EDIT_LOST]:
        raise StackError(f"{ref}: this change would delete {', '.join(lost)}, set by hand. Declare that, or remove it.")
    return pinned_fields(live, obj, comparison.changes, comparison.defaulted)
