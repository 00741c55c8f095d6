"""A Knative Service that a program declares for itself."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pulumi

from knative_stack.changes.deviations import deviations
from knative_stack.changes.fields import Fate, Write, fates
from knative_stack.checks import Facts
from knative_stack.components.entry import clean_errors
from knative_stack.components.manifest import load, untried
from knative_stack.components.serving import KnativeServing
from knative_stack.config import ServiceConfig, validate
from knative_stack.desired import build
from knative_stack.errors import StackError
from knative_stack.kube.bookkeeping import stamp, written_by_us
from knative_stack.kube.defaults import knative_defaults
from knative_stack.kube.display import short_path
from knative_stack.kube.knative import settings
from knative_stack.kube.objects import KNATIVE_SERVICE, Obj, ObjectRef
from knative_stack.transforms.features import FEATURES, flags_used, is_on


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
            _refuse_unseen_changes(obj, serving.plan.facts)
        options = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(providers=[serving.provider]))
        super().__init__("knative-stack:index:KnativeService", name, None, options)
        ref, facts = ObjectRef.of(obj), serving.plan.facts

        def shape(source: Obj, child: pulumi.ResourceOptions) -> Obj:
            given = pulumi.ResourceOptions(depends_on=options.depends_on)
            ready = pulumi.ResourceOptions(depends_on=serving.order.after_webhook(serving.ready, [source]))
            child.depends_on = pulumi.ResourceOptions.merge(given, ready).depends_on
            stamped = stamp(source, None)
            if pulumi.runtime.is_dry_run() and not all(is_on(flag, facts.live.objects) for flag in flags_used(source)):
                return untried(stamped)
            return stamped

        loaded = load(ref.key, "service", {ref: obj}, shape, self)
        _, urls = serving.order.after_ready(loaded.apply(lambda resources: [resources[str(ref)]]), [ref])
        self.url = urls[ref.key]
        self.register_outputs({"url": self.url})


def _service(name: str, config: Mapping[str, Any], serving: KnativeServing) -> Obj:
    facts = serving.plan.facts
    if facts.stack.config.approval.required or name in facts.stack.config.services:
        reason = "is under services already" if name in facts.stack.config.services else "would not be approved"
        raise StackError(f"The KnativeService {name} {reason}. Declare it only under services, in the gate's config.")
    written = facts.stack.config.written()
    together = validate(written | {"services": written.get("services", {}) | {name: config}})
    desired = build(replace(facts.stack, config=together, file=None), facts.desired.release)
    obj = desired.objects[ObjectRef(*KNATIVE_SERVICE, *name.split("/"))]
    if off := [flag for flag in flags_used(obj) if not is_on(flag, facts.desired.objects)]:
        flags = ", ".join(f"{flag}: enabled" for flag in off)
        raise StackError(
            f"The KnativeService {name} needs more in the gate's config: configMaps: {{{FEATURES}: {{{flags}}}}}"
        )
    return obj


def _refuse_unseen_changes(obj: Obj, facts: Facts) -> None:
    """Those that Pulumi's diff would not show."""
    ref = ObjectRef.of(obj)
    if not (live := facts.live.services.get(ref)):
        return
    if ref in facts.live.objects:
        raise StackError(
            f"{ref} was under services, so this `up` deletes it. Put it back, or do that in an `up` apart."
        )
    if not written_by_us(live):
        raise StackError(f"{ref} exists, and Pulumi would overwrite it unseen. To adopt it, declare it under services.")
    found = list(deviations(live, obj, knative_defaults(settings(facts.live.objects, "config-defaults"))))
    outcome = fates(found, obj, Write.of(live, obj, None, found))
    if lost := [short_path(edit.path) for edit, fate in outcome if fate == Fate.EDIT_LOST]:
        raise StackError(f"{ref}: this change would delete {', '.join(lost)}, set by hand. Declare that, or remove it.")
