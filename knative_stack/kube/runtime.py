"""Fields that controllers write at run time. They are never declared, and never drift."""

from knative_stack.kube.knative import is_knative_webhook
from knative_stack.kube.objects import DEPLOYMENT, HPA, SERVICE, Obj, ObjectRef
from knative_stack.kube.paths import Item, Path, get

REPLICAS: Path = ("spec", "replicas")
CLUSTER_IP: Path = ("spec", "clusterIP")

SERVER_FIELDS: list[Path] = [
    ("status",),
    *(
        ("metadata", field)
        for field in ("creationTimestamp", "generation", "managedFields", "ownerReferences", "resourceVersion", "uid")
    ),
]


def runtime_fields(obj: Obj) -> list[Path]:
    ref = ObjectRef.of(obj)
    fields: list[Path] = []
    if is_knative_webhook(ref):
        written = (
            ("rules",),
            ("namespaceSelector",),
            ("clientConfig", "caBundle"),
            ("clientConfig", "service", "path"),
        )
        fields = [("webhooks", Item("name", ref.name), *path) for path in written]
    elif ref.kind == "Secret" and ref.name == "webhook-certs":
        fields = [("data",)]
    elif ref.kind == "ClusterRole" and obj.get("aggregationRule"):
        fields = [("rules",)]
    elif ref.type == SERVICE and get(obj, CLUSTER_IP) != "None":
        fields = [CLUSTER_IP, ("spec", "clusterIPs"), ("spec", "ipFamilies")]
    return [*SERVER_FIELDS, *fields]


def autoscalers(objects: dict[ObjectRef, Obj]) -> dict[ObjectRef, ObjectRef]:
    """The HPA of each Deployment that has one."""
    return {
        ObjectRef(*DEPLOYMENT, ref.namespace, get(obj, ("spec", "scaleTargetRef", "name"))): ref
        for ref, obj in objects.items()
        if ref.type == HPA
    }
