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
from knative_stack.kube.bookkeeping import own_template_annotations
from knative_stack.kube.objects import Obj, ObjectRef, targets_of
from knative_stack.kube.paths import by_item, overlap, put_all
from knative_stack.plain import children, existing_start
from knative_stack.releases import Release, Store

# These sections are guessed from a few fields. If a guess sets other fields wrongly, a patch replaces it.
_GUESSED = ("gateway", "kubernetesMinVersion", "registry", "tls", "workloads")
# A setting that is dropped from these sections is tried again as a patch, so it needs no comment.
_RETRIED = (*_GUESSED, "configMaps")
# A config is invalid without these sections, so they are never dropped.
_ESSENTIAL = ("cluster", "version")
# An error message that starts with one of these verbs is a sentence whose subject is the config key.
_VERBS = ("is ", "has ", "needs ", "repeats ", "contradicts ")


class Draft:
    """A config under construction. `values` has its sections so far, and `desired` the objects that they render."""

    stack: Stack
    desired: Desired

    def __init__(self, store: Store, live: Snapshot, folder: Path) -> None:
        self.store, self.live, self.folder = store, live, folder
        self.values: Obj = {}
        # A comment for each setting that was dropped, and that no patch will replace.
        self.left_out: list[str] = []
        self._releases: dict[str, Release] = {}

    def gaps(self) -> Gaps:
        """Return the fields in which the live objects differ from the draft's."""
        unmarked = {
            ref: put_all(obj, dict.fromkeys(own_template_annotations(obj))) for ref, obj in self.live.objects.items()
        }
        return find_gaps(self.desired.objects, unmarked)

    def add(self, sections: Obj) -> None:
        """Set these sections, and then drop each setting that validation or rendering rejects."""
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
        # Each patch is validated separately first, so that an invalid one does not cause the others to be dropped.
        targets = targets_of(self.desired.sources)
        self.add({"patches": [{"target": targets[ref], "patch": patch} for ref, patch in patches]})
        by_target: dict[str, Obj] = {}
        for entry in self.values.get("patches", []):
            by_target[entry["target"]] = _merged(by_target.get(entry["target"]), entry["patch"])
        self.add({"patches": [{"target": target, "patch": patch} for target, patch in by_target.items()]})

    def in_order(self) -> Obj:
        """Return the sections in the order of the config reference."""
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
                    and any(overlap(path, each) for each in transform.assignments)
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
        whole = key[:2] if key[0] == "patches" else key  # A patch is only ever dropped whole.
        self.values = _without(self.values, existing_start(self.values, whole))


def _section(key: Key) -> str | int:
    """Return the name of the key's section, which may be at the top level or inside a product's section."""
    return key[1] if key[1:] and any(key[0] == product.name for product in PRODUCTS) else key[0]


def _without(value: Any, key: Key) -> Any:
    """Return a copy of the value without the item at the key, and without any parent that this leaves empty."""
    kept, step = children(value), key[0]
    remainder = _without(kept[step], key[1:]) if key[1:] else None
    if remainder:
        kept[step] = remainder
    else:
        del kept[step]
    return kept if isinstance(value, dict) else list(kept.values())


def _merged(one: Any, other: Any, field: str = "") -> Any:
    """Return the two patches merged. Mappings merge by key and lists by merge key; otherwise `other` wins."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one | {key: _merged(one.get(key), item, key) for key, item in other.items()}
    first, second = by_item(field, one), by_item(field, other)
    if not first or not second:
        return other
    for item, element in second.items():
        first[item] = _merged(first.get(item), element)
    return list(first.values())
