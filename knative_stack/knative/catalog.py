"""Every product and part that a stack can have. Locking, the pipeline, the checks and `capture` walk these.

A stack picks its parts by **options**: the names of its add-ons, and that of its ingress.
"""

from collections.abc import Collection

from knative_stack.knative.ingress import INGRESSES, ingress_among
from knative_stack.knative.model import Part, Product
from knative_stack.knative.serving.product import SERVING
from knative_stack.knative.settings.model import Table
from knative_stack.kube import runtime
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.paths import Path

PRODUCTS = [SERVING]


def parts_of(product: Product) -> list[Part]:
    """The product's parts in apply order. Those of the ingresses are locked with Serving's."""
    ingresses = [ingress.part for ingress in INGRESSES if ingress.part and product is SERVING]
    return sorted([*product.parts, *ingresses], key=lambda part: part.file)


def all_parts() -> list[Part]:
    return [part for product in PRODUCTS for part in parts_of(product)]


def option_of(part: Part) -> str | None:
    """The name that selects the part, or None if its product always has it."""
    return next((ingress.name for ingress in INGRESSES if ingress.part is part), part.addon)


def select_parts(options: Collection[str] = (), product: Product = SERVING) -> list[Part]:
    """The parts that the product always has, and those of the options, in apply order."""
    return [part for part in parts_of(product) if option_of(part) in (None, ingress_among(options).name, *options)]


def addon_names(product: Product = SERVING) -> list[str]:
    """The names that `addons` takes."""
    return [part.addon for part in product.parts if part.addon]


def addon_remedy(name: str) -> str | None:
    """The end of a message about an unknown name, if it is that of an add-on's Deployment. Otherwise None."""
    for part in SERVING.parts:
        if part.addon and not part.jobs and name in (part.landmark.name, str(part.landmark)):
            return f" It belongs to {part.title}. Add {part.addon} to knative-stack:addons."
    return None


def settings_tables() -> Table:
    """The keys that each ConfigMap of any part takes."""
    return {name: rows for part in all_parts() for name, rows in part.settings.items()}


def runtime_fields(obj: Obj) -> list[Path]:
    """The fields of the object that Kubernetes or a part writes at run time. They are never declared or drift."""
    ref = ObjectRef.of(obj)
    fields = runtime.runtime_fields(obj)
    for part in all_parts():
        fields += part.runtime_fields.get(ref, ())
        for webhook in part.webhooks:
            if webhook.configuration == ref:
                fields += webhook.runtime_fields
    return fields
