"""Build Kubernetes objects from the entries of `services` and `domains`."""

from collections.abc import Iterator

from knative_stack.config import StackConfig
from knative_stack.config.routing import DomainConfig
from knative_stack.config.services import ServiceConfig, TrafficTarget
from knative_stack.errors import Key, Problem, StackError
from knative_stack.knative.serving.names import (
    DOMAIN_CLAIM_API_VERSION,
    DOMAIN_MAPPING_API_VERSION,
    MAX_SCALE,
    MIN_SCALE,
    SERVICE_API_VERSION,
    USER_CONTAINER,
    VISIBILITY_LABEL,
)
from knative_stack.knative.serving.traffic import LATEST
from knative_stack.knative.serving.validation import as_knative_stores
from knative_stack.kube.objects import DEPENDS_ON, Obj, without_empty
from knative_stack.transforms.placement import pod_fields

# Prefixes of keys that belong only on the revision template, or only on the Service. Knative rejects or ignores them in
# the other place.
TEMPLATE_ONLY = (
    "autoscaling.knative.dev/",
    "queue.sidecar.serving.knative.dev/",
    "features.knative.dev/",
    "serving.knative.dev/progress-deadline",
)
SERVICE_ONLY = ("networking.knative.dev/", "serving.knative.dev/rollout-duration", DEPENDS_ON)


def service_object(key: str, service: ServiceConfig) -> Obj:
    """Return the Knative Service for an entry of `services`. `key` is `namespace/name`."""
    namespace, _, name = key.partition("/")
    container = {
        "name": USER_CONTAINER,
        "image": service.image,
        "command": service.command,
        "args": service.args,
        "ports": [{"containerPort": service.port}] if service.port else None,
        "env": [variable.manifest() for variable in service.env],
        "resources": service.resources(),
    }
    pod = {
        "containers": [without_empty(container)],
        "containerConcurrency": service.concurrency,
        "timeoutSeconds": service.timeout_seconds,
        "serviceAccountName": service.service_account,
        "imagePullSecrets": [{"name": secret} for secret in service.pull_secrets],
        **pod_fields(service),
    }
    template = {
        "name": service.revision,
        "labels": _without_prefixes(service.labels, SERVICE_ONLY),
        "annotations": _without_prefixes(service.annotations, SERVICE_ONLY) | _scale(service),
    }
    visibility = {} if service.visibility == "public" else {VISIBILITY_LABEL: service.visibility}
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": service.labels | visibility,
        "annotations": _without_prefixes(service.annotations, TEMPLATE_ONLY),
    }
    spec = {
        "template": without_empty({"metadata": without_empty(template), "spec": without_empty(pod)}),
        "traffic": [_target(target) for target in service.traffic],
    }
    return {
        "apiVersion": SERVICE_API_VERSION,
        "kind": "Service",
        "metadata": without_empty(metadata),
        "spec": without_empty(spec),
    }


def service_entries(services: dict[str, ServiceConfig]) -> Iterator[tuple[Key, Obj] | Problem]:
    """Yield each entry's Service, validated and defaulted like one from a manifest, and any problems."""
    for key, service in services.items():
        for annotation in _scale(service).keys() & service.annotations.keys():
            message = "repeats minScale or maxScale. Keep one of the two."
            yield Problem(("services", key, "annotations", annotation), message)
        try:
            yield ("services", key), as_knative_stores(service_object(key, service), {})
        except StackError as error:
            yield Problem(("services", key), str(error))


def _target(target: TrafficTarget) -> Obj:
    revision = None if target.revision == LATEST else target.revision
    return without_empty({"revisionName": revision, "percent": target.percent, "tag": target.tag})


def _scale(service: ServiceConfig) -> dict[str, str]:
    """Return the autoscaling annotations for `minScale` and `maxScale`."""
    bounds = {MIN_SCALE: service.min_scale, MAX_SCALE: service.max_scale}
    return {key: str(bound) for key, bound in bounds.items() if bound is not None}


def _without_prefixes(values: dict[str, str], prefixes: tuple[str, ...]) -> dict[str, str]:
    return {key: value for key, value in values.items() if not key.startswith(prefixes)}


def domain_objects(config: StackConfig) -> Iterator[tuple[Key, Obj] | Problem]:
    """Yield each domain's ClusterDomainClaim, which reserves it for a namespace, and its DomainMapping."""
    for domain, entry in config.domains.items():
        yield ("domains", domain), _domain_claim(domain, entry)
        yield ("domains", domain), _mapping(domain, entry)


def _domain_claim(domain: str, entry: DomainConfig) -> Obj:
    return {
        "apiVersion": DOMAIN_CLAIM_API_VERSION,
        "kind": "ClusterDomainClaim",
        "metadata": {"name": domain},
        "spec": {"namespace": entry.service.partition("/")[0]},
    }


def _mapping(domain: str, entry: DomainConfig) -> Obj:
    namespace, _, name = entry.service.partition("/")
    spec: Obj = {"ref": {"apiVersion": SERVICE_API_VERSION, "kind": "Service", "name": name, "namespace": namespace}}
    if entry.tls_secret:
        spec["tls"] = {"secretName": entry.tls_secret}
    return {
        "apiVersion": DOMAIN_MAPPING_API_VERSION,
        "kind": "DomainMapping",
        "metadata": {"name": domain, "namespace": namespace},
        "spec": spec,
    }
