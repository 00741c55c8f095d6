"""Detect which other tool manages an object, from its ownership labels and annotations."""

import shlex
from typing import NamedTuple

from knative_stack.knative.operator import OWNER_ANNOTATION, installs_owning
from knative_stack.kube.bookkeeping import OWN_PREFIX, STACK_LABEL
from knative_stack.kube.objects import Obj
from knative_stack.kube.ownership import manager_names, ownership


class Owner(NamedTuple):
    name: str
    # How to make the tool stop managing its objects without deleting them.
    hand_over: str


_ARGO = Owner("the Argo CD application", "Run argocd app delete --cascade=false")
# By the label or annotation that the tool leaves.
_TOOLS = {
    "helm.toolkit.fluxcd.io/name": Owner("Flux's HelmRelease", "Suspend the HelmRelease, then delete it"),
    "kustomize.toolkit.fluxcd.io/name": Owner(
        "Flux's Kustomization", "Set prune: false on it, then take them out of its source"
    ),
    "argocd.argoproj.io/tracking-id": _ARGO,
    "argocd.argoproj.io/instance": _ARGO,
    "meta.helm.sh/release-name": Owner("the Helm release", "Delete the release's Secrets (not helm uninstall)"),
}
# The gate works out the commands for this one.
THE_OPERATOR = Owner("the Knative Operator", "")
_K3S_ANNOTATION = "objectset.rio.cattle.io/owner-gvk"
_K3S_NAME = "objectset.rio.cattle.io/owner-name"


def other_stack(name: str) -> Owner:
    hand_over = (
        f"Set knative-stack:orphan to true in the stack {name}, and run pulumi up there. If this stack is that one "
        f"after a rename, first rename it back with: pulumi stack rename {name.rpartition('.')[2]}"
    )
    return Owner(f"the stack {name}", hand_over)


def other_owner(live: Obj, wanted: Obj | None, stack: str) -> Owner | None:
    """Who else manages the object, if anyone does. `wanted` is None for one that the stack no longer declares."""
    foreign = _foreign_metadata(live, wanted)
    labelled_for = (live["metadata"].get("labels") or {}).get(STACK_LABEL)
    managers = manager_names(live)
    if labelled_for not in (None, stack):
        return other_stack(labelled_for)
    if installs_owning(live) or OWNER_ANNOTATION in foreign:
        return THE_OPERATOR
    if _K3S_ANNOTATION in foreign:
        return Owner(
            f"k3s's auto-deploy controller, through {foreign.get(_K3S_NAME, 'a manifest')},",
            "On each server, create an empty FILE.skip beside the manifest FILE (not --disable, which deletes them), "
            f"then remove their {_K3S_ANNOTATION} and their label objectset.rio.cattle.io/hash",
        )
    # Before version 3, Argo CD identifies its objects by a label that others use too.
    tools = _TOOLS | ({"app.kubernetes.io/instance": _ARGO} if "argocd-controller" in managers else {})
    for key, tool in tools.items():
        if key in foreign:
            return Owner(f"{tool.name} {foreign[key].partition(':')[0]}", f"{tool.hand_over}, then remove their {key}")
    if labelled_for:
        return None
    hand_over = f"Run pulumi state delete for them there, then label them {shlex.quote(f'{STACK_LABEL}={stack}')}"
    if any(manager.startswith("pulumi-kubernetes") for manager in managers):
        return Owner("another Pulumi program", hand_over)
    return None


def _foreign_metadata(live: Obj, wanted: Obj | None) -> dict[str, str]:
    """Its labels and annotations, without those of our own manifest, such as `helm template` leaves there."""
    foreign = {}
    for field in ("labels", "annotations"):
        declared = (wanted["metadata"].get(field) or {}) if wanted else {}
        for key, value in (live["metadata"].get(field) or {}).items():
            if declared.get(key) != value and not key.startswith(OWN_PREFIX):
                owner = ownership(live, ("metadata", field, key))
                if owner.has_other_managers or not owner.ours:
                    foreign[key] = value
    return foreign
