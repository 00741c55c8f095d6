"""Two owners of one object undo each other's changes, and either may delete it."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from knative_stack.checks.findings import Facts, Finding, refuse, some
from knative_stack.errors import count
from knative_stack.kube.bookkeeping import RECEIPT, STACK_LABEL, written_by_us
from knative_stack.kube.objects import KNATIVE_SERVICE, Obj, ObjectRef, annotations, labels


class _Owner(NamedTuple):
    name: str
    release: str


# The label or annotation that each tool leaves, and how to make it let go without deleting anything.
_MARKS = {
    "helm.toolkit.fluxcd.io/name": ("Flux's HelmRelease", "Suspend the HelmRelease, then delete it"),
    "kustomize.toolkit.fluxcd.io/name": (
        "Flux's Kustomization",
        "Set prune: false on it, then take them out of its source",
    ),
    "argocd.argoproj.io/tracking-id": ("the Argo CD application", "Run argocd app delete --cascade=false"),
    "argocd.argoproj.io/instance": ("the Argo CD application", "Run argocd app delete --cascade=false"),
    "meta.helm.sh/release-name": ("the Helm release", "Delete the release's Secrets (not helm uninstall)"),
}
_OPERATOR = (
    "Scale the Operator to zero, remove the KnativeServing's finalizers, delete it with --cascade=orphan, "
    "then remove the annotation manifestival"
)


def check_owners(facts: Facts) -> Iterator[Finding]:
    label, owned = facts.stack.label, dict[_Owner, list[ObjectRef]]()
    for ref, wanted in facts.desired.objects.items():
        if ref in facts.live.objects and (owner := _owner(facts.live.objects[ref], wanted, label)):
            owned.setdefault(owner, []).append(ref)
    if facts.live.receipt and facts.live.receipt.stack != label:
        owned.setdefault(_stack(facts.live.receipt.stack), []).append(RECEIPT)
    for owner, refs in owned.items():
        yield refuse(
            f"{owner.name[0].upper()}{owner.name[1:]} owns {count(len(refs), 'object')}: {some(refs, 3)}.\n"
            f"  To hand them over: {owner.release}. docs/adopting.md has the steps."
        )


def _stack(name: str) -> _Owner:
    release = f"Run pulumi stack rm --force there (not destroy), delete {RECEIPT}, then remove the label {STACK_LABEL}"
    return _Owner(f"the stack {name}", release)


def _owner(live: Obj, wanted: Obj, label: str) -> _Owner | None:
    # A mark that a manifest itself declares, as `helm template` leaves them, is no owner's.
    marks = dict((labels(live) | annotations(live)).items() - (labels(wanted) | annotations(wanted)).items())
    managers = [entry["manager"] for entry in live["metadata"].get("managedFields", [])]
    if marks.get(STACK_LABEL, label) != label:
        return _stack(marks[STACK_LABEL])
    parents = [owner for owner in live["metadata"].get("ownerReferences", []) if owner["kind"] == "KnativeServing"]
    if parents or "manifestival" in marks:
        return _Owner("the Knative Operator", _OPERATOR)
    # Before version 3, Argo CD marks its objects with a label that others use too.
    argo = (
        {"app.kubernetes.io/instance": _MARKS["argocd.argoproj.io/instance"]} if "argocd-controller" in managers else {}
    )
    for mark, (tool, release) in (_MARKS | argo).items():
        if mark in marks:
            return _Owner(f"{tool} {marks[mark].partition(':')[0]}", f"{release}, then remove their {mark}")
    if STACK_LABEL in marks:
        return None
    hand_over = f"Run pulumi state delete for them there, then label them {shlex.quote(f'{STACK_LABEL}={label}')}"
    if any(manager.startswith("pulumi-kubernetes") for manager in managers):
        return _Owner("another Pulumi program", hand_over)
    if ObjectRef.of(live).type == KNATIVE_SERVICE and written_by_us(live):
        return _Owner("a program's KnativeService", hand_over)
    return None
