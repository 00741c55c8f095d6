"""Compare one live object with its declaration. The gate and `capture` both do it here.

A write is a forced server-side apply: declared fields are set, fields that the stack no longer declares are removed,
and other managers' fields stay. This module predicts the result. The table of defaults only shortens the report.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from knative_stack.changes.deviations import Deviation, addition, covers, deviations, is_stored_form
from knative_stack.changes.naming import named_part
from knative_stack.changes.replacement import fixed_fields, is_fixed, stays_when_undeclared
from knative_stack.desired.secrets import as_comparable
from knative_stack.kinds import derived_defaults, is_extended_by_controllers
from knative_stack.knative.catalog import handed_over
from knative_stack.knative.operator import is_operators_metadata
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.knative.serving.service_defaults import SERVICE_LINKS, TIMEOUT, keeps_its_revision, service_defaults
from knative_stack.knative.serving.traffic import is_template_redeclared
from knative_stack.kube.bookkeeping import FIELD_MANAGER, STACK_LABEL, is_redeclared
from knative_stack.kube.declared_fields import was_declared, was_declared_as, was_declared_as_one_value
from knative_stack.kube.objects import CRD, SERVICE, Obj, ObjectRef, Objects, labels
from knative_stack.kube.ownership import Writer, managers_of, writer_of
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, Item, Path, get, overlap, put, put_all, within
from knative_stack.kube.runtime import REPLICAS, placeholder_bundles, scaled_workloads

RESTARTED_AT: Path = (*POD_METADATA, "annotations", "kubectl.kubernetes.io/restartedAt")
_SERVICE_TYPE: Path = ("spec", "type")
# The ports that the API server allocates, and the types of Service that have them.
_ALLOCATED_PORTS = {"nodePort": ("NodePort", "LoadBalancer"), "healthCheckNodePort": ("LoadBalancer",)}


@dataclass(frozen=True)
class Surroundings:
    """What a comparison must know besides the object itself."""

    live: Objects = field(default_factory=dict)
    desired: Objects = field(default_factory=dict)
    # The stack's label, or None if the objects are not expected to have one.
    stack: str | None = None
    # The objects of the desired release, and of any other that live objects come from.
    releases: Sequence[Objects] = ()
    # From a receipt of format 3, for objects that have not been written since. See `Receipt.stored_forms`.
    stored_forms: Mapping[ObjectRef, Collection[str]] = field(default_factory=dict)
    # What `discard` says of each object: a path as text, or None for every hand edit.
    discards: Mapping[ObjectRef, Collection[str | None]] = field(default_factory=dict)

    @cached_property
    def autoscaled(self) -> set[ObjectRef]:
        return scaled_workloads(self.live | self.desired)


class Field(NamedTuple):
    """A field that is not as declared."""

    deviation: Deviation
    # Who is responsible for the difference. It is the stack wherever the config declares another value.
    writer: Writer
    # Whether `up` overwrites or removes the live value.
    is_changed: bool


def compare_object(live: Obj, declared: Obj, surroundings: Surroundings, wanted: Obj | None = None) -> "Comparison":
    """`wanted` is the object as it would be written, if that has other values than the declared ones."""
    wanted = wanted or declared
    return Comparison(as_comparable(live, wanted), wanted, declared, surroundings)


class Comparison:
    """Whether `up` writes one object, and each field that is not as declared."""

    def __init__(self, live: Obj, wanted: Obj, declared: Obj, surroundings: Surroundings) -> None:
        self.ref = ObjectRef.of(wanted)
        self._live, self._wanted, self._declared, self._around = live, wanted, declared, surroundings
        self._discards = surroundings.discards.get(self.ref, ())
        self._is_redeclared = is_redeclared(live, declared)
        self.is_written = self._is_redeclared or labels(live).get(STACK_LABEL) != surroundings.stack
        self.fields: list[Field] = []
        # Values that the write leaves to the API server, which removes them or gives them a new default.
        self.left_to_cluster: list[Deviation] = []
        if self.is_written or self._discards or not _is_untouched(live, wanted):
            self._compare()

    @property
    def changes(self) -> list[Deviation]:
        """The fields that `up` changes."""
        return [each.deviation for each in self.fields if each.is_changed]

    @property
    def left_alone(self) -> list[Path]:
        """The fields that must keep their live values, although applying the declaration might change them."""
        paths = handed_over(self.ref) + placeholder_bundles(self._declared)
        paths += self._undeclared(fixed_fields(self._live, self._wanted))
        paths += [each.deviation.path for each in self.fields if self._is_extension(each.deviation, each.writer)]
        if self.ref in self._around.autoscaled:
            paths += self._undeclared([REPLICAS])
        # Knative fills no defaults into a revision that keeps its name, and refuses any change to it.
        paths += [path for path in self._defaulted if path[:-1] == POD_SPEC]
        if self._is_same_named_revision:
            paths += [(*POD_SPEC, "containers"), (*POD_SPEC, "initContainers")]
        changed = [each.path for each in self.changes]
        return [path for path in paths if not any(overlap(path, other) for other in changed)]

    def replace_object(self) -> None:
        """Account for a replacement, which loses the hand edits, and all data that the config does not declare."""
        for index, each in enumerate(self.fields):
            if each.writer == Writer.PERSON or each.deviation.path[0] == "data":
                self.fields[index] = each._replace(is_changed=True)

    def _compare(self) -> None:
        derived = self._undeclared(derived_defaults(self._wanted))
        found = deviations(self._live, self._wanted, self._defaulted + derived)
        unsettled = [each for each in found if not self._is_settled(each)]
        folded = [each for each in unsettled if self._is_folded(each)]
        shown = [each for each in unsettled if not self._is_folded(each)]
        self.is_written = self.is_written or any(not each.addition for each in shown)
        self._classify(shown, derived)
        if not self.is_written and any(self._is_discarded(each.deviation, each.writer) for each in self.fields):
            self.is_written = True
            self._classify(shown, derived)
        if self.is_written:
            filled_in = [
                each.deviation for each in self.fields if each.writer == Writer.ADMISSION and not each.is_changed
            ]
            self._find_removed_defaults(folded + [each for each in filled_in if each in shown])

    def _classify(self, shown: list[Deviation], derived: list[Path]) -> None:
        self.fields = self._with_whole_values_removed([self._field(each) for each in shown])
        self._compare_knatives_defaults()
        self._compare_derived_defaults(derived)

    def _field(self, deviation: Deviation) -> Field:
        writer = self._writer(deviation)
        return Field(deviation, writer, self._is_changed(deviation, writer))

    def _with_whole_values_removed(self, fields: list[Field]) -> list[Field]:
        """Account for undeclared atomic mappings, such as a `nodeSelector`: a write can remove all keys or none."""
        wholes = {each.deviation.owner.whole for each in fields if each.is_changed and each.writer == Writer.PERSON}
        removed = {whole for whole in wholes if whole and get(self._wanted, whole) is None}
        return [each._replace(is_changed=True) if each.deviation.owner.whole in removed else each for each in fields]

    def _undeclared(self, paths: Collection[Path]) -> list[Path]:
        return [path for path in paths if get(self._wanted, path) is None]

    # Differences that mean nothing

    def _is_settled(self, deviation: Deviation) -> bool:
        """Whether we wrote this very value, and the API server stored it in another form, as with `hostname: ""`."""
        if deviation.addition or deviation.reordered or not is_stored_form(deviation):
            return False
        # Whoever changes or removes a field takes it away from our field manager.
        is_untouched = deviation.owner.ours or is_fixed(self._live, self._wanted, deviation.path)
        return self._is_in_receipt(deviation) or (is_untouched and self._is_declared_as_before(deviation))

    def _is_declared_as_before(self, deviation: Deviation) -> bool:
        return not self._is_redeclared or bool(was_declared_as(self._live, deviation.path, deviation.wanted))

    def _is_in_receipt(self, deviation: Deviation) -> bool:
        return deviation.fingerprint in self._around.stored_forms.get(self.ref, ())

    def _is_folded(self, deviation: Deviation) -> bool:
        """Whether the report passes over the field, because it is a default or a value that is never stored."""
        if not (deviation.foldable or (deviation.addition and self._is_in_receipt(deviation))):
            return False
        if not deviation.addition:
            empties_our_value = not deviation.wanted and deviation.live is not None and deviation.owner.ours
            return not empties_our_value
        # Inside an atomic value, a default is removed with the mapping that it is in.
        return not deviation.in_atomic_value or get(self._wanted, deviation.path[:-1]) is not None

    # Who wrote a field

    def _writer(self, deviation: Deviation) -> Writer:
        path = deviation.path
        if not deviation.addition:
            return Writer.STACK
        is_autoscaled = path == REPLICAS and self.ref in self._around.autoscaled
        if is_autoscaled or path == RESTARTED_AT or is_operators_metadata(path, deviation.owner):
            return Writer.CONTROLLER
        writer = writer_of(self._live, path)
        if writer == Writer.ADMISSION and self._fills_a_dropped_mapping(path):
            return Writer.STACK
        if self._is_allocated_port(path) and writer != Writer.STACK and not self._keeps_port(path):
            return Writer.ADMISSION
        if deviation.wanted is not None and was_declared_as(self._live, path, deviation.wanted) is False:
            # The config has shortened the list. If someone else has also edited it, that edit must not go unnoticed.
            if writer == Writer.STACK or self._is_extension(deviation, writer):
                return Writer.STACK
        elif writer == Writer.STACK and deviation.in_atomic_value and self._was_never_declared(deviation):
            writer = deviation.owner.writer_of_additions
        # Any program can choose its manager's name, so an addition to a list that we declare is drift whoever made it.
        is_in_our_list = deviation.in_atomic_value or (isinstance(path[-1], Item) and get(self._wanted, path[:-1]))
        is_anonymous = deviation.in_atomic_value and not deviation.owner.managers
        if (
            (writer == Writer.CONTROLLER or is_anonymous)
            and is_in_our_list
            and not self._is_extension(deviation, writer)
        ):
            return Writer.PERSON
        return Writer.STACK if writer == Writer.PERSON and self._was_shipped(deviation) else writer

    def _fills_a_dropped_mapping(self, path: Path) -> bool:
        """Whether it is a default in a value such as `httpGet: {}` or `ports: [{}]`, which we no longer declare."""
        outermost = len(outermost_missing(self._wanted, path))
        return any(was_declared_as_one_value(self._live, path[:end]) for end in range(outermost, len(path)))

    def _was_never_declared(self, deviation: Deviation) -> bool:
        """Whether an addition inside an atomic value is not ours, since our last write declared what we declare now."""
        if was_declared(self._live, deviation.path) is not None:
            return deviation.wanted is not None
        is_same_template = is_template_redeclared(self._live, self._declared) is False
        return not self._is_redeclared or (is_same_template and within(deviation.path, ("spec", "template")))

    def _is_extension(self, deviation: Deviation, writer: Writer) -> bool:
        """Whether it is an addition to one of the few lists that controllers are known to extend."""
        is_such_a_list = is_extended_by_controllers(self.ref, deviation.path)
        return is_such_a_list and deviation.addition and writer in (Writer.CONTROLLER, Writer.ADMISSION)

    def _was_shipped(self, deviation: Deviation) -> bool:
        """Whether kubectl installed the value from a release's file. Such a value is the stack's to remove."""
        return any(has_value(release[self.ref], deviation) for release in self._around.releases if self.ref in release)

    # What the write does to a field

    def _is_changed(self, deviation: Deviation, writer: Writer) -> bool:
        if not deviation.addition:
            return True
        if not self.is_written or self._cannot_be_removed(deviation.path):
            return False
        if writer == Writer.STACK or self._is_allocated_port(deviation.path):
            return True
        return writer == Writer.PERSON and (deviation.in_atomic_value or self._is_discarded(deviation, writer))

    def _is_discarded(self, deviation: Deviation, writer: Writer) -> bool:
        """Whether it is a hand edit that `discard` names, and that a write can remove."""
        is_named = None in self._discards or self._is_discarded_by_name(deviation.path)
        return is_named and writer == Writer.PERSON and not self._cannot_be_removed(deviation.path)

    def _is_discarded_by_name(self, path: Path) -> bool:
        return any(named_part(text, path) for text in self._discards)

    def _cannot_be_removed(self, path: Path) -> bool:
        if self._is_allocated_port(path):
            # The API server keeps a port for as long as the Service's type has one, whoever owns it.
            return self._keeps_port(path)
        return stays_when_undeclared(self.ref, path) or (path == REPLICAS and self.ref in self._around.autoscaled)

    def _is_allocated_port(self, path: Path) -> bool:
        return self.ref.type == SERVICE and path[-1] in _ALLOCATED_PORTS

    def _keeps_port(self, path: Path) -> bool:
        """Whether the type that the Service has after `up` has such a port. An undeclared type may stay."""
        service_type = get(self._wanted, _SERVICE_TYPE)
        if service_type is None and not self._field(addition(self._live, self._wanted, _SERVICE_TYPE)).is_changed:
            service_type = get(self._live, _SERVICE_TYPE)
        return service_type in _ALLOCATED_PORTS[str(path[-1])]

    # The defaults that Knative's webhook takes from its ConfigMaps

    @cached_property
    def _defaulted(self) -> list[Path]:
        """The undeclared fields of a Knative Service that the webhook can fill in."""
        return self._undeclared(service_defaults(self._wanted, {})) if self.ref.type == KNATIVE_SERVICE else []

    @property
    def _is_same_named_revision(self) -> bool:
        is_named = self.ref.type == KNATIVE_SERVICE and keeps_its_revision(self._live, self._wanted)
        return is_named and not is_template_redeclared(self._live, self._declared)

    def _compare_knatives_defaults(self) -> None:
        """Add each undeclared field of a Knative Service whose live value is not what the webhook would give now."""
        if not self._defaulted:
            return
        # Two defaults depend on the timeout, which may itself be an old default that stays.
        timeout = self._field(addition(self._live, self._wanted, TIMEOUT))
        timeout_stays = TIMEOUT in self._defaulted and not timeout.is_changed
        service = put(self._wanted, TIMEOUT, timeout.deviation.live) if timeout_stays else self._wanted
        before, after = (service_defaults(service, side) for side in (self._around.live, self._around.desired))
        for path in self._defaulted:
            if get(self._live, path) != after[path]:
                deviation = addition(self._live, self._wanted, path)
                outdated = self._outdated_default(deviation, after[path], is_old_default=deviation.live == before[path])
                self.fields.append(outdated._replace(deviation=replace(deviation, wanted=after[path])))

    def _outdated_default(self, deviation: Deviation, default: object, *, is_old_default: bool) -> Field:
        if deviation.live is None:
            is_filled_in = not keeps_its_revision(self._live, self._wanted) and deviation.path != SERVICE_LINKS
            return Field(deviation, Writer.ADMISSION, self.is_written and is_filled_in)
        outdated = self._field(deviation)
        if is_old_default and not deviation.owner.ours_by_name:
            outdated = Field(deviation, Writer.ADMISSION, is_changed=False)
        if outdated.writer != Writer.PERSON and self._is_same_named_revision:
            return outdated._replace(is_changed=False)
        # The write replaces the containers whole, and the webhook then fills them in by the new settings.
        is_refilled = deviation.in_atomic_value and (is_old_default or default is not None)
        return outdated._replace(is_changed=outdated.is_changed or (self.is_written and is_refilled))

    # The defaults that follow from other fields

    def _compare_derived_defaults(self, paths: list[Path]) -> None:
        """Add each derived field whose live value does not follow from the object as it will be."""
        stored = [addition(self._live, self._wanted, path) for path in paths if get(self._live, path) is not None]
        # Where two fields are derived from each other, the one that has a manager is the source.
        as_sent = put_all(self._live, {each.path: None for each in stored if not each.owner.managers})
        before, declared = derived_defaults(as_sent), derived_defaults(self._wanted)
        for each in stored:
            if each.live not in (before.get(each.path), declared[each.path]):
                self.fields.append(self._field(each)._replace(deviation=replace(each, wanted=declared[each.path])))
        staying = {each.deviation.path: each.deviation.live for each in self.fields if not each.is_changed}
        after = derived_defaults(put_all(self._wanted, staying))
        for each in stored:
            if not self.is_written or each.live != before.get(each.path) or self._is_a_controllers(each):
                continue
            if not is_fixed(self._live, self._wanted, each.path):
                if each.live != after.get(each.path):
                    self.left_to_cluster.append(replace(each, wanted=after.get(each.path)))
            elif each.live != declared[each.path]:
                # Only a new object gets a new default, and that follows from the declaration alone.
                self.fields.append(Field(replace(each, wanted=declared[each.path]), Writer.STACK, is_changed=True))

    def _find_removed_defaults(self, folded: list[Deviation]) -> None:
        """Add the defaults that we no longer declare, and those that are removed with the mapping that they are in."""
        undeclared = [each for each in folded if each.addition and self._was_declared_by_name(each)]
        removed = [each.path for each in self.changes + undeclared if each.addition and each.wanted is None]
        emptied = {outermost_missing(self._wanted, path) for path in removed if path[0] != "metadata"}
        for each in folded:
            outer = outermost_missing(self._wanted, each.path)
            loses_mapping = outer in emptied or self._was_declared_by_name(addition(self._live, self._wanted, outer))
            is_removed = each in undeclared or loses_mapping or self._is_discarded_by_name(each.path)
            if is_removed and each.addition and not self._is_a_controllers(each):
                self.left_to_cluster.append(each)

    def _was_declared_by_name(self, deviation: Deviation) -> bool:
        # The provider's update of a CRD makes us the owner of its defaults too.
        is_ours = deviation.owner.ours_by_name and self.ref.type != CRD and deviation.path[0] != "metadata"
        return is_ours and deviation.wanted is None and not self._cannot_be_removed(deviation.path)

    def _is_a_controllers(self, deviation: Deviation) -> bool:
        return not deviation.in_atomic_value and writer_of(self._live, deviation.path) == Writer.CONTROLLER


def _is_untouched(live: Obj, wanted: Obj) -> bool:
    """Whether only the stack has written the object, and every declared value is there. Most objects are like that."""
    return {manager.name for manager in managers_of(live)} == {FIELD_MANAGER} and covers(live, wanted)


def outermost_missing(obj: Obj, path: Path) -> Path:
    """Return the shortest start of the path at which the object has nothing."""
    return next((path[:end] for end in range(1, len(path)) if get(obj, path[:end]) is None), path)


def has_value(obj: Obj, deviation: Deviation) -> bool:
    """Whether the live value is the one that `obj` declares there."""
    declared = get(obj, deviation.path)
    if isinstance(declared, list) and isinstance(deviation.live, list) and len(declared) != len(deviation.live):
        return False
    return declared is not None and covers(deviation.live, declared)
