"""The Kubernetes provider, with nothing left to the environment."""

import inspect
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes


def make_provider(
    context: str, name: str = "knative", opts: pulumi.ResourceOptions | None = None
) -> kubernetes.Provider:
    """Its name is in the state, and every input is a plain value: with an unknown one, a preview deletes everything."""
    # From 4.29 on, creating over a live object needs this, and that is how adoption works.
    newer: dict[str, Any] = {"upsert_existing_objects": True}
    accepted = inspect.signature(kubernetes.ProviderArgs.__init__).parameters
    return kubernetes.Provider(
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
        opts=opts,
        **{key: value for key, value in newer.items() if key in accepted},
    )
