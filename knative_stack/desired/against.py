"""Compare the declared resource requests with a file of partial Deployments, such as kustomize patches."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from knative_stack.config.yamlfile import as_kubectl_reads, read_yaml
from knative_stack.desired.result import Desired
from knative_stack.errors import ConfigError, Problem, choose_from, count, found
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import POD_SPEC, containers, get, show
from knative_stack.kube.paths import Path as FieldPath
from knative_stack.kube.quantity import is_quantity, value_of
from knative_stack.transforms.workloads import deployments

# Quantities, by Deployment and field.
Requests = dict[tuple[ObjectRef, FieldPath], str]


def compare_requests(desired: Desired, path: Path) -> Iterator[str]:
    """Yield a line for each resource request that differs between the stack and the file, or that only one has."""
    theirs, ours = _read(path, desired), _declared(desired)
    for ref, field in ours | theirs:
        here, there = ours.get((ref, field)), theirs.get((ref, field))
        if here is None or there is None or value_of(here) != value_of(there):
            name = f"{ref} {show(field[len(POD_SPEC) :])}"
            yield f"{name}: the stack declares {here or 'nothing'}, {path.name} {there or 'nothing'}"


def _requests_of(deployment: Any) -> Iterator[tuple[FieldPath, str]]:
    for path, container in containers(deployment).items():
        requests = get(container, ("resources", "requests"))
        if isinstance(requests, dict):
            for name, value in requests.items():
                yield (*path, "resources", "requests", name), str(value)


def _declared(desired: Desired) -> Requests:
    """Return the resource requests that the config sets, without those that keep upstream's value."""
    requests: Requests = {}
    for ref in deployments(desired.objects).values():
        for field, value in _requests_of(desired.objects[ref]):
            if desired.field_causes[ref].cause(field):
                requests[ref, field] = value
    return requests


def _read(path: Path, desired: Desired) -> Requests:
    """Return the file's resource requests. Raise one ConfigError that lists all of its mistakes."""
    file = read_yaml(path, as_kubectl_reads, str(path))
    problems = list(file.problems)
    requests: Requests = {}
    for number, document in enumerate(file.documents):
        if document is not None:
            mistakes = _collect(document, desired, requests)
            problems += [Problem((), mistake, file.where((number,))) for mistake in mistakes]
    if not any(file.documents):
        problems.append(Problem((), "has no Deployments. Is it the right file?", file.name))
    if problems:
        raise ConfigError(problems)
    return requests


def _collect(document: Any, desired: Desired, requests: Requests) -> list[str]:
    """Add one document's requests to `requests`, and return its mistakes."""
    kind = get(document, ("kind",))
    if kind != "Deployment" or not containers(document):
        seen = f"found the kind {found(kind)} with {count(len(containers(document)), 'container')}"
        return [f"{seen}, expected a partial Deployment with named containers."]
    name, namespace = get(document, ("metadata", "name")), get(document, ("metadata", "namespace"))
    known = deployments(desired.objects).values()
    matches = [ref for ref in known if ref.name == name and namespace in (None, ref.namespace)]
    if not matches:
        key = f"{namespace}/{name}" if namespace else str(name)
        choices = choose_from(key, [ref.key for ref in known], "It has")
        return [f"{desired.release.version} has no Deployment {key}.{choices}"]
    ref, mistakes = matches[0], []
    for field, value in _requests_of(document):
        if not is_quantity(value):
            mistakes.append(f"{show(field)}: found {found(value)}, expected a quantity such as 50m.")
        elif requests.setdefault((ref, field), value) != value:
            mistakes.append(f"{ref} {show(field)} has two values. Keep one of the two.")
    return mistakes
