"""The host names under which Knative serves a Service: those that it makes up, and mapped domains."""

import re
from collections.abc import Mapping

from knative_stack.knative.serving.annotations import ROLLOUT_DURATION
from knative_stack.knative.serving.names import KNATIVE_SERVICE, VISIBILITY_LABEL
from knative_stack.knative.serving.traffic import tags
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import SECRET, Obj, ObjectRef, Objects, condition, labels
from knative_stack.kube.paths import get


def mapped_service(mapping: Obj) -> ObjectRef | None:
    """The Knative Service that a DomainMapping points at, or None if it points at something else."""
    target = get(mapping, ("spec", "ref"))
    group = str(get(target, ("apiVersion",))).rpartition("/")[0]
    if (group, get(target, ("kind",))) != KNATIVE_SERVICE:
        return None
    return ObjectRef(*KNATIVE_SERVICE, ObjectRef.of(mapping).namespace, str(target.get("name")))


def mapped_certificate(mapping: Obj) -> ObjectRef | None:
    """The Secret with a DomainMapping's own certificate, or None if it has none."""
    name = get(mapping, ("spec", "tls", "secretName"))
    return ObjectRef(*SECRET, ObjectRef.of(mapping).namespace, str(name)) if name else None


def is_rolling_out(obj: Obj) -> bool:
    """Whether Knative is moving the live object's requests to a new revision, step by step."""
    return condition(obj, "Ready").get("reason") == "RolloutInProgress"


def rollout_seconds(service: Obj, config_maps: Objects) -> int:
    """How long that is declared to take."""
    own = ROLLOUT_DURATION.read(service["metadata"])
    return int(own or Settings.of(config_maps, "config-network")["rollout-duration"] or 0)


def public_hosts(service: Obj, config_maps: Objects) -> list[str]:
    """The hosts of a Service and of its tags, by the keys of config-domain and config-network.

    There are none for a cluster-local Service, or if a template uses more of Go's language than plain fields.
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
    """Each domain of config-domain, in the order of the alphabet, with the labels that a Service needs for it."""
    domains = Settings.of(config_maps, "config-domain")
    return {domain: get(domains[domain], ("selector",)) or {} for domain in sorted(domains.data)}


def _domain_for(service_labels: Mapping[str, str], domains: Mapping[str, Obj]) -> str | None:
    """The domain whose selector matches the most labels. Among equals, the first in the alphabet wins."""
    matching = {}
    for domain, selector in domains.items():
        if all(service_labels.get(key) == value for key, value in selector.items()):
            matching[domain] = len(selector)
    return max(matching, key=lambda domain: matching[domain], default=None)


def fill_template(template: str, **fields: str) -> str:
    return re.sub(r"{{ *\.(\w+) *}}", lambda match: fields.get(match[1], match[0]), template)
