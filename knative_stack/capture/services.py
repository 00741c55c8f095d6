"""The stack's own Knative Services, as entries of `services`."""

from typing import Any

from knative_stack.capture.gaps import without_defaults
from knative_stack.changes.ownership import ownership
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config.containers import env_as_written
from knative_stack.config.placement import ClusterPlacement
from knative_stack.desired.services import SERVICE_ONLY, TEMPLATE_ONLY
from knative_stack.kube.knative import MAX_SCALE, MIN_SCALE, VISIBILITY_LABEL
from knative_stack.kube.objects import KNATIVE_SERVICE, Obj, annotations, labels, without_empty
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, Path, get, put
from knative_stack.transforms.placement import SPREAD_TERMS, pod_fields, spread_term


def capture_services(live: Snapshot) -> Obj:
    shared = pod_fields(ClusterPlacement.model_validate(live.receipt.config.get("placement") if live.receipt else {}))
    own = {ref: obj for ref, obj in live.objects.items() if ref.type == KNATIVE_SERVICE}
    return without_empty(
        {"services": {ref.key: _service(obj, without_defaults(obj, live.objects), shared) for ref, obj in own.items()}}
    )


def _service(obj: Obj, plain: Obj, shared: Obj) -> Obj:
    def declared(*path: str) -> Any:
        """What the webhook fills in has no owner."""
        return get(obj, path) if ownership(obj, path).managers else None

    pod, template = get(plain, POD_SPEC), {"metadata": get(obj, POD_METADATA) or {}}
    container, own_labels, own_annotations = pod["containers"][0], labels(obj), annotations(obj)
    scale = {key: annotations(template).get(key, "") for key in (MIN_SCALE, MAX_SCALE)}
    targets = declared("spec", "traffic") or []
    return without_empty(
        {
            **{field: container.get(field) for field in ("image", "command", "args")},
            "port": next((port["containerPort"] for port in container.get("ports", [])), None),
            "env": env_as_written(container.get("env", [])),
            **container.get("resources", {}),
            **{name: int(scale[key]) for name, key in (("minScale", MIN_SCALE), ("maxScale", MAX_SCALE)) if scale[key]},
            "concurrency": declared("spec", "template", "spec", "containerConcurrency"),
            "timeoutSeconds": declared("spec", "template", "spec", "timeoutSeconds"),
            "serviceAccount": pod.get("serviceAccountName"),
            "pullSecrets": [secret["name"] for secret in pod.get("imagePullSecrets", [])],
            "labels": _on_both(own_labels, labels(template), (), (VISIBILITY_LABEL,)),
            "annotations": _on_both(own_annotations, annotations(template), TEMPLATE_ONLY, tuple(scale)),
            "visibility": own_labels.get(VISIBILITY_LABEL),
            "revision": template["metadata"].get("name"),
            "traffic": [
                without_empty({"revision": t.get("revisionName"), "percent": t.get("percent"), "tag": t.get("tag")})
                for t in targets
            ],
            **_own_placement(pod, obj["metadata"]["name"], shared),
        }
    )


def _on_both(service: Obj, template: Obj, template_only: tuple[str, ...], typed: tuple[str, ...]) -> Obj:
    """Those that one entry of the config would put just where they are."""
    return {
        key: value
        for key, value in (service | template).items()
        if key not in typed
        and (service.get(key) == template.get(key) or key.startswith((*SERVICE_ONLY, *template_only)))
    }


def _own_placement(pod: Obj, name: str, shared: Obj) -> Obj:
    """Without what the cluster's placement adds again."""
    spread: Path = SPREAD_TERMS[:-1]
    if get(pod, spread) == {SPREAD_TERMS[-1]: [spread_term(name)]}:
        pod = put(pod, spread, None)
    return {
        "nodeSelector": dict(sorted(pod.get("nodeSelector", {}).items() - shared.get("nodeSelector", {}).items())),
        "tolerations": [t for t in pod.get("tolerations", []) if t not in shared.get("tolerations", [])],
        "affinity": {k: rules for k, rules in pod.get("affinity", {}).items() if rules != get(shared, ("affinity", k))},
    }
