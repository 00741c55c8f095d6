"""The input of the checks, the impact and the planner. Each forecast is computed once, when it is first needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from knative_stack.changes.consumers import Consumer, consumers_by_object
from knative_stack.forecast.entries import LargeEntry, large_entries
from knative_stack.forecast.moves import Moves, moves_of
from knative_stack.forecast.planned import PlannedChange
from knative_stack.forecast.readers import left_behind
from knative_stack.forecast.restarts import (
    RestartingSettings,
    outdated_deployments,
    reached_by_new_defaults,
    restarting_settings,
)
from knative_stack.forecast.rollouts import Room, play
from knative_stack.knative.serving.names import ACTIVATOR
from knative_stack.kube.objects import ObjectRef


@dataclass(frozen=True)
class Facts(PlannedChange):
    # Live objects that only an earlier release had, and that the stack never owned.
    leftovers: Sequence[ObjectRef] = ()

    @cached_property
    def room(self) -> Room:
        return play(self)

    @cached_property
    def restarting(self) -> RestartingSettings:
        return restarting_settings(self.changes)

    @cached_property
    def given_new_defaults(self) -> list[ObjectRef]:
        return reached_by_new_defaults(self)

    @cached_property
    def outdated(self) -> dict[ObjectRef, list[str]]:
        return outdated_deployments(self)

    @cached_property
    def left_behind(self) -> dict[ObjectRef, list[ObjectRef]]:
        return left_behind(self)

    @cached_property
    def needed_by(self) -> dict[ObjectRef, list[ObjectRef]]:
        """For each object, the declared objects and other live workloads that reference it after the change."""
        return consumers_by_object(
            [*(Consumer(ref, obj) for ref, obj in self.desired.objects.items()), *self.changes.undeclared_consumers]
        )

    @cached_property
    def moves(self) -> Moves:
        return moves_of(self)

    @cached_property
    def large_entries(self) -> dict[str, LargeEntry]:
        return large_entries(self)

    def carries_requests(self, deployment: ObjectRef) -> bool:
        """Return whether the Deployment is the activator or the ingress's gateway."""
        gateway = self.desired.release.ingress.gateway
        return deployment in (ACTIVATOR, gateway and gateway.deployment)
