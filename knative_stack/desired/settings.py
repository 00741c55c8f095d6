"""Validate the settings in Knative's ConfigMaps as Knative will.

On a first install there is no webhook yet to validate them, and the webhook never rejects a misspelt key.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache

import yaml

from knative_stack.errors import Advice, Key, Problem, found, nearest
from knative_stack.knative.catalog import settings_tables
from knative_stack.knative.serving.names import KNATIVE_SERVICE, config_map
from knative_stack.knative.serving.routing import domain_selectors, public_hosts
from knative_stack.knative.settings.documents import is_host_name
from knative_stack.knative.settings.model import Consequence, Rule, Setting
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import CONFIG_MAP, Obj, ObjectRef, Objects
from knative_stack.kube.paths import Path, get
from knative_stack.releases import Release

# How alike an unknown key and a known one must be for the first to count as a typo, from 0 to 1.
_TYPO_LIKENESS = 0.85


class Note(Advice):
    """A remark about a setting that works as intended, but has a newer spelling."""


def settings_problems(
    release: Release, objects: Objects, cause_of: Callable[[ObjectRef, Path], Key]
) -> Iterator[Problem]:
    """Yield the errors, warnings and notes about the release's ConfigMaps.

    `cause_of` returns the config key that last set a field, or the empty key if none did.
    """
    for ref, obj in objects.items():
        upstream = release.objects.get(ref)
        if ref.type != CONFIG_MAP or upstream is None or obj is upstream:
            continue
        data, version = obj.get("data") or {}, release.version_for(ref)
        given = Settings.at(ref, data, version)
        for key, value in data.items():
            if value != get(upstream, ("data", key)):
                yield from _key_problems(cause_of(ref, ("data", key)), key, value, given, upstream, version)
        for rule in given.broken_rules():
            causes = [cause_of(ref, ("data", name)) for key in rule.keys for name in given.spellings(key) or [key]]
            yield _problem(next(filter(None, causes), ("configMaps", ref.name)), _broken(rule, given), rule.if_wrong)
    yield from _bad_hosts(objects, cause_of)
    yield from _left_out(release, objects, cause_of)
    yield from _without_effect(objects)


def _bad_hosts(objects: Objects, cause_of: Callable[[ObjectRef, Path], Key]) -> Iterator[Problem]:
    """Yield a problem for each invalid domain or, if all are valid, for each Service whose host would be invalid."""
    expected = "expected a host name: lower-case letters, digits and -, with at most 63 between two dots."
    bad_domains = [domain for domain in domain_selectors(objects) if not is_host_name(domain)]
    for domain in bad_domains:
        cause = cause_of(config_map("config-domain"), ("data", domain))
        yield _problem(cause, f"found the domain {found(domain)}, {expected}", Consequence.UNUSABLE)
    if bad_domains or Settings.of(objects, "config-network").broken_rules():
        return
    for ref, service in objects.items():
        hosts = public_hosts(service, objects) if ref.type == KNATIVE_SERVICE else []
        if host := next((host for host in hosts if not is_host_name(host)), None):
            message = f"{ref} would get the host {found(host)}, {expected} Shorten its name or tag, or the template."
            yield Problem(cause_of(ref, ("metadata", "name")), message)


def _left_out(release: Release, objects: Objects, cause_of: Callable[[ObjectRef, Path], Key]) -> Iterator[Advice]:
    """Yield a warning for each ConfigMap that a patch deletes. It is not an error, since another tool may manage it."""
    for ref in release.objects:
        if ref.type == CONFIG_MAP and ref not in objects:
            yield Advice(
                cause_of(ref, ()),
                f"leaves out {ref}, so the stack sets none of its keys, not even those that a Service needs. "
                "Unless something else creates it, the pods that read it may not start.",
            )


def _problem(cause: Key, message: str, consequence: Consequence) -> Problem:
    kind = Advice if consequence == Consequence.FALLS_BACK else Problem
    return kind(cause, f"{message} {consequence.value}")


def _key_problems(
    cause: Key, key: str, value: object, given: Settings, upstream: Obj, version: str
) -> Iterator[Problem]:
    if key == "_example":
        yield Problem(cause, "is only documentation, and Knative rejects edits to it. Set the key itself, next to it.")
    elif not isinstance(value, str):
        yield Problem(cause, f"{key}: found {found(value)}, expected a string. Quote it, or set it under configMaps.")
    elif _is_yaml_file(key, upstream) and not _is_yaml_mapping(value):
        yield _problem(cause, f"found {found(value)}, expected the whole file, as a YAML mapping.", Consequence.EXITS)
    elif not (setting := given.setting(key)):
        yield from _unread_key(cause, key, given, upstream, version)
    elif expected := given.fault(key):
        yield _problem(cause, f"found {found(value)}, expected {expected}.", setting.if_wrong)
    elif (winner := given.spellings(key)[0]) != key:
        yield Advice(cause, f"is the old spelling of {winner}, which is also set and takes precedence. Remove it.")
    elif key in setting.old:
        yield Note(cause, f"is the old spelling of {setting.key}. Knative still reads it.")


def _is_yaml_file(key: str, upstream: Obj) -> bool:
    """Return whether the key is a YAML file that the release ships for a pod to mount, such as a proxy's bootstrap."""
    return key.endswith(".yaml") and get(upstream, ("data", key)) is not None


def _is_yaml_mapping(text: str) -> bool:
    try:
        return isinstance(yaml.compose(text, yaml.CSafeLoader), yaml.MappingNode)
    except yaml.YAMLError:
        return False


def _unread_key(cause: Key, key: str, given: Settings, upstream: Obj, version: str) -> Iterator[Problem]:
    """Yield an error or a warning for a key that is not a known setting of this release, unless upstream uses it."""
    documented = _documented_keys(get(upstream, ("data", "_example")) or "")
    shipped = [name for name in upstream.get("data", {}) if name != "_example"]
    if key in shipped or (key in documented and not given.knows_every_key):
        return
    read = [setting.key for setting in given.known if not setting.key.endswith("*")]
    match = nearest(key, [*read, *shipped, *(name for name in documented if name != key)], cutoff=_TYPO_LIKENESS)
    suggestion = f' Did you mean "{match}"?' if match else ""
    if releases := _releases_that_read(given.name, key):
        yield Advice(cause, f"{version} ignores this key. Knative reads it {releases}.")
    elif key in documented:
        yield Advice(cause, f"{version} has this key in its _example, but does not read it.{suggestion}")
    elif match:
        yield Problem(cause, f"{version} has no such key in {given.name}.{suggestion}")
    else:
        yield Advice(cause, f"{version} does not document this key in {given.name}, and probably ignores it.")


def _releases_that_read(name: str, key: str) -> str | None:
    """Return which releases read the key, such as "from 1.19 on", or None if it is not limited to some releases."""
    for row in settings_tables().get(name, ()):
        if isinstance(row, Setting) and row.covers(key):
            if row.since:
                return "from {}.{} on".format(*row.since)
            if row.until:
                return "up to {}.{}".format(*row.until)
    return None


def _broken(rule: Rule, given: Settings) -> str:
    """Return the message for a violated rule, with the value of each key that the rule involves."""
    values = []
    for key in rule.keys:
        setting = given.setting(key)
        if spellings := given.spellings(key):
            values.append(f"{spellings[0]} {found(given.data[spellings[0]])}")
        elif setting and setting.default:
            values.append(f"{key} at its default of {setting.default}")
        else:
            values.append(f"no {key}")
    return f"found {' with '.join(values)}, expected {rule.expected}."


def _without_effect(objects: Objects) -> Iterator[Advice]:
    """Yield a warning for each setting that Knative accepts, but that has no effect with the other settings."""
    domains = domain_selectors(objects)
    for_every_service = [domain for domain, selector in domains.items() if not selector]
    for domain in for_every_service[1:]:
        message = f"is never used: {for_every_service[0]} comes first in alphabetical order. Give one a selector."
        yield Advice(("configMaps", "config-domain", domain), message)

    scaler = Settings.of(objects, "config-autoscaler")
    scales_to_zero = scaler["enable-scale-to-zero"] and scaler["min-scale"] == 0
    for key in ("scale-to-zero-grace-period", "scale-to-zero-pod-retention-period"):
        if key in scaler.data and not scales_to_zero:
            message = "does nothing while Services do not scale to zero. Remove it."
            yield Advice(("configMaps", scaler.name, key), message)

    network = Settings.of(objects, "config-network")
    if network["external-domain-tls"] == "enabled" and not domains:
        message = "does nothing while every Service is cluster-local. Add a config-domain key."
        yield Advice(("configMaps", network.name, network.spellings("external-domain-tls")[0]), message)


@cache
def _documented_keys(example: str) -> list[str]:
    """Return the keys in a ConfigMap's `_example`."""
    return re.findall(r"^([\w.-]+):", example, re.MULTILINE)
