"""Recognise files and documents under `manifests` that are not Kubernetes objects, and say what they are."""

from pathlib import Path
from typing import Any

from knative_stack.errors import found
from knative_stack.kube.paths import get

ENCRYPTED = (
    "is encrypted with SOPS, which knative-stack does not decrypt. Put its values under knative-stack:secrets, "
    "or run `sops decrypt` first and list the decrypted file."
)

_LEAVE_OUT = "Move it out of the entry's folder, or select the manifests with a glob."
# Tools by the prefix of their config's apiVersion. These files look like Kubernetes objects, but no cluster serves
# them.
_CONFIGS_BY_API = {
    "apiserver.config.k8s.io/": "the API server",
    "backstage.io/": "Backstage",
    "eksctl.io/": "eksctl",
    "k3d.io/": "k3d",
    "kind.x-k8s.io/": "kind",
    "kpt.dev/": "kpt",
    "kubeadm.k8s.io/": "kubeadm",
    "kubelet.config.k8s.io/": "the kubelet",
    "kustomize.config.k8s.io/": "kustomize",
    "skaffold/": "Skaffold",
}
# Tools by a top-level key of their config, for documents that have no kind.
_CONFIGS_BY_KEY = {
    "creation_rules": "SOPS",
    "jobs": "a CI system",
    "releases": "Helmfile",
    "services": "Docker Compose",
    "specVersion": "Knative Functions",
}


def foreign_file(path: Path) -> str | None:
    """Return an error message if the file's location shows that it is part of a Helm chart, and None otherwise."""
    charts = [folder.parent for folder in path.parents if folder.name == "templates"]
    if path.name in ("Chart.yaml", "values.yaml"):
        charts.append(path.parent)
    if any((chart / "Chart.yaml").is_file() for chart in charts):
        return "is part of a Helm chart. Commit the output of `helm template`, and list that file instead."
    return None


def foreign_document(document: Any) -> str | None:
    """Return an error message that says what the document is, or None if it may be a Kubernetes object."""
    if not isinstance(document, dict):
        return None
    # A SopsSecret is meant to be applied encrypted. An operator decrypts it in the cluster.
    if isinstance(document.get("sops"), dict) and document.get("kind") != "SopsSecret":
        return ENCRYPTED
    if tool := _tool_of(document):
        return f"is config for {tool}, and not a Kubernetes object. {_LEAVE_OUT}"
    if "apiVersion" not in document and "kind" not in document:
        return f"has no apiVersion and no kind, so it is not a Kubernetes object. {_LEAVE_OUT}"
    for field in ("name", "namespace"):
        text = get(document, ("metadata", field))
        if isinstance(text, str) and ("{{" in text or "${" in text):
            return (
                f"is a template, such as Helm's: its {field} is {found(text)}. Render it, and list the rendered file."
            )
    return None


def _tool_of(document: dict[str, Any]) -> str | None:
    if (document.get("apiVersion"), document.get("kind")) == ("v1", "Config"):
        return "kubectl"
    if "kind" not in document and "metadata" not in document:
        return next((tool for key, tool in _CONFIGS_BY_KEY.items() if key in document), None)
    api_version = str(document.get("apiVersion"))
    return next((tool for start, tool in _CONFIGS_BY_API.items() if api_version.startswith(start)), None)
