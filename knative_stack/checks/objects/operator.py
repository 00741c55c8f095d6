"""The commands that detach an install from the Knative Operator without deleting any of it."""

import shlex
from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, refuse, some
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.errors import count
from knative_stack.knative.operator import (
    INSTALLS,
    OPERATOR,
    OWNER_ANNOTATION,
    PRODUCT_LABEL,
    installs_owning,
    is_install,
)
from knative_stack.kube.objects import DEPLOYMENT, Listing, Obj, ObjectRef, annotations, labels
from knative_stack.kube.ownership import MANIFESTIVAL, manager_names

_NO_FINALIZERS = '{"metadata":{"finalizers":null}}'


def lookups(live: Snapshot) -> Listing:
    """Return the look-ups of the Operator's own resources, if it has written one of the stack's objects."""
    return INSTALLS if any(MANIFESTIVAL in manager_names(obj) for obj in live.objects.values()) else {}


def check_operator(facts: Facts, annotated: list[ObjectRef]) -> Iterator[Finding]:
    """Refuse while the Operator manages the install. `annotated` lists the objects that it owns or has annotated.

    A remaining KnativeServing or KnativeEventing counts too, because the Operator would take the objects back.
    """
    live = facts.live
    namespaces = {ref.namespace for ref in facts.desired.release.objects}
    installs = {ref for ref in live.others if is_install(ref) and ref.namespace in namespaces}
    installs |= {owner for ref in annotated for owner in installs_owning(live.objects[ref])}
    if not (annotated or installs):
        return
    owned = (
        f"{count(len(annotated), 'object')}: {some(annotated, 3)}"
        if annotated
        else f"this install, through {some(installs)}"
    )
    steps = [*_release(facts, sorted(installs)), *_unmark(facts, [live.objects[ref] for ref in annotated])]
    is_out_of_sight = installs and not _namespaces_of_operator(facts)
    caution = (
        " No pod of the Operator is on this cluster: if it runs elsewhere, stop it first." if is_out_of_sight else ""
    )
    # Each step is safe only if the one before it has succeeded.
    commands = " &&\n    ".join(steps)
    yield refuse(
        f"The Knative Operator owns {owned}.{caution}\n"
        "  To hand them over without deleting or restarting any of Knative's objects, run:\n"
        f"    {commands}"
    )


def _namespaces_of_operator(facts: Facts) -> list[str]:
    return sorted({pod.namespace for pod in facts.live.pods if pod.labels.get("name") == OPERATOR})


def _release(facts: Facts, installs: list[ObjectRef]) -> Iterator[str]:
    """Yield the commands that delete the Operator's resources and orphan their objects.

    The Operator is stopped first, or it would restore its finalizer and delete the cluster-scoped objects.
    """
    context = facts.live.context
    for namespace in _namespaces_of_operator(facts) if installs else ():
        yield f"{ObjectRef(*DEPLOYMENT, namespace, OPERATOR).kubectl('scale', context)} --replicas=0"
        yield _kubectl(facts, "-n", namespace, "wait", "pods", "-l", f"name={OPERATOR}", "--for=delete", "--timeout=5m")
    for ref in installs:
        yield f"{ref.kubectl('patch', context)} --type=merge -p {shlex.quote(_NO_FINALIZERS)}"
        yield f"{ref.kubectl('delete', context)} --cascade=orphan"


def _unmark(facts: Facts, objects: list[Obj]) -> Iterator[str]:
    """Yield the commands that remove the Operator's annotation: one per product, and one per unlabelled object."""
    kinds_by_product: dict[str, set[str]] = {}
    for obj in (obj for obj in objects if OWNER_ANNOTATION in annotations(obj)):
        ref = ObjectRef.of(obj)
        if product := labels(obj).get(PRODUCT_LABEL):
            kinds_by_product.setdefault(product, set()).add(ref.resource)
        else:
            yield f"{ref.kubectl('annotate', facts.live.context)} {OWNER_ANNOTATION}-"
    for product, kinds in kinds_by_product.items():
        yield _kubectl(
            facts, "annotate", ",".join(sorted(kinds)), "-A", "-l", f"{PRODUCT_LABEL}={product}", f"{OWNER_ANNOTATION}-"
        )


def _kubectl(facts: Facts, *arguments: str) -> str:
    return shlex.join(["kubectl", "--context", facts.live.context, *arguments])
