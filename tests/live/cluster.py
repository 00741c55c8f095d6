"""The disposable cluster that the live tests are given."""

import json
import os
import subprocess

import pytest

from knative_stack.sandbox.plane import CONTEXT, Sandbox

# What a new kind or k3d cluster runs in.
SYSTEM_NAMESPACES = ("kube-system", "local-path-storage")
POD_OWNERS = "deployments,replicasets,statefulsets,daemonsets,cronjobs,jobs"

WEBHOOKS = "mutatingwebhookconfigurations,validatingwebhookconfigurations"
# What a test can leave outside the namespaces that it made.
CLUSTER_WIDE = "customresourcedefinitions,clusterroles,clusterrolebindings,priorityclasses,runtimeclasses,namespaces"
IN_DEFAULT = "deployments,services,configmaps,secrets,serviceaccounts"
# Their finalizers wait for Knative's controllers.
FINALIZED = (
    "ingresses.networking.internal.knative.dev",
    "routes.serving.knative.dev",
    "domainmappings.serving.knative.dev",
    "inmemorychannels.messaging.knative.dev",
    "knativeeventings.operator.knative.dev",
    "knativeservings.operator.knative.dev",
    "pingsources.sources.knative.dev",
    "subscriptions.messaging.knative.dev",
)


class LiveCluster(Sandbox):
    """Stands where the harness expects a sandbox, with a kubeconfig that knows of this one cluster and no other."""

    def __init__(self, folder, context, kubeconfig):
        super().__init__(folder)
        self.tools.install_provider()
        view = self._run(
            "config", "view", "--minify", "--flatten", "--context", context, "-o", "json", config=kubeconfig
        )
        alone = json.loads(view)
        alone["contexts"][0]["name"] = alone["current-context"] = CONTEXT
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(json.dumps(alone))
        if occupants := self._occupants():
            pytest.exit(
                f'The cluster of "{context}" is in use: it has {", ".join(occupants[:5])}. Nothing was written.\n'
                "These tests break and delete what they find. Give them a new cluster: kind create cluster",
                returncode=2,
            )
        self._at_start = {kinds: self._names(kinds) for kinds in (WEBHOOKS, CLUSTER_WIDE, IN_DEFAULT)}

    def empty(self):
        """Delete what the tests have made, without the help of a Knative that they may have broken."""
        self._delete_new(WEBHOOKS)
        made = self._names(CLUSTER_WIDE) - self._at_start[CLUSTER_WIDE]
        namespaces = [name.removeprefix("namespace/") for name in made if name.startswith("namespace/")]
        # Knative goes first. While its controllers run, they make an app's Deployment again, and kubectl waits.
        knatives_own = [name for name in namespaces if name.startswith("knative-")]
        for group in (knatives_own, [*namespaces, "default"]):
            for namespace in group:
                # The pods are deleted apart, so that they skip their minutes of draining.
                self._run("delete", POD_OWNERS, "--all", "-n", namespace, "--cascade=orphan", "--timeout=120s")
            self._delete_pods()
        for kind in FINALIZED:
            if f"customresourcedefinition.apiextensions.k8s.io/{kind}" in made:
                for obj in self._items(kind):
                    name, namespace = obj["metadata"]["name"], obj["metadata"]["namespace"]
                    self._run(
                        "patch", kind, name, "-n", namespace, "--type=merge", "-p", '{"metadata":{"finalizers":[]}}'
                    )
        self._delete_new(CLUSTER_WIDE)
        self._delete_new(IN_DEFAULT)

    def _delete_pods(self):
        selector = ",".join(f"metadata.namespace!={namespace}" for namespace in SYSTEM_NAMESPACES)
        self._run("delete", "pods", "-A", "--field-selector", selector, "--now", "--timeout=120s")

    def _occupants(self):
        found = sorted(name for name in self._names(CLUSTER_WIDE) if "knative" in name or "kourier" in name)
        for obj in self._items(f"{POD_OWNERS},pods"):
            if obj["metadata"]["namespace"] not in SYSTEM_NAMESPACES:
                found.append(f"{obj['kind']}/{obj['metadata']['namespace']}/{obj['metadata']['name']}")
        return found

    def _delete_new(self, kinds):
        if new := self._names(kinds) - self._at_start[kinds]:
            self._run("delete", *new, "-n", "default", "--ignore-not-found", "--timeout=180s")

    def _names(self, kinds):
        return set(self._run("get", kinds, "-n", "default", "-o", "name").split())

    def _items(self, kinds):
        return json.loads(self._run("get", kinds, "-A", "-o", "json"))["items"]

    def _run(self, *arguments, config=None):
        command = [self.tools.program("kubectl"), *arguments]
        env = os.environ | {"KUBECONFIG": str(self.kubeconfig) if config is None else config}
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        if done.returncode:
            pytest.exit(f"kubectl {' '.join(arguments[:6])} failed: {done.stderr}", returncode=2)
        return done.stdout
