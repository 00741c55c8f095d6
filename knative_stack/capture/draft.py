"""A config under construction, which is valid after every step."""

from pathlib import Path
from typing import Any

from knative_stack.capture.gaps import Gaps, find_gaps
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import Stack, validate
from knative_stack.desired import Desired, build
from knative_stack.desired.pipeline import release_of
from knative_stack.errors import ConfigError, Key, Problem, dotted
from knative_stack.knative.catalog import PRODUCTS
from knative_stack.kube.bookkeeping import template_marks
from knative_stack.kube.objects import Obj, ObjectRef, targets_of
from knative_stack.kube.paths import by_item, overlap, put_all
from knative_stack.plain import children, existing_start
from knative_stack.releases import Release, Store

# Sections that are guessed from a few fields. A guess may set other fields wrongly, and then makes way for a patch.
_GUESSED = ("gateway", "kubernetesMinVersion", "registry", "tls", "workloads")
# What is dropped from these is tried again as a patch, so it needs no comment.
_RETRIED = (*_GUESSED, "configMaps")
# Without these there is no config.
_ESSENTIAL = ("cluster", "version")
# A message that starts with one of these has its key for a subject.
_VERBS = ("is ", "has ", "needs ", "repeats ", "contradicts ")


class Draft:
    """The config so far in `values`, and the objects that it gives in `desired`."""

    stack: Stack
    desired: Desired

    def __init__(self, store: Store, live: Snapshot, folder: Path) -> None:
        self.store, self.live, self.folder = store, live, folder
        self.values: Obj = {}
        # A comment for each thing that was dropped and has no other form.
        self.left_out: list[str] = []
        self._releases: dict[str, Release] = {}

    def gaps(self) -> Gaps:
        """Where the live objects are not as the draft has them."""
        unmarked = {ref: put_all(obj, dict.fromkeys(template_marks(obj))) for ref, obj in self.live.objects.items()}
        return find_gaps(self.desired.objects, unmarked)

    def add(self, sections: Obj) -> None:
        """Set these sections, and drop again whatever the pipeline refuses."""
        self.values |= sections
        while True:
            try:
                self.stack = Stack("captured", validate(self.values), self.folder)
                self.desired = build(self.stack, self._release())
                return
            except ConfigError as error:
                problem = error.problems[0]
                # Only a manifest's problems have no key.
                key = problem.key or ("manifests",)
                if key[0] not in self.values or _section(key) in _ESSENTIAL:
                    raise
                if _section(key) not in _RETRIED:
                    self.left_out.append(self._comment_on(key, problem))
                self._drop(key)

    def drop_wrong_guesses(self) -> None:
        """Drop each guessed setting that does not give the live value."""
        while key := self._wrong_guess():
            self._drop(key)
            self.add({})

    def add_patches(self, patches: list[tuple[ObjectRef, Obj]]) -> None:
        """Add the patches, merged into one for each object."""
        # They are tried singly first, so that a refused one takes no other with it.
        targets = targets_of(self.desired.sources)
        self.add({"patches": [{"target": targets[ref], "patch": patch} for ref, patch in patches]})
        by_target: dict[str, Obj] = {}
        for entry in self.values.get("patches", []):
            by_target[entry["target"]] = _merged(by_target.get(entry["target"]), entry["patch"])
        self.add({"patches": [{"target": target, "patch": patch} for target, patch in by_target.items()]})

    def in_order(self) -> Obj:
        """The sections, in the order of the reference."""
        return {key: self.values[key] for key in self.stack.config.key_names() if key in self.values}

    def _release(self) -> Release:
        config = self.stack.config
        choice = repr(
            [
                config.options,
                config.gateway.namespace,
                [(each.version, each.addons) for each in config.products.values()],
            ]
        )
        if choice not in self._releases:
            self._releases[choice] = release_of(self.stack, self.store)
        return self._releases[choice]

    def _wrong_guess(self) -> Key | None:
        for ref, path in self.gaps():
            for transform in self.desired.transforms.get(ref, []):
                if (
                    path
                    and _section(transform.cause) in _GUESSED
                    and any(overlap(path, each) for each in transform.claims)
                ):
                    return transform.cause
        return None

    def _comment_on(self, key: Key, problem: Problem) -> str:
        reason = problem.message.splitlines()[0]
        if key[0] == "patches":
            target = self.values["patches"][key[1]]["target"]
            return f"Left out: a patch of {target}, because the stack would refuse it: {reason}"
        dropped, subject = dotted(existing_start(self.values, key)), problem.location or dotted(key)
        if reason.startswith(_VERBS):
            return f"Left out: {dropped}, because {subject} {reason}"
        return (
            f"Left out: {dropped}, because the stack would refuse {'it' if subject == dropped else subject}: {reason}"
        )

    def _drop(self, key: Key) -> None:
        whole = key[:2] if key[0] == "patches" else key  # A patch goes with its target, or not at all.
        self.values = _without(self.values, existing_start(self.values, whole))


def _section(key: Key) -> str | int:
    """The section that the key is in, whether at the top level or within a product's."""
    return key[1] if key[1:] and any(key[0] == product.name for product in PRODUCTS) else key[0]


def _without(value: Any, key: Key) -> Any:
    """A copy of the value without what is at the key, and without whatever that leaves empty."""
    kept, step = children(value), key[0]
    remainder = _without(kept[step], key[1:]) if key[1:] else None
    if remainder:
        kept[step] = remainder
    else:
        del kept[step]
    return kept if isinstance(value, dict) else list(kept.values())


def _merged(one: Any, other: Any, field: str = "") -> Any:
    """Two patches as one. Mappings merge by key, and lists by the names of their items; otherwise `other` wins."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one | {key: _merged(one.get(key), item, key) for key, item in other.items()}
    first, second = by_item(field, one), by_item(field, other)
    if not first or not second:
        return other
    for item, element in second.items():
        first[item] = _merged(first.get(item), element)
    return list(first.values())
