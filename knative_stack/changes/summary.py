"""A change as plain data: what reports show, and what an approver signs. Its fields are a stored format."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from knative_stack.changes.changeset import Action, ChangeSet, ObjectChange
from knative_stack.changes.deviations import Deviation, covers
from knative_stack.config.values import LABEL_VALUE, matching
from knative_stack.kube.display import masked, short_path
from knative_stack.kube.objects import Obj, ObjectRef, digest
from knative_stack.kube.paths import get
from knative_stack.releases import Release


class Data(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True, defer_build=True)

    def plain(self) -> Obj:
        return self.model_dump(by_alias=True, mode="json")


class FieldChange(Data):
    path: str
    old: Any = None
    new: Any = None
    # Who set the old value.
    set_by: str = ""
    # The two values are two releases' own.
    upstream: bool = False


class ObjectSummary(Data):
    object: str
    action: Action
    # The object is one of the release's.
    upstream: bool = False
    restarts: int | None = None
    fields: list[FieldChange] = []


class Approvers(Data):
    """None where no approval is required."""

    before: dict[str, str] | None = None
    after: dict[str, str] | None = None

    @property
    def in_force(self) -> dict[str, str] | None:
        """The receipt's, so that nobody can approve by adding their own key."""
        return self.after if self.before is None else self.before


class Change(Data):
    # It names a folder.
    stack: Annotated[str, matching(LABEL_VALUE, "a stack's name")]
    cluster: str
    # The last completed change, from the receipt.
    follows: str | None
    # A digest of the desired objects.
    desired: str
    version: str
    installed: str | None
    approvers: Approvers
    objects: list[ObjectSummary]
    unchanged: int

    @property
    def id(self) -> str:
        return digest(
            [self.stack, self.cluster, self.follows, self.desired, self.approvers.plain(), sorted(self.steps())]
        )[:8]

    @property
    def is_empty(self) -> bool:
        return not self.objects and self.approvers.before == self.approvers.after

    @property
    def has_differences(self) -> bool:
        """An adoption that changes no field is none."""
        return any(entry.fields or entry.action != Action.ADOPT for entry in self.objects)

    def steps(self) -> set[tuple[str, str, str]]:
        """What is done to each object and field. Pod counts and managers are left out: they move by themselves."""
        steps: set[tuple[str, str, str]] = set()
        for entry in self.objects:
            # A change of fields is told by its fields alone.
            if entry.action != Action.CHANGE or not entry.fields:
                steps.add((entry.object, "", entry.action))
            for field in entry.fields:
                steps.add((entry.object, field.path, digest([field.old, field.new, field.upstream])))
        return steps


def summarise(changes: ChangeSet, release: Release, earlier: Sequence[Release]) -> list[ObjectSummary]:
    def field(change: ObjectChange, deviation: Deviation) -> FieldChange:
        old, new = (masked(change.ref, deviation.path, value) for value in (deviation.live, deviation.wanted))
        upstream = any(_between(older, release, change.ref, deviation) for older in earlier)
        path = short_path(deviation.path) + " (order)" * deviation.reordered
        return FieldChange(path=path, old=old, new=new, set_by=str(deviation.owner), upstream=upstream)

    return [
        ObjectSummary(
            object=str(ref),
            action=c.action,
            upstream=ref in release.objects,
            restarts=c.restarts,
            fields=[field(c, f) for f in c.fields],
        )
        for ref, c in changes.objects.items()
    ]


def _between(older: Release, newer: Release, ref: ObjectRef, deviation: Deviation) -> bool:
    old, new = (get(release.objects.get(ref), deviation.path) for release in (older, newer))
    same_length = not isinstance(old, list) or len(old) == len(deviation.live or ())
    as_shipped = deviation.live is None if old is None else covers(deviation.live, old) and same_length
    return as_shipped and old != new and new == deviation.wanted
