"""Suggest config that keeps a hand edit. Each suggestion is first rendered, to prove that it works."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from knative_stack.changes.deviations import Deviation, covers
from knative_stack.config import validate
from knative_stack.desired import build
from knative_stack.errors import ConfigError, dotted
from knative_stack.forecast.facts import Facts
from knative_stack.knative.catalog import section_of
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.kube.display import MASK, masked
from knative_stack.kube.objects import CONFIG_MAP, Obj, ObjectRef, Objects, to_yaml
from knative_stack.kube.paths import containers, get, leaves, put, put_all, within
from knative_stack.transforms.transform import config_names

HandEdit = tuple[ObjectRef, Deviation]


def config_that_keeps(facts: Facts, edits: Sequence[HandEdit]) -> str | None:
    """Return lines for the stack file that declare all of these edits, or None if no such lines would work."""
    if any(
        masked(ref, edit.path, edit.live) != edit.live or _renames_container(facts, ref, edit) for ref, edit in edits
    ):
        return None
    sections = _sections(facts, edits)
    try:
        stack = replace(facts.stack, config=validate(_merged(facts, sections)))
        objects = build(stack, facts.desired.release, facts.live.namespaced.get).objects
    except ConfigError:
        return None
    if not all(covers(get(objects.get(ref), edit.path), edit.live) for ref, edit in edits):
        return None
    return "\n  ".join(config_line(facts, section, value) for section, value in sections.items())


def way_to_keep(facts: Facts, ref: ObjectRef, edits: Sequence[Deviation]) -> str:
    """Return how to keep one object's edits: in its manifest, with lines for the stack file, or as a description."""
    if file := facts.desired.files.get(ref):
        return f"declare it in {file}, or list it under knative-stack:ignore if someone else manages it"
    if config := config_that_keeps(facts, [(ref, edit) for edit in edits]):
        return config
    ways = [config_that_keeps(facts, [(ref, edit)]) or _in_words(facts, ref, edit) for edit in edits]
    return "\n  ".join(dict.fromkeys(ways))


def _in_words(facts: Facts, ref: ObjectRef, edit: Deviation) -> str:
    """Return what to do about an edit that no line of config can keep."""
    source = dotted(facts.desired.cause(ref, edit.path))
    if masked(ref, edit.path, edit.live) == MASK:
        return f"add it to the Secret, in {source or 'its manifest'}"
    if ref.type == KNATIVE_SERVICE:
        command = shlex.join(["knative-stack", "capture", "--context", facts.live.context, "--service", ref.key])
        return f"move the Service from services to manifests. This command prints it: {command}"
    if source:
        return f"add it to {source}, which declares that field"
    return "that is not possible, since `knative-stack check` would refuse this value"


def config_line(facts: Facts, section: str, value: object) -> str:
    """Return one section of the stack file, on one line."""
    line = f"knative-stack:{section}: {to_yaml(value, inline=True).strip()}"
    is_there = bool(facts.stack.config.written().get(section))
    return f"{line}   # Merge this into the section that you have." if is_there else line


def _renames_container(facts: Facts, ref: ObjectRef, edit: Deviation) -> bool:
    """Return whether the "added" container is a declared one that was renamed. A patch would add a second one."""
    live, wanted = containers(facts.live.objects.get(ref, {})), containers(facts.desired.objects[ref])
    return edit.path in live and not wanted.keys() <= live.keys()


def _sections(facts: Facts, edits: Sequence[HandEdit]) -> Obj:
    homes = {
        ref: (*section_of(release.product), "configMaps", name)
        for release in facts.desired.release.by_product
        for name, ref in config_names(release.objects, CONFIG_MAP).items()
    }
    sections: Obj = {}
    patches: Objects = {}
    for ref, edit in edits:
        if ref in homes and within(edit.path, ("data",)):
            sections = put(sections, (*homes[ref], edit.path[-1]), edit.live)
        else:
            patches[ref] = put(patches.get(ref, {}), edit.path, edit.live)
    entries = [{"target": facts.changes.target(ref), "patch": patch} for ref, patch in patches.items()]
    return sections | ({"patches": entries} if entries else {})


def _merged(facts: Facts, sections: Obj) -> Obj:
    """Return the stack's config with these sections merged in."""
    config = facts.stack.config.written()
    patches = config.get("patches", []) + sections.get("patches", [])
    return put_all(config, leaves(sections | {"patches": patches}))
