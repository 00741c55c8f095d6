"""Compare one live object with its declaration. The gate, `KnativeService` and `capture` all do it here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from knative_stack.changes.deviations import Deviation, addition, covers, deviations
from knative_stack.changes.outcomes import OUTCOMES, Origin, Outcome, Removal
from knative_stack.changes.replacement import stays_when_undeclared
from knative_stack.desired.secrets import as_comparable
from knative_stack.kube.bookkeeping import DECLARED, stamp, written_by_us
from knative_stack.kube.defaults import normalized
from knative_stack.kube.objects import CRD, KNATIVE_SERVICE, SERVICE, Obj, ObjectRef, annotations
from knative_stack.kube.paths import POD_METADATA, Path, get, put
from knative_stack.kube.runtime import REPLICAS, autoscalers
from knative_stack.kube.service_defaults import (
    SERVICE_LINKS,
    TIMEOUT,
    keeps_its_revision,
    left_by_write_back,
    service_defaults,
)

Objects = dict[ObjectRef, Obj]

RESTARTED_AT: Path = (*POD_METADATA, "annotations", "kubectl.kubernetes.io/restartedAt")
_SERVICE_TYPE: Path = ("spec", "type")
# The ports that the API server allocates, and the types of Service that have them.
_ALLOCATED_PORTS = {"nodePort": ("NodePort", "LoadBalancer"), "healthCheckNodePort": ("LoadBalancer",)}


@dataclass(frozen=True)
class Surroundings:
    """What a comparison must know besides the object itself."""

    live: Objects = field(default_factory=dict)
    desired: Objects = field(default_factory=dict)
    # The stack's label; None for an object that is left unlabelled.
    stack: str | None = None
    # The objects of the desired release, and of any other that live objects come from.
    releases: Sequence[Objects] = ()
    # What the receipt lists. Pulumi's state has these too, even if someone has made them anew since.
    receipted: frozenset[ObjectRef] = frozenset()

    @cached_property
    def autoscaled(self) -> set[ObjectRef]:
        return set(autoscalers(self.live | self.desired))


class Field(NamedTuple):
    deviation: Deviation
    origin: Origin
    removal: Removal

    @property
    def outcome(self) -> Outcome:
        return OUTCOMES[self.origin, self.removal]


def compare_object(live: Obj, wanted: Obj, surroundings: Surroundings) -> "Comparison":
    return Comparison(as_comparable(live, wanted), wanted, surroundings)


def is_as_declared(live: Obj, wanted: Obj, stack: str | None) -> bool:
    """Whether the live object has every declared value and every mark, so that writing it again would add nothing."""
    live = as_comparable(live, wanted)
    return _has_all_declared_values(live, stamp(wanted, stack), deviations(live, wanted))


def _has_all_declared_values(live: Obj, stamped: Obj, found: Iterable[Deviation]) -> bool:
    return all(deviation.addition for deviation in found) and covers(normalized(live), normalized(stamped))


class Comparison:
    """How Pulumi will treat one object, and each field that is not as declared."""

    def __init__(self, live: Obj, wanted: Obj, surroundings: Surroundings) -> None:
        self.ref = ObjectRef.of(wanted)
        self._live, self._wanted, self._around = live, wanted, surroundings
        # Of a Knative Service, the undeclared fields that Knative's webhook fills in.
        self.defaulted = self._undeclared_defaults()
        found = list(deviations(live, wanted, self.defaulted))
        # Whether `up` writes the object at all.
        self.is_written = not _has_all_declared_values(live, stamp(wanted, surroundings.stack), found)
        # Whether Pulumi knows the object, going by the cluster alone. If so it updates it, which takes over kubectl's
        # fields and so removes those that are not declared. If not it creates over it, which leaves them.
        self.is_presumed_in_state = written_by_us(live) or self.ref in surroundings.receipted
        self.fields = [Field(d, self._origin(d), self._removal(d)) for d in found] + list(self._outdated_defaults())

    @property
    def changes(self) -> list[Deviation]:
        """The fields that `up` changes."""
        return [field.deviation for field in self.fields if field.removal == Removal.NOW]

    def replace_object(self) -> None:
        """Take it that the object is made anew, so that what people added to it, and all of its data, goes now."""
        for index, each in enumerate(self.fields):
            if each.origin == Origin.HAND or each.deviation.path[0] == "data":
                self.fields[index] = each._replace(removal=Removal.NOW)

    def _origin(self, deviation: Deviation) -> Origin:
        path, owner = deviation.path, deviation.owner
        if not deviation.addition:
            return Origin.CONFIG
        if path == RESTARTED_AT or (path == REPLICAS and self.ref in self._around.autoscaled):
            return Origin.CLUSTER
        if owner.ours:
            return Origin.CONFIG
        if self._is_allocated_port(path):
            return Origin.HAND if owner.by_hand and self._keeps_port(path) else Origin.CLUSTER
        # `kubectl scale` leaves no manager on replicas that had none.
        scaled_by_hand = path == REPLICAS and not owner.managers
        if not (owner.by_hand or scaled_by_hand or deviation.in_atomic_value):
            return Origin.CLUSTER
        shipped = (release[self.ref] for release in self._around.releases if self.ref in release)
        return Origin.RELEASE if any(_has_value(obj, deviation) for obj in shipped) else Origin.HAND

    def _removal(self, deviation: Deviation) -> Removal:
        if not deviation.addition:
            return Removal.NOW
        if self._is_allocated_port(deviation.path):
            # The API server keeps a port for as long as the Service's type has one, whoever owns it.
            return Removal.NEVER if self._keeps_port(deviation.path) else Removal.NOW
        if stays_when_undeclared(self.ref, deviation.path):
            return Removal.NEVER
        is_updated = self.is_written and self.is_presumed_in_state
        if self.ref.type == CRD and is_updated:
            return Removal.NOW  # The provider updates a CRD with PUT.
        if deviation.in_atomic_value and deviation.owner.ours:
            # If the declaration is the one that we wrote, then a webhook added this, and will add it again.
            return Removal.NOW if self._is_redeclared else Removal.NEVER
        if deviation.in_atomic_value:
            return Removal.NOW if self.is_written else Removal.NEXT_UPDATE
        if deviation.owner.removable:
            return Removal.NOW if is_updated else Removal.NEXT_UPDATE
        return Removal.NEVER

    @cached_property
    def _is_redeclared(self) -> bool:
        return annotations(self._live).get(DECLARED) != annotations(stamp(self._wanted, None))[DECLARED]

    def _is_allocated_port(self, path: Path) -> bool:
        return self.ref.type == SERVICE and path[-1] in _ALLOCATED_PORTS

    def _keeps_port(self, path: Path) -> bool:
        """Whether the type that the Service has after `up` has such a port. An undeclared type may stay."""
        service_type = get(self._wanted, _SERVICE_TYPE)
        if service_type is None and self._removal(addition(self._live, self._wanted, _SERVICE_TYPE)) != Removal.NOW:
            service_type = get(self._live, _SERVICE_TYPE)
        return service_type in _ALLOCATED_PORTS[str(path[-1])]

    def _undeclared_defaults(self) -> list[Path]:
        if self.ref.type != KNATIVE_SERVICE:
            return []
        return [path for path in service_defaults(self._wanted, {}) if get(self._wanted, path) is None]

    def _outdated_defaults(self) -> Iterator[Field]:
        """Each undeclared field of a Knative Service whose live value is not what the webhook would give now."""
        if not self.defaulted:
            return
        # Two defaults depend on the timeout, which may itself be an old default that stays.
        timeout = addition(self._live, self._wanted, TIMEOUT)
        timeout_stays = TIMEOUT in self.defaulted and self._removal(timeout) != Removal.NOW
        service = put(self._wanted, TIMEOUT, timeout.live) if timeout_stays else self._wanted
        before, after = (service_defaults(service, side) for side in (self._around.live, self._around.desired))
        if self.is_presumed_in_state:
            after |= left_by_write_back(self._live, self._around.desired)
        for path in self.defaulted:
            deviation = replace(addition(self._live, self._wanted, path), wanted=after[path])
            if deviation.live != deviation.wanted:
                yield self._outdated_default(deviation, was_the_default=deviation.live == before[path])

    def _outdated_default(self, deviation: Deviation, *, was_the_default: bool) -> Field:
        keeps_revision = keeps_its_revision(self._live, self._wanted)
        if deviation.live is None:
            # The default is new, and the webhook fills it in at any write.
            is_filled_in = self.is_written and not keeps_revision and deviation.path != SERVICE_LINKS
            return Field(deviation, Origin.CLUSTER, Removal.NOW if is_filled_in else Removal.NEVER)
        origin = Origin.CLUSTER if was_the_default else self._origin(deviation)
        if keeps_revision and origin != Origin.HAND:
            # A named revision cannot change, so its old defaults are pinned.
            return Field(deviation, origin, Removal.NEVER)
        return Field(deviation, origin, self._removal(deviation))


def _has_value(obj: Obj, deviation: Deviation) -> bool:
    """Whether the live value is the one that `obj` declares there."""
    declared = get(obj, deviation.path)
    if isinstance(declared, list) and isinstance(deviation.live, list) and len(declared) != len(deviation.live):
        return False
    return declared is not None and covers(deviation.live, declared)
