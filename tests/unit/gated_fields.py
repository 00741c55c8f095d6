"""Each field of a Knative Service that a feature flag guards, and some beside them that none does."""

IMAGE = "dev.local/app"
POD = "kubernetes.podspec-"


def service_with(fields, annotations=None, name="sample"):
    template = {"metadata": {"annotations": annotations or {}}, "spec": {"containers": [{"image": IMAGE}]} | fields}
    metadata = {"name": name, "namespace": "default"}
    return {
        "apiVersion": "serving.knative.dev/v1",
        "kind": "Service",
        "metadata": metadata,
        "spec": {"template": template},
    }


def container(**fields):
    return {"containers": [{"name": "app", "image": IMAGE, **fields}]}


def volume(source, **mount):
    mounts = [{"name": "v", "mountPath": "/v", "readOnly": True, **mount}]
    return container(volumeMounts=mounts) | {"volumes": [{"name": "v", **source}]}


def with_sidecar(main=None, **fields):
    app = {"name": "app", "image": IMAGE, "ports": [{"containerPort": 8080}], **(main or {})}
    return {"containers": [app, {"name": "side", "image": IMAGE, **fields}]}


def adding(*capabilities):
    return {"capabilities": {"add": list(capabilities)}}


PROBE = {"tcpSocket": {"port": 8080}}
SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
PVC = {"volumeClaimTemplate": {"spec": {"accessModes": ["ReadWriteOnce"]}}}
FROM_FIELD = {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
FROM_RESOURCE = {"name": "A", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}
DOWNWARD = {"downwardAPI": {"items": [{"path": "a", "fieldRef": {"fieldPath": "metadata.name"}}]}}

# By a name for the case: the fields of the pod, and the flags that they need beyond those that are on by default.
GATED_FIELDS = {
    "plain": ({}, []),
    "affinity": ({"affinity": {"nodeAffinity": {}}}, [f"{POD}affinity"]),
    "empty affinity": ({"affinity": {}}, [f"{POD}affinity"]),
    "dnsConfig": ({"dnsConfig": {"searches": ["example.com"]}}, [f"{POD}dnsconfig"]),
    "dnsPolicy": ({"dnsPolicy": "Default"}, [f"{POD}dnspolicy"]),
    "hostAliases": ({"hostAliases": [{"ip": "192.0.2.1", "hostnames": ["a"]}]}, [f"{POD}hostaliases"]),
    "hostIPC": ({"hostIPC": True}, [f"{POD}hostipc"]),
    "hostNetwork": ({"hostNetwork": True}, [f"{POD}hostnetwork"]),
    "hostPID": ({"hostPID": True}, [f"{POD}hostpid"]),
    "no hostPID": ({"hostPID": False}, []),
    "nodeSelector": ({"nodeSelector": {"a": "b"}}, [f"{POD}nodeselector"]),
    "priorityClassName": ({"priorityClassName": "high"}, [f"{POD}priorityclassname"]),
    "runtimeClassName": ({"runtimeClassName": "gvisor"}, [f"{POD}runtimeclassname"]),
    "schedulerName": ({"schedulerName": "mine"}, [f"{POD}schedulername"]),
    "securityContext": ({"securityContext": {"runAsUser": 1000}}, [f"{POD}securitycontext"]),
    "empty securityContext": ({"securityContext": {}}, [f"{POD}securitycontext"]),
    "no shareProcessNamespace": ({"shareProcessNamespace": False}, [f"{POD}shareprocessnamespace"]),
    "tolerations": ({"tolerations": [{"operator": "Exists"}]}, [f"{POD}tolerations"]),
    "empty tolerations": ({"tolerations": []}, []),
    "spread": ({"topologySpreadConstraints": [SPREAD]}, [f"{POD}topologyspreadconstraints"]),
    "initContainers": ({"initContainers": [{"name": "init", "image": IMAGE}]}, [f"{POD}init-containers"]),
    "fieldRef": (container(env=[FROM_FIELD]), [f"{POD}fieldref"]),
    "resourceFieldRef": (container(env=[FROM_RESOURCE]), [f"{POD}fieldref"]),
    "container's securityContext": (container(securityContext={"runAsUser": 1000}), []),
    "capability": (container(securityContext=adding("NET_ADMIN")), ["kubernetes.containerspec-addcapabilities"]),
    "low port": (container(securityContext=adding("NET_BIND_SERVICE")), ["kubernetes.containerspec-addcapabilities"]),
    "sidecar": (with_sidecar({"readinessProbe": PROBE}), []),
    "sidecar's readinessProbe": (with_sidecar(readinessProbe=PROBE), ["multi-container-probing"]),
    "sidecar's livenessProbe": (with_sidecar(livenessProbe=PROBE), ["multi-container-probing"]),
    "sidecar's startupProbe": (with_sidecar(startupProbe=PROBE), []),
    "emptyDir": (volume({"emptyDir": {}}), []),
    "downwardAPI": (volume({"projected": {"sources": [DOWNWARD]}}), []),
    "csi": (volume({"csi": {"driver": "a.example"}}), [f"{POD}volumes-csi"]),
    "hostPath": (volume({"hostPath": {"path": "/a"}}), [f"{POD}volumes-hostpath"]),
    "image": (volume({"image": {"reference": IMAGE}}), [f"{POD}volumes-image"]),
    "ephemeral": (volume({"ephemeral": PVC}), [f"{POD}volumes-ephemeral"]),
    "mountPropagation": (volume({"emptyDir": {}}, mountPropagation="None"), [f"{POD}volumes-mount-propagation"]),
    "read-only claim": (
        volume({"persistentVolumeClaim": {"claimName": "a", "readOnly": True}}),
        [f"{POD}persistent-volume-claim"],
    ),
    "claim": (
        volume({"persistentVolumeClaim": {"claimName": "a"}}),
        [f"{POD}persistent-volume-claim", f"{POD}persistent-volume-write"],
    ),
}
