"""Compare one live object with its declaration. The gate and `capture` both do it here.

Whether the object is written follows from our digest on it, from its declared values and from who owns them. The table
of defaults only keeps what the cluster filled in out of the report.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from knative_stack.changes.deviations import Deviation, addition, covers, deviations, is_stored_form
from knative_stack.changes.naming import named_part
from knative_stack.changes.outcomes import OUTCOMES, Origin, Outcome, Removal
from knative_stack.changes.replacement import is_fixed, stays_when_undeclared
from knative_stack.desired.secrets import as_comparable
from knative_stack.kinds import derived_defaults
from knative_stack.knative.catalog import handed_over
from knative_stack.knative.operator import is_operators_mark
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.knative.serving.service_defaults import (
    SERVICE_LINKS,
    TIMEOUT,
    keeps_its_revision,
    left_by_write_back,
    service_defaults,
)
from knative_stack.knative.serving.traffic import is_template_redeclared
from knative_stack.kube.bookkeeping import is_redeclared, stamp
from knative_stack.kube.objects import CRD, SERVICE, Obj, ObjectRef, Objects
from knative_stack.kube.ownership import written_by_us
from knative_stack.kube.paths import POD_METADATA, Path, get, put, put_all, within
from knative_stack.kube.runtime import REPLICAS, scaled_workloads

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
    # From the receipt: the fingerprints of the declared values that the cluster was seen to store in another form.
    stored_forms: Mapping[ObjectRef, Collection[str]] = field(default_factory=dict)
    # What `discard` says of each object: a path as text, or None for every hand edit.
    discards: Mapping[ObjectRef, Collection[str | None]] = field(default_factory=dict)

    @cached_property
    def autoscaled(self) -> set[ObjectRef]:
        return scaled_workloads(self.live | self.desired)


class Field(NamedTuple):
    deviation: Deviation
    origin: Origin
    removal: Removal

    @property
    def outcome(self) -> Outcome:
        return OUTCOMES[self.origin, self.removal]


def compare_object(live: Obj, declared: Obj, surroundings: Surroundings, wanted: Obj | None = None) -> "Comparison":
    """`wanted` is the object as it would be written, if that has other values than the declared ones."""
    wanted = wanted or declared
    return Comparison(as_comparable(live, wanted), wanted, declared, surroundings)


class Comparison:
    """How Pulumi will treat one object, and each field that is not as declared."""

    def __init__(self, live: Obj, wanted: Obj, declared: Obj, surroundings: Surroundings) -> None:
        self.ref = ObjectRef.of(wanted)
        self._live, self._wanted, self._around = live, wanted, surroundings
        stamped = stamp(declared, surroundings.stack)
        self._stamped = wanted | {"metadata": stamped["metadata"]}
        self.is_redeclared = is_redeclared(live, declared)
        # None where no mark tells, as for anything but a named revision.
        self.is_template_redeclared = is_template_redeclared(live, declared)
        # Whether Pulumi knows the object, going by the cluster alone. If so it updates it, which takes over kubectl's
        # fields and so removes those that are not declared. If not it creates over it, which leaves them.
        self.is_presumed_in_state = written_by_us(live) or self.ref in surroundings.receipted
        # Of a Knative Service, the undeclared fields that Knative's webhook fills in by its settings.
        self.defaulted = self._undeclared(service_defaults(wanted, {})) if self.ref.type == KNATIVE_SERVICE else []
        derived = self._undeclared(derived_defaults(wanted))

        found = [each for each in deviations(live, wanted, self.defaulted + derived) if not self._has_landed(each)]
        self.folded = [each for each in found if self._is_folded(each)]
        shown = [each for each in found if not self._is_folded(each)]
        # Whether `up` writes the object at all.
        self.is_written = not _has_marks(live, stamped) or any(not each.addition for each in shown)
        # Values that the write leaves to the cluster, which removes them or works them out anew.
        self.left_to_cluster: list[Deviation] = []
        self.fields: list[Field] = []
        self._classify(shown, derived)
        if not self.is_written and any(self._is_given_up(each.deviation) for each in self.fields):
            self.is_written = True
            self._classify(shown, derived)
        if self.is_written:
            self._find_defaults_that_go()
        # Whether Pulumi would see a difference where there is none, as in a zero value that the cluster drops.
        self.misleads_provider = not self.is_written and (bool(handed_over(self.ref)) or not covers(live, wanted))

    @property
    def changes(self) -> list[Deviation]:
        """The fields that `up` changes."""
        return [field.deviation for field in self.fields if field.removal == Removal.NOW]

    @property
    def hands_over_replicas(self) -> bool:
        """Whether the replicas are an autoscaler's, and a write would reset them if it left them out."""
        is_undeclared = get(self._wanted, REPLICAS) is None and self.ref in self._around.autoscaled
        return is_undeclared and addition(self._live, self._wanted, REPLICAS).owner.removable

    def replace_object(self) -> None:
        """Take it that the object is made anew, so that what people added to it, and all of its data, goes now."""
        for index, each in enumerate(self.fields):
            if each.origin == Origin.HAND or each.deviation.path[0] == "data":
                self.fields[index] = each._replace(removal=Removal.NOW)

    def _classify(self, shown: list[Deviation], derived: list[Path]) -> None:
        """Work out the `fields`. When each goes depends on whether the object is written."""
        self.fields = [Field(each, self._origin(each), self._removal(each)) for each in shown]
        self._compare_settings_defaults()
        self._compare_derived(derived)

    def _is_discarded_by_name(self, path: Path) -> bool:
        return any(named_part(text, path) for text in self._around.discards.get(self.ref, ()))

    def _is_given_up(self, deviation: Deviation) -> bool:
        """Whether it is a hand edit that `discard` names, and that a write can remove."""
        is_named = None in self._around.discards.get(self.ref, ()) or self._is_discarded_by_name(deviation.path)
        return is_named and self._origin(deviation) == Origin.HAND and not self._cannot_go(deviation.path)

    def _cannot_go(self, path: Path) -> bool:
        if self._is_allocated_port(path):
            # The API server keeps a port for as long as the Service's type has one, whoever owns it.
            return self._keeps_port(path)
        return stays_when_undeclared(self.ref, path) or (path == REPLICAS and self.ref in self._around.autoscaled)

    def _undeclared(self, paths: Collection[Path]) -> list[Path]:
        return [path for path in paths if get(self._wanted, path) is None]

    def _has_landed(self, deviation: Deviation) -> bool:
        """Whether the cluster has the declared value, in a form of its own."""
        if deviation.addition or deviation.reordered or not is_stored_form(self.ref, deviation):
            return False
        # A zero value that is missing was either never stored, or has been removed by hand. These tell which.
        nobody_removed_it = deviation.owner.ours or is_fixed(self._live, self._wanted, deviation.path)
        return self._was_seen(deviation) or (nobody_removed_it and not self.is_redeclared)

    def _was_seen(self, deviation: Deviation) -> bool:
        """Whether this very difference was there right after we last wrote the object."""
        return deviation.fingerprint in self._around.stored_forms.get(self.ref, ())

    def _is_folded(self, deviation: Deviation) -> bool:
        """Whether the report passes over the field, because the cluster filled it in or will not store it."""
        if not (deviation.foldable or (deviation.addition and self._was_seen(deviation))):
            return False
        if not deviation.addition:
            empties_our_value = not deviation.wanted and deviation.live is not None and deviation.owner.ours
            return not empties_our_value
        # In a value that is written whole, a default goes with the mapping that it is in.
        return not deviation.in_atomic_value or get(self._wanted, deviation.path[:-1]) is not None

    def _origin(self, deviation: Deviation) -> Origin:
        path, owner = deviation.path, deviation.owner
        if not deviation.addition:
            return Origin.CONFIG
        if path == RESTARTED_AT or (path == REPLICAS and self.ref in self._around.autoscaled):
            return Origin.CLUSTER
        if owner.ours:
            return Origin.CONFIG
        if is_operators_mark(path, owner):
            return Origin.CLUSTER
        if self._is_allocated_port(path):
            return Origin.HAND if owner.by_hand and self._keeps_port(path) else Origin.CLUSTER
        # `kubectl scale` leaves no manager on replicas that had none.
        scaled_by_hand = path == REPLICAS and not owner.managers and deviation.live != 1
        if not (owner.by_hand or scaled_by_hand or deviation.in_atomic_value):
            return Origin.CLUSTER
        shipped = (release[self.ref] for release in self._around.releases if self.ref in release)
        return Origin.RELEASE if any(has_value(obj, deviation) for obj in shipped) else Origin.HAND

    def _removal(self, deviation: Deviation) -> Removal:
        path = deviation.path
        if not deviation.addition:
            return Removal.NOW
        if self._cannot_go(path):
            return Removal.NEVER
        if self._is_allocated_port(path) or (self.is_written and self._is_given_up(deviation)):
            return Removal.NOW
        is_updated = self.is_written and self.is_presumed_in_state
        if self.ref.type == CRD and is_updated:
            return Removal.NOW  # The provider updates a CRD with PUT.
        if deviation.in_atomic_value and deviation.owner.ours:
            # If the declaration is the one that we wrote, then a webhook added this, and will add it again.
            return Removal.NOW if self._may_have_been_declared(path) else Removal.NEVER
        if deviation.in_atomic_value:
            return Removal.NOW if self.is_written else Removal.NEXT_UPDATE
        if deviation.owner.removable:
            return Removal.NOW if is_updated else Removal.NEXT_UPDATE
        return Removal.NEVER

    def _may_have_been_declared(self, path: Path) -> bool:
        """Whether the declaration that we last wrote differs from this one, as far as the marks tell for the path."""
        is_same_template = self.is_template_redeclared is False
        return self.is_redeclared and not (is_same_template and within(path, ("spec", "template")))

    def _is_allocated_port(self, path: Path) -> bool:
        return self.ref.type == SERVICE and path[-1] in _ALLOCATED_PORTS

    def _keeps_port(self, path: Path) -> bool:
        """Whether the type that the Service has after `up` has such a port. An undeclared type may stay."""
        service_type = get(self._wanted, _SERVICE_TYPE)
        if service_type is None and self._removal(addition(self._live, self._wanted, _SERVICE_TYPE)) != Removal.NOW:
            service_type = get(self._live, _SERVICE_TYPE)
        return service_type in _ALLOCATED_PORTS[str(path[-1])]

    def _compare_settings_defaults(self) -> None:
        """Add each undeclared field of a Knative Service whose live value is not what the webhook would give now."""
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
                self.fields.append(self._outdated_default(deviation, was_the_default=deviation.live == before[path]))

    def _outdated_default(self, deviation: Deviation, *, was_the_default: bool) -> Field:
        keeps_revision = keeps_its_revision(self._live, self._wanted)
        if deviation.live is None:
            # The default is new, and the webhook fills it in at any write.
            is_filled_in = self.is_written and not keeps_revision and deviation.path != SERVICE_LINKS
            return Field(deviation, Origin.CLUSTER, Removal.NOW if is_filled_in else Removal.NEVER)
        origin = Origin.CLUSTER if was_the_default else self._origin(deviation)
        if keeps_revision and origin != Origin.HAND and not self.is_template_redeclared:
            # A named revision cannot change, so its old defaults are pinned.
            return Field(deviation, origin, Removal.NEVER)
        if deviation.in_atomic_value and deviation.owner.ours and self.is_written:
            return Field(deviation, origin, Removal.NOW)
        return Field(deviation, origin, self._removal(deviation))

    def _compare_derived(self, paths: list[Path]) -> None:
        """Add each derived field whose live value does not follow from the object as it will be."""
        stored = [addition(self._live, self._wanted, path) for path in paths if get(self._live, path) is not None]
        before, declared = derived_defaults(self._live), derived_defaults(self._wanted)
        for each in stored:
            if each.live not in (before.get(each.path), declared[each.path]):
                self._add_underived(replace(each, wanted=declared[each.path]))
        staying = {field.deviation.path: field.deviation.live for field in self.fields if field.removal != Removal.NOW}
        after = derived_defaults(put_all(self._wanted, staying))
        for each in stored:
            if not (each.live == before.get(each.path) and self.is_written and _is_no_controllers(each)):
                continue
            if not is_fixed(self._live, self._wanted, each.path):
                if each.live != after.get(each.path):
                    self.left_to_cluster.append(replace(each, wanted=after.get(each.path)))
            elif each.live != declared[each.path]:
                # Only a new object works it out anew, and that has nothing but the declaration to go by.
                self.fields.append(Field(replace(each, wanted=declared[each.path]), Origin.CONFIG, Removal.NOW))

    def _add_underived(self, deviation: Deviation) -> None:
        """Add a derived field that has a value of its own. If nobody owns that, an earlier declaration left it."""
        is_left_over = not deviation.owner.managers and not is_fixed(self._live, self._wanted, deviation.path)
        removal = Removal.NOW if is_left_over and self.is_written else self._removal(deviation)
        self.fields.append(Field(deviation, self._origin(deviation), removal))

    def _find_defaults_that_go(self) -> None:
        """Add what we declared at its default and declare no longer, and what goes with the mapping that it is in."""
        dropped = [each for each in self.folded if each.addition and self._was_declared(each)]
        removed = [each.path for each in self.changes + dropped if each.addition and each.wanted is None]
        gone = {_outermost_missing(self._stamped, path) for path in removed}
        staying = [f.deviation for f in self.fields if f.removal != Removal.NOW and f.origin == Origin.CLUSTER]
        for each in self.folded + staying:
            outer = _outermost_missing(self._stamped, each.path)
            loses_its_mapping = outer in gone or self._was_declared(addition(self._live, self._wanted, outer))
            goes = each in dropped or loses_its_mapping or self._is_discarded_by_name(each.path)
            if goes and each.addition and _is_no_controllers(each):
                self.left_to_cluster.append(each)

    def _was_declared(self, deviation: Deviation) -> bool:
        # An update of a CRD makes us the owner of its defaults too.
        is_ours = deviation.owner.ours_by_name and self.ref.type != CRD and deviation.wanted is None
        return is_ours and self._removal(deviation) == Removal.NOW


def _has_marks(live: Obj, stamped: Obj) -> bool:
    """Whether the live object has our label and annotations, and so the digest of this very declaration."""
    ours = {field: stamped["metadata"].get(field) or {} for field in ("labels", "annotations")}
    return all(covers(live["metadata"].get(field) or {}, values) for field, values in ours.items())


def _is_no_controllers(deviation: Deviation) -> bool:
    return deviation.owner.removable or not deviation.owner.managers


def _outermost_missing(obj: Obj, path: Path) -> Path:
    """The shortest start of the path at which the object has nothing."""
    return next((path[:end] for end in range(1, len(path)) if get(obj, path[:end]) is None), path)


def has_value(obj: Obj, deviation: Deviation) -> bool:
    """Whether the live value is the one that `obj` declares there."""
    declared = get(obj, deviation.path)
    if isinstance(declared, list) and isinstance(deviation.live, list) and len(declared) != len(deviation.live):
        return False
    return declared is not None and covers(deviation.live, declared)
