"""The host names under which Knative serves a Service: generated ones, and mapped domains."""

import re
from collections.abc import Mapping

from knative_stack.knative.serving.annotations import ROLLOUT_DURATION
from knative_stack.knative.serving.names import DOMAIN_MAPPING, KNATIVE_SERVICE, SERVICE_API_VERSION, VISIBILITY_LABEL
from knative_stack.knative.serving.traffic import tags
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import SECRET, Obj, ObjectRef, Objects, condition, labels
from knative_stack.kube.paths import get


def mapped_service(mapping: Obj) -> ObjectRef | None:
    """Return the Knative Service that a DomainMapping references, or None if it references another kind."""
    target = get(mapping, ("spec", "ref"))
    group = str(get(target, ("apiVersion",))).rpartition("/")[0]
    if (group, get(target, ("kind",))) != KNATIVE_SERVICE:
        return None
    return ObjectRef(*KNATIVE_SERVICE, ObjectRef.of(mapping).namespace, str(target.get("name")))


def mapped_certificate(mapping: Obj) -> ObjectRef | None:
    """Return the Secret with a DomainMapping's own certificate, or None if it has none."""
    name = get(mapping, ("spec", "tls", "secretName"))
    return ObjectRef(*SECRET, ObjectRef.of(mapping).namespace, str(name)) if name else None


def is_rolling_out(obj: Obj) -> bool:
    """Return whether Knative is gradually shifting the live object's traffic to a new revision."""
    return condition(obj, "Ready").get("reason") == "RolloutInProgress"


def rollout_seconds(service: Obj, config_maps: Objects) -> int:
    """Return the duration of a gradual rollout, from the Service's annotation or else from config-network."""
    own = ROLLOUT_DURATION.read(service["metadata"])
    return int(own or Settings.of(config_maps, "config-network")["rollout-duration"] or 0)


def public_hosts(service: Obj, config_maps: Objects) -> list[str]:
    """Return the public hosts of a Service and its tags, according to config-domain and config-network.

    The list is empty for a cluster-local Service. A host is omitted if its Go template uses more than plain fields.
    """
    ref, domain = ObjectRef.of(service), _domain_for(labels(service), domain_selectors(config_maps))
    if not domain or domain.endswith("cluster.local") or labels(service).get(VISIBILITY_LABEL) == "cluster-local":
        return []
    network = Settings.of(config_maps, "config-network")
    domain_template, tag_template = network["domain-template"], network["tag-template"]
    names = [ref.name, *(fill_template(tag_template, Tag=tag, Name=ref.name) for tag in tags(service))]
    hosts = [fill_template(domain_template, Name=name, Namespace=ref.namespace, Domain=domain) for name in names]
    return [host for host in hosts if "{{" not in host]


def domain_selectors(config_maps: Objects) -> dict[str, Obj]:
    """Return each domain of config-domain, in alphabetical order, with the labels that a Service needs to get it."""
    domains = Settings.of(config_maps, "config-domain")
    return {domain: get(domains[domain], ("selector",)) or {} for domain in sorted(domains.data)}


def _domain_for(service_labels: Mapping[str, str], domains: Mapping[str, Obj]) -> str | None:
    """Return the matching domain with the most specific selector, or None. Ties are broken alphabetically."""
    matching = {}
    for domain, selector in domains.items():
        if all(service_labels.get(key) == value for key, value in selector.items()):
            matching[domain] = len(selector)
    return max(matching, key=lambda domain: matching[domain], default=None)


def fill_template(template: str, **fields: str) -> str:
    return re.sub(r"{{ *\.(\w+) *}}", lambda match: fields.get(match[1], match[0]), template)


def is_answered_by_knative(ref: ObjectRef, obj: Obj) -> bool:
    """Return whether Knative itself would answer a probe of this object.

    A DomainMapping can also point at a plain Kubernetes Service, and the probe would then reach the user's code.
    """
    if ref.type == DOMAIN_MAPPING:
        return bool(get(obj, ("spec", "ref", "apiVersion")) == SERVICE_API_VERSION)
    return ref.type == KNATIVE_SERVICE
