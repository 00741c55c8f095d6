"""Check Knative's settings against the release's own examples. Its webhook accepts a misspelt key without a word."""

import re
from collections.abc import Iterator

from knative_stack.errors import Advice, Key, Problem, found, nearest
from knative_stack.kube.knative import example_settings, settings
from knative_stack.kube.objects import Obj, ObjectRef
from knative_stack.kube.quantity import is_quantity
from knative_stack.transforms.transform import Objects

_FLAG = ("enabled", "allowed", "disabled")
_SWITCH = ("enabled", "disabled")
# Knative silently ignores any other value.
_CHOICES = {
    "secure-pod-defaults": ("enabled", "AllowRootBounded", "disabled"),
    **dict.fromkeys(("auto-tls", "external-domain-tls", "cluster-local-domain-tls", "system-internal-tls"), _SWITCH),
}
# Knative reads these, though no example has them as a key.
_UNLISTED = {"config-deployment": ["default-affinity-type"], "config-network": ["ingress.class"]}
_BOOLEANS = ("true", "false", "t", "f", "1", "0")
_DURATION = re.compile(r"0|(\d+(\.\d+)?(ns|us|µs|ms|s|m|h))+")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def check_setting(
    cause: Key, ref: ObjectRef, key: str, value: object, upstream: Obj, version: str
) -> Iterator[Problem]:
    examples = example_settings(upstream)
    known = [*examples, *_UNLISTED.get(ref.name, []), *(k for k in upstream.get("data", {}) if k != "_example")]
    users_own = ref.name == "config-domain" or (ref.name == "config-logging" and key.startswith("loglevel."))
    if key == "_example":
        yield Problem(cause, "is documentation, which Knative refuses to see edited. Set the key itself, beside it.")
    elif not isinstance(value, str):
        yield Problem(cause, f"{key}: found {found(value)}, expected text. Quote it, or set it under configMaps.")
    elif key not in known and not users_own:
        if match := nearest(key, known, cutoff=0.85):
            yield Problem(cause, f'{version} has no such key in {ref.name}. Did you mean "{match}"?')
        else:
            yield Advice(cause, f"{version} does not document this key in {ref.name}, and probably ignores it.")
    elif not users_own and (expected := _expected(ref.name, key, value, examples.get(key, ""))):
        yield Problem(cause, f"found {found(value)}, expected {expected}.")


def _expected(name: str, key: str, value: str, example: str) -> str | None:
    """What the value should be, going by the example's; None if it is that."""
    if choices := _CHOICES.get(key, _FLAG if name == "config-features" else ()):
        chosen = value.lower() in map(str.lower, choices)
        return None if chosen else f"{', '.join(choices[:-1])} or {choices[-1]}. Knative would ignore anything else"
    if value == "" or (name == "config-gc" and value == "disabled"):
        return None
    if example in ("true", "false"):
        return None if value.lower() in _BOOLEANS or key == "enable-service-links" else "true or false"
    if key.endswith(("-request", "-limit")) and not _NUMBER.fullmatch(example):
        return None if is_quantity(value) else f"a quantity such as {example}"
    if _NUMBER.fullmatch(example):
        return None if _NUMBER.fullmatch(value) else f"a number such as {example}"
    if _DURATION.fullmatch(example):
        return None if _DURATION.fullmatch(value) else f"a duration with its unit, such as {example}"
    return None


def advise_on_settings(objects: Objects) -> Iterator[Advice]:
    """Settings that Knative accepts, but that cannot do what they seem to."""

    def advice(name: str, key: str, message: str) -> Advice:
        return Advice(("configMaps", name, key), message)

    domains = sorted(key for key, selector in settings(objects, "config-domain").items() if not selector.strip())
    for domain in domains[1:]:
        yield advice(
            "config-domain", domain, f"is never used: {domains[0]} comes first in the alphabet. Give one a selector."
        )
    scaler = settings(objects, "config-autoscaler")
    if scaler.get("enable-scale-to-zero", "").lower() in _BOOLEANS[1::2] or scaler.get("min-scale", "0") != "0":
        for key in ("scale-to-zero-grace-period", "scale-to-zero-pod-retention-period"):
            if key in scaler:
                yield advice("config-autoscaler", key, "does nothing while Services do not scale to zero. Remove it.")
    if scaler.get("pod-autoscaler-class", "").startswith("hpa."):
        yield advice("config-autoscaler", "pod-autoscaler-class", "needs serving-hpa.yaml. Add that under manifests.")
    network = settings(objects, "config-network")
    if "ingress.class" in network:
        yield advice(
            "config-network", "ingress.class", "is the old spelling of ingress-class, which is always set. Remove it."
        )
    has_tls = "enabled" in (network.get("external-domain-tls", "").lower(), network.get("auto-tls", "").lower())
    if has_tls and not settings(objects, "config-domain"):
        key = "external-domain-tls" if "external-domain-tls" in network else "auto-tls"
        yield advice(
            "config-network", key, "does nothing while every Service is cluster-local. Add a config-domain key."
        )
