"""The requests that carry out each verb of a step, with the checks that come before them."""

from dataclasses import dataclass, replace

from knative_stack.changes.deviations import Deviation, altered_values, deviations
from knative_stack.cluster import handover, removal, revisions
from knative_stack.cluster.client import ApiError, Client
from knative_stack.cluster.receipt import ReceiptAndInventory
from knative_stack.cluster.secrecy import describe_refusal
from knative_stack.desired.secrets import as_comparable
from knative_stack.dryrun import requests
from knative_stack.dryrun.check import StoppedError, check_deletion, check_write
from knative_stack.execution.payload import SecretValues, fields_to_take_over, payload, report_entry
from knative_stack.forecast.facts import Facts
from knative_stack.knative.serving.names import INVENTORY
from knative_stack.kube.bookkeeping import WRITE_TRIGGER
from knative_stack.kube.display import as_shown, masked, short_path
from knative_stack.kube.managed_fields import hidden_from_provider, owning_alone
from knative_stack.kube.objects import CRD, Obj, ObjectRef, annotations


@dataclass(frozen=True)
class Writes:
    """Each method reads the object anew, and raises ApiError with a conflict if it changes before the write."""

    client: Client
    facts: Facts
    secret_values: SecretValues

    def read(self, ref: ObjectRef) -> Obj | None:
        api_version = (self.facts.desired.objects.get(ref) or self.facts.live.objects[ref])["apiVersion"]
        self.client.forget_kinds_lacking(api_version, ref.kind)
        return self.client.get(api_version, ref)

    def apply(self, ref: ObjectRef) -> Obj:
        """Dry-run the apply, compare the result with the report, and then send the same request for real."""
        live = self.read(ref)
        sent = payload(self.facts, ref, live, self.secret_values)
        live = self._checked(sent, live)
        return self.client.apply(sent, over=live)

    def prepare_for_provider(self, sent: Obj, *, is_update: bool) -> None:
        """Make the same check for the write that Pulumi's provider is about to make."""
        self._checked(sent, self.read(ObjectRef.of(sent)), is_provider_update=is_update)

    def prepare_receipt_or_inventory(self, ref: ObjectRef, *, is_update: bool) -> None:
        """Raise if another `up` has intervened. Keep the provider from removing a key that someone added by hand."""
        now, seen = ReceiptAndInventory.read(self.client), self.facts.live.stored
        if now.receipt != seen.receipt or (ref == INVENTORY and now.write_trigger != seen.write_trigger):
            raise StoppedError(
                f"{ref} was not written, because someone has changed the receipt or the inventory since the report was "
                "made.\n  If another `up` is running, wait for it to finish. Then run `pulumi up` again."
            )
        if is_update and (live := now.config_maps.get(ref)):
            entries = live["metadata"].get("managedFields", [])
            if (hidden := hidden_from_provider(entries)) != entries:
                removal.set_metadata(self.client, live, {"managedFields": hidden})

    def finish_for_provider(self, ref: ObjectRef) -> None:
        """Raise unless the provider has written the object. Apply it again if the provider left out a zero value."""
        declared, live = self.facts.desired.objects[ref], self.read(ref)
        seen = self.facts.live.objects.get(ref)
        if not live or (seen and annotations(live).get(WRITE_TRIGGER) == annotations(seen).get(WRITE_TRIGGER)):
            raise StoppedError(f"Pulumi did not write {ref}, so the steps after it were not started.")
        differing = deviations(live, self.facts.changes.as_written(declared, live))
        if ref.type != CRD and any(not (each.addition or each.foldable or each.owner.ours) for each in differing):
            sent = payload(self.facts, ref, live, self.secret_values)
            result = requests.apply(self.client, sent, live)
            check_write(replace(report_entry(self.facts, ref), seen=live), live, sent, result)
            self.client.apply(sent, over=live)

    def expected_result(self, sent: Obj, live: Obj) -> Obj:
        """Return the object as the write would leave it, without touching its `managedFields`."""
        if not (taken_over := fields_to_take_over(self.facts, sent, live)):
            return requests.apply(self.client, sent, live)
        removed = self.facts.changes.objects[ObjectRef.of(sent)].removed_paths
        return requests.apply_and_remove(self.client, sent, live, [*taken_over, *removed])

    def try_replacement(self, ref: ObjectRef) -> None:
        """Raise unless the API server would accept the new object once the old one is gone."""
        if old := self.read(ref):
            requests.create_in_place_of(self.client, payload(self.facts, ref, None, self.secret_values), old)

    def delete(self, ref: ObjectRef) -> Obj | None:
        """Begin to delete the object. Return it as it was, or None if it is gone already."""
        if live := self.read(ref):
            check_deletion(self.facts.live.objects[ref], live)
            removal.delete(self.client, live)
        return live

    def orphan(self, ref: ObjectRef) -> None:
        if live := self.read(ref):
            removal.unmark(self.client, live)

    def restart(self, revision: ObjectRef) -> None:
        _, tokens = self.facts.changes.rolls.revisions[revision]
        revisions.restart(self.client, self.facts.live.others[revision], tokens)

    def hand_over(self, route: ObjectRef) -> None:
        handover.ask_again(self.client, route)

    def describe_rejection(self, ref: ObjectRef, error: ApiError) -> str:
        """Return why the API server rejected a step, without any of a Secret's values."""
        live = self.facts.live.objects.get(ref) or self.facts.live.others.get(ref)
        sent = payload(self.facts, ref, None, self.secret_values) if ref in self.facts.desired.objects else live
        return describe_refusal(self.client, error, sent, live) if sent else str(error)

    def altered_values(self, stored: Obj) -> list[Deviation]:
        """Return the declared values that an object lacks, although it has just been written."""
        wanted = self.facts.changes.as_written(self.facts.desired.objects[ObjectRef.of(stored)], stored)
        return altered_values(as_comparable(stored, wanted), wanted)

    def _checked(self, sent: Obj, live: Obj | None, *, is_provider_update: bool = False) -> Obj | None:
        """Prepare the object's `managedFields` for the write, and check its dry run. Return the object as it is."""
        ref = ObjectRef.of(sent)
        is_put = is_provider_update and ref.type == CRD
        if live and not is_put:
            removed, entries = fields_to_take_over(self.facts, sent, live), live["metadata"].get("managedFields", [])
            owners = owning_alone(live, removed) if removed else entries
            owners = hidden_from_provider(owners) if is_provider_update else owners
            if owners != entries:
                # Even this request passes through admission, so the write that follows it is checked first.
                expected = self.expected_result(sent, live)
                check_write(report_entry(self.facts, ref), live, sent, expected)
                live = removal.set_metadata(self.client, live, {"managedFields": owners})
        result = requests.put(self.client, sent, live) if live and is_put else requests.apply(self.client, sent, live)
        check_write(report_entry(self.facts, ref), live, sent, result)
        return live


def describe_altered(ref: ObjectRef, deviation: Deviation) -> str:
    """Return a sentence about a declared value that did not land, with what to do about it."""
    found, declared = (as_shown(masked(ref, deviation.path, value)) for value in (deviation.live, deviation.wanted))
    if deviation.owner.managers and not deviation.owner.ours:
        cause = f"{deviation.owner} has set it. Declare that value, or list the field under knative-stack:ignore."
    elif deviation.live is None:
        cause = (
            "The cluster does not store it: its feature gate may be off, or admission removes it. Stop declaring it."
        )
    else:
        cause = "An admission webhook or policy changes it. Declare that value, or exempt the object."
    return f"{ref}: {short_path(deviation.path)} is {found}, not {declared}. {cause}"
