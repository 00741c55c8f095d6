"""The `exclude` list of an entry under `manifests`."""

from collections.abc import Iterator
from typing import Any

from knative_stack.config.manifests import ManifestEntry
from knative_stack.errors import Key, Problem, nearest, some
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import get


class Exclusions:
    """Decides which documents of one entry are excluded, and reports exclusions that do not match exactly one object.

    Exclusion comes before validation, so that an object that the stack would refuse can be excluded too.
    """

    def __init__(self, entry: ManifestEntry, cause: Key) -> None:
        self.entry, self.cause = entry, cause
        self.matches: dict[str, set[ObjectRef]] = {target: set() for target in entry.exclude}
        self.seen: list[ObjectRef] = []

    def excludes(self, document: Any) -> bool:
        """Return whether the `exclude` list matches this document. An item may omit the group and the namespace."""
        if not self.matches:
            return False
        metadata = get(document, ("metadata",))
        ref = ObjectRef(
            group=str(get(document, ("apiVersion",))).rpartition("/")[0],
            kind=str(get(document, ("kind",))),
            namespace=str(get(metadata, ("namespace",)) or ""),
            name=str(get(metadata, ("name",)) or get(metadata, ("generateName",))),
        )
        self.seen.append(ref)
        forms = [ref._replace(namespace=each) for each in ("", ref.namespace or self.entry.namespace or "default")]
        targets = self.matches.keys() & {name for form in forms for name in (str(form), form.qualified)}
        for target in targets:
            self.matches[target].add(ref)
        return bool(targets)

    def problems(self) -> Iterator[Problem]:
        """Yield a problem for each name that has matched no object, or several."""
        for index, target in enumerate(self.entry.exclude):
            key, matches = (*self.cause, "exclude", index), self.matches[target]
            if not matches:
                similar = nearest(target, map(str, self.seen))
                advice = f'Did you mean "{similar}"? Otherwise, remove' if similar else "Remove"
                yield Problem(key, f"{self.entry.title} has no {target}. {advice} it from the list.")
            elif len(matches) > 1:
                names = some(sorted(ref.qualified for ref in matches))
                yield Problem(key, f"{target} matches several objects. List each one to leave out: {names}")
