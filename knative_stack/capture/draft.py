"""A config under construction, which is valid after every step."""

from functools import reduce
from pathlib import Path
from typing import Any

from knative_stack.capture.gaps import Gaps, find_gaps
from knative_stack.cluster.snapshot import Snapshot
from knative_stack.config import Stack, StackConfig, validate
from knative_stack.desired import Desired, build
from knative_stack.errors import ConfigError, Key
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import by_item, overlap
from knative_stack.releases import Release

_GUESSED = ("gateway", "kubernetesMinVersion", "registry", "workloads")


class Draft:
    desired: Desired

    def __init__(self, release: Release, live: Snapshot, folder: Path) -> None:
        self.release, self.live, self.folder = release, live, folder
        self.values: Obj = {}
        # Why something that had no other form was dropped.
        self.reasons: list[str] = []

    def gaps(self) -> Gaps:
        return find_gaps(self.desired.objects, self.live.objects)

    def add(self, sections: Obj) -> None:
        """Whatever the pipeline refuses is dropped again."""
        self.values |= sections
        while True:
            try:
                self.desired = build(Stack("captured", validate(self.values), self.folder), self.release)
                return
            except ConfigError as error:
                problem = error.problems[0]
                # Only a manifest's problems have no key.
                key = problem.key or ("manifests",)
                if key[0] in ("cluster", "version") or key[0] not in self.values:
                    raise
                self._drop(key)
                if key[0] not in (*_GUESSED, "configMaps"):
                    self.reasons.append(f"{problem.location} {problem.message}".strip())

    def drop_wrong_guesses(self) -> None:
        """A setting that does not give the live value makes way for a patch."""
        while wrong := [
            transform.cause
            for ref, path in self.gaps()
            for transform in self.desired.transforms.get(ref, [])
            if path and transform.cause[0] in _GUESSED and any(overlap(path, claim) for claim in transform.claims)
        ]:
            self._drop(wrong[0])
            self.add({})

    def add_patches(self, patches: Gaps) -> None:
        """One for each field at first, so that a refused one takes no other with it."""
        self.add({"patches": [{"target": str(ref), "patch": patch} for (ref, _), patch in patches.items()]})
        by_target: dict[str, list[Obj]] = {}
        for entry in self.values.get("patches", []):
            by_target.setdefault(entry["target"], []).append(entry["patch"])
        self.add({"patches": [{"target": name, "patch": reduce(_merged, parts)} for name, parts in by_target.items()]})

    def in_order(self) -> Obj:
        return {key: self.values[key] for key in StackConfig.key_names() if key in self.values}

    def _drop(self, key: Key) -> None:
        self.values = _without(self.values, key) or {}


def _without(value: Any, key: Key) -> Any:
    """Without the innermost thing on the way that it has, and without what that leaves empty."""
    parts = value if isinstance(value, dict) else dict(enumerate(value)) if isinstance(value, list) else {}
    if not key or key[0] not in parts:
        return None
    inner = _without(parts[key[0]], key[1:])
    rest = {step: inner if step == key[0] else item for step, item in parts.items() if step != key[0] or inner}
    return rest if isinstance(value, dict) else list(rest.values())


def _merged(one: Any, other: Any, field: str = "") -> Any:
    if isinstance(one, dict) and isinstance(other, dict):
        return one | {key: _merged(one.get(key), item, key) for key, item in other.items()}
    if (first := by_item(field, one)) and (second := by_item(field, other)):
        return [_merged(first.get(item), second.get(item, first.get(item))) for item in first | second]
    return other
