"""Settings whose text is a YAML document. Knative ignores an unknown field, but not one of the wrong type."""

import json
import re
from typing import Any

import yaml

from knative_stack.knative.settings.forms import Form
from knative_stack.kube.objects import DNS_NAME

# A shape is `str` for any single value, `int` for a whole number, `[shape]` for a list, and a dict for a mapping.
ANY_KEY = "*"
_LABELS = {ANY_KEY: str}
_EXPRESSION = {"key": str, "operator": str, "values": [str]}

_NULL = "tag:yaml.org,2002:null"
_WHOLE = "tag:yaml.org,2002:int"
_LABEL_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LONGEST_DNS_NAME = 253
_LONGEST_DNS_LABEL = 63


def document(text: str, shape: Any) -> Any:
    """The fields of the text that the shape has. Raises ValueError if it is not YAML of that shape."""
    try:
        first = next(yaml.compose_all(text, yaml.CSafeLoader), None)
    except yaml.YAMLError:
        raise ValueError("it is not YAML") from None
    return _shaped(first, shape)


def _shaped(node: yaml.Node | None, shape: Any) -> Any:
    """The node's fields that the shape has, with single values as text. Raises ValueError if the node does not fit."""
    if node is None or node.tag == _NULL:
        return None
    if shape is str and isinstance(node, yaml.ScalarNode):
        return node.value
    if shape is int and node.tag == _WHOLE:
        return node.value
    if isinstance(shape, list) and isinstance(node, yaml.SequenceNode):
        return [_shaped(item, shape[0]) for item in node.value]
    if not (isinstance(shape, dict) and isinstance(node, yaml.MappingNode)):
        raise ValueError
    given = {_shaped(key, str) or "": item for key, item in node.value}
    if ANY_KEY in shape:
        return {key: _shaped(item, shape[ANY_KEY]) for key, item in given.items()}
    # Go finds a field whatever its capitals.
    folded = {key.lower(): item for key, item in given.items()}
    return {field: _shaped(folded[field.lower()], shape[field]) for field in shape if field.lower() in folded}


def _is_dns_name(text: str) -> bool:
    return len(text) <= _LONGEST_DNS_NAME and re.fullmatch(DNS_NAME, text) is not None


def is_host_name(text: str) -> bool:
    """Whether Knative makes a route for this host. It may end with a dot."""
    name = text.removesuffix(".")
    return _is_dns_name(name) and all(len(label) <= _LONGEST_DNS_LABEL for label in name.split("."))


def is_namespaced_name(text: str | None) -> bool:
    return re.fullmatch(f"{DNS_NAME}/{DNS_NAME}", text or "") is not None


def _is_label(key: str, value: str | None) -> bool:
    prefix, slash, name = key.rpartition("/")
    if slash and not _is_dns_name(prefix):
        return False
    return bool(re.fullmatch(_LABEL_NAME, name) and re.fullmatch(f"({_LABEL_NAME})?", value or ""))


def _names_and_labels_are_valid(classes: dict[str, Any] | None) -> bool:
    for name, entry in (classes or {}).items():
        selector = (entry or {}).get("selector") or {}
        if not _is_dns_name(name) or not all(_is_label(key, value) for key, value in selector.items()):
            return False
    return True


DOMAIN = Form(
    'nothing, as "", or a selector such as "selector: {app: shop}". The key is the domain, and no address goes here',
    lambda text: document(text, {"selector": _LABELS, "type": str}),
)
ISSUER = Form(
    'an issuer such as "{kind: ClusterIssuer, name: letsencrypt}"',
    lambda text: document(text, {"name": str, "kind": str, "group": str}),
)
LABEL_SELECTOR = Form(
    'a label selector such as "matchLabels: {team: shop}"',
    lambda text: document(text, {"matchLabels": _LABELS, "matchExpressions": [_EXPRESSION]}),
)
RUNTIME_CLASSES = Form(
    'names of RuntimeClasses, each with its selector, such as "gvisor: {selector: {app: shop}}" or "gvisor: {}"',
    lambda text: document(text.strip(), {ANY_KEY: {"selector": _LABELS}}),
    _names_and_labels_are_valid,
)
JSON_OBJECT = Form("a JSON object", json.loads, lambda value: isinstance(value, dict)).or_empty()
NAMESPACED_NAME = Form("namespace/name", str, is_namespaced_name)
