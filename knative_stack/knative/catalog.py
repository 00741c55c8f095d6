"""The install as a list of parts. Locking, the pipeline, the checks and `capture` walk this list.

To add a part, write its `Part` value, put it in `PARTS`, and lock its file.
"""

from collections.abc import Iterable

from knative_stack.knative.ingress import kourier
from knative_stack.knative.part import Part, StartupSetting, Webhook
from knative_stack.knative.serving import product as serving
from knative_stack.kube import runtime
from knative_stack.kube.objects import Listing, Obj, ObjectRef
from knative_stack.kube.paths import Path

__all__ = [
    "PARTS",
    "Part",
    "StartupSetting",
    "Webhook",
    "addon_names",
    "addon_remedy",
    "all_namespaces",
    "is_webhook_configuration",
    "landmarks_of_addons",
    "runtime_fields",
    "select_parts",
]

# Every part that a stack can have, in apply order.
PARTS: list[Part] = [serving.CRDS, serving.CORE, kourier.KOURIER, serving.HPA, serving.STORAGE_MIGRATION]


def select_parts(addons: Iterable[str] = ()) -> list[Part]:
    """The parts that are always installed, and the named add-ons, in apply order."""
    named = set(addons)
    return [part for part in PARTS if part.addon is None or part.addon in named]


def addon_names() -> list[str]:
    """The names that `addons` takes."""
    return [part.addon for part in PARTS if part.addon]


def addon_remedy(name: str) -> str | None:
    """The end of a message about an unknown name, if it is that of an add-on's Deployment. Otherwise None."""
    for part in PARTS:
        if part.addon and not part.jobs and name in (part.landmark.name, str(part.landmark)):
            return f" It belongs to {part.title}. Add {part.addon} to knative-stack:addons."
    return None


def landmarks_of_addons(version: str) -> Listing:
    """The objects to look for on a cluster, to learn which add-ons of this version it has."""
    return {part.landmark_in(version): part.landmark_api_version for part in PARTS if part.addon}


def all_namespaces() -> set[str]:
    """The namespaces in which the pods of any part run."""
    return {namespace for part in PARTS for namespace in part.namespaces}


def is_webhook_configuration(ref: ObjectRef) -> bool:
    """Whether the object configures a webhook of some part."""
    return any(webhook.configuration == ref for part in PARTS for webhook in part.webhooks)


def runtime_fields(obj: Obj) -> list[Path]:
    """The fields of the object that Kubernetes or a part writes at run time. They are never declared or drift."""
    ref = ObjectRef.of(obj)
    fields = runtime.runtime_fields(obj)
    for part in PARTS:
        fields += part.runtime_fields.get(ref, ())
        for webhook in part.webhooks:
            if webhook.configuration == ref:
                fields += webhook.runtime_fields
    return fields
