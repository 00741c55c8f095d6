"""What railiance01's owner used before: kustomize overlays with the same values, and kubectl."""

import shutil

from harness.project import Project
from harness.story import DECLARED, namespace_of
from knative_stack.knative.ingress.kourier import GATEWAY, GATEWAY_CONTAINER, INGRESS_CLASS
from knative_stack.kube.objects import Obj, to_yaml
from knative_stack.releases import release_paths

KUSTOMIZE = "kubectl kustomize core > core.yaml; kubectl kustomize kourier > kourier.yaml"
# kubectl always finds a difference in the webhook configurations.
DIFF = f"{KUSTOMIZE}; for file in crds core kourier; do kubectl diff -f $file.yaml || [ $? = 1 ]; done"
APPLY = (
    "kubectl apply -f crds.yaml; kubectl wait --for=condition=Established -f crds.yaml; "
    "kubectl apply -k core; kubectl apply -k kourier; "
    "kubectl rollout status deployment -n knative-serving; kubectl rollout status deployment -n kourier-system"
)

_KOURIER = {"net-kourier-controller": "controller", GATEWAY.name: GATEWAY_CONTAINER}


def write_overlays(project: Project) -> None:
    crds, *files = release_paths(project.source.version, project.folder)
    shutil.copy(crds, project.folder / "crds.yaml")
    patches = {
        "core": [
            _partial("v1", "ConfigMap", "knative-serving", "config-network", data={"ingress-class": INGRESS_CLASS})
        ],
        "kourier": [
            _partial("v1", "Service", GATEWAY.namespace, "kourier", spec={"type": DECLARED["gateway"]["serviceType"]})
        ],
    }
    for name, workload in DECLARED["workloads"].items():
        image = {"image": DECLARED["gateway"]["image"]} if name == GATEWAY.name else {}
        spec = {
            "template": {"spec": {"containers": [{"name": _KOURIER.get(name, name), "resources": workload, **image}]}}
        }
        patches["kourier" if name in _KOURIER else "core"].append(
            _partial("apps/v1", "Deployment", namespace_of(name), name, spec=spec)
        )
    for (name, own), file in zip(patches.items(), files, strict=True):
        (folder := project.folder / name).mkdir()
        shutil.copy(file, folder / "upstream.yaml")
        overlay = {"resources": ["upstream.yaml"], "patches": [{"patch": to_yaml(patch)} for patch in own]}
        (folder / "kustomization.yaml").write_text(to_yaml(overlay))


def _partial(api_version: str, kind: str, namespace: str, name: str, **body: Obj) -> Obj:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **body}
