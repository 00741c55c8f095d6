"""Compare the declared requests with a file of partial Deployments, as kustomize patches are written."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from knative_stack.config.yamlfile import as_kubectl_reads, read_yaml
from knative_stack.desired.pipeline import Desired
from knative_stack.errors import ConfigError, Problem, choose_from, count, found
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import Path as FieldPath
from knative_stack.kube.paths import containers, get, overlap, show
from knative_stack.kube.quantity import is_quantity, value_of
from knative_stack.transforms.workloads import deployments

Requests = dict[tuple[ObjectRef, FieldPath], str]


def compare_requests(desired: Desired, path: Path) -> Iterator[str]:
    """A line for each request on which the two disagree, whichever of them has it."""
    theirs = _read(path, desired)
    rendered = {
        (ref, field): value
        for ref in deployments(desired.objects).values()
        for field, value in _requests(desired.objects[ref])
    }
    ours = {
        (ref, field): value
        for (ref, field), value in rendered.items()
        if any(overlap(claim, field) for transform in desired.transforms.get(ref, []) for claim in transform.claims)
    }
    for key in ours | theirs:
        if key not in ours or key not in theirs or value_of(ours[key]) != value_of(theirs[key]):
            here, there = (side.get(key, "nothing") for side in (ours, theirs))
            yield f"{key[0]} {show(key[1][3:])}: the stack declares {here}, {path.name} {there}"


def _requests(deployment: Any) -> Iterator[tuple[FieldPath, Any]]:
    for path, container in containers(deployment).items():
        requests = get(container, ("resources", "requests"))
        for name, value in requests.items() if isinstance(requests, dict) else ():
            yield (*path, "resources", "requests", name), str(value)


def _read(path: Path, desired: Desired) -> Requests:
    file = read_yaml(path, as_kubectl_reads, str(path))
    known, problems = deployments(desired.objects), list(file.problems)
    requests: Requests = {}
    for number, document in enumerate(file.documents):
        if document is None:
            continue
        name, namespace = (get(document, ("metadata", field)) for field in ("name", "namespace"))
        ref, where = known.get(str(name)), file.where((number,))
        if get(document, ("kind",)) != "Deployment" or not containers(document):
            seen = (
                f"found the kind {found(get(document, ('kind',)))} with {count(len(containers(document)), 'container')}"
            )
            problems.append(Problem((), f"{seen}, expected a partial Deployment with named containers.", where))
        elif not ref or namespace not in (None, ref.namespace):
            key = f"{namespace}/{name}" if namespace else str(name)
            choices = choose_from(key, (ref.key for ref in known.values()), "It has")
            problems.append(Problem((), f"{desired.release.version} has no Deployment {key}.{choices}", where))
        else:
            for field, value in _requests(document):
                if not is_quantity(value):
                    problems.append(
                        Problem((), f"{show(field)}: found {found(value)}, expected a quantity such as 50m.", where)
                    )
                elif requests.setdefault((ref, field), value) != value:
                    problems.append(Problem((), f"{ref} {show(field)} has two values. Keep one of the two.", where))
    if not any(file.documents):
        problems.append(Problem((), "has no Deployments. Is it the right file?", file.name))
    if problems:
        raise ConfigError(problems)
    return requests
