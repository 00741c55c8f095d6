"""The Kubernetes provider, with nothing left to the environment."""

import inspect
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import pulumi
import pulumi_kubernetes as kubernetes

from knative_stack.components.entry import for_pulumi

_REQUESTS_A_SECOND = 1000
_CONTEXTS = WeakKeyDictionary[kubernetes.Provider, str]()


def make_provider(
    context: str, name: str = "knative", opts: pulumi.ResourceOptions | None = None
) -> kubernetes.Provider:
    """A provider with fixed settings for this context. Its name is in the state, so it cannot change later.

    Every input is a plain value, since with an unknown one a preview deletes everything.
    """
    # From 4.29 on, creating over a live object needs this, and that is how adoption works.
    newer: dict[str, Any] = {"upsert_existing_objects": True}
    accepted = inspect.signature(kubernetes.ProviderArgs.__init__).parameters
    provider = kubernetes.Provider(
        name,
        context=context,
        # These two keep the kubeconfig's path, and a tunnel's port, from replacing every object.
        kubeconfig="",
        cluster_identifier="knative-stack",
        enable_server_side_apply=True,
        enable_config_map_mutable=True,
        enable_secret_mutable=True,
        delete_unreachable=False,
        skip_update_unreachable=False,
        # Its own limit of 50 requests a second slows an install down.
        kube_client_settings={"qps": _REQUESTS_A_SECOND, "burst": _REQUESTS_A_SECOND},
        opts=opts,
        **{key: value for key, value in newer.items() if key in accepted},
    )
    _CONTEXTS[provider] = context
    return provider


def given_provider(opts: pulumi.ResourceOptions | None, context: str) -> kubernetes.Provider | None:
    """The Kubernetes provider in `opts`. It must write to the cluster that the gate read, as the gate assumed."""
    several = (opts and opts.providers) or []
    given = [opts and opts.provider, *(several.values() if isinstance(several, Mapping) else several)]
    provider = next((each for each in given if isinstance(each, kubernetes.Provider)), None)
    if provider and _CONTEXTS.get(provider) != context:
        origin = f"is for the context {_CONTEXTS[provider]}" if provider in _CONTEXTS else "is not from make_provider"
        raise pulumi.RunError(
            for_pulumi(f"The provider {origin}, but the gate read {context}. Use make_provider(plan.context).")
        )
    return provider
