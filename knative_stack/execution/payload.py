"""What a write sends: the declared object with our label and annotations, and with the fields that must stay."""

from collections.abc import Iterable, Mapping

from knative_stack.changes import Action
from knative_stack.changes.comparison import outermost_missing
from knative_stack.changes.naming import fields_named
from knative_stack.desired.secrets import placeholder_annotation, placeholders
from knative_stack.dryrun.check import Entry
from knative_stack.forecast.facts import Facts
from knative_stack.forecast.restarts import started_with_annotation
from knative_stack.knative.serving.names import KNATIVE_SERVICE
from knative_stack.knative.serving.service_defaults import SERVICE_LINKS, service_defaults
from knative_stack.knative.serving.traffic import template_digest_annotation
from knative_stack.kube.bookkeeping import LAST_APPLIED, OWN_PREFIX, is_bookkeeping, stamp, with_annotations
from knative_stack.kube.declared_fields import declared_fields_annotation
from knative_stack.kube.objects import Obj, ObjectRef, annotations
from knative_stack.kube.ownership import Writer, ownership, writer_of
from knative_stack.kube.paths import Item, Path, get, leaves, put_all, put_in_place, within
from knative_stack.kube.runtime import runtime_fields

# The decrypted values of the Secrets under `secrets`, by key and in base64.
SecretValues = Mapping[ObjectRef, Mapping[str, str]]


def payload(facts: Facts, ref: ObjectRef, live: Obj | None, secret_values: SecretValues) -> Obj:
    """Return the object to apply over the `live` one, or to create if that is None."""
    declared, changes = facts.desired.objects[ref], facts.changes
    sent = with_annotations(stamp(declared, facts.stack.label), _annotations_of_write(facts, ref))
    if placeholders(declared):
        sent = with_annotations(
            sent | {"data": declared["data"] | secret_values[ref]}, placeholder_annotation(declared)
        )
    # Even an empty list of rules would replace those that the cluster has aggregated.
    values: dict[Path, object] = {path: None for path in runtime_fields(declared) if get(declared, path) == []}
    # Knative fills in this default only when it creates a Service.
    values |= {field.path: field.wanted for field in changes.fields(ref) if field.path == SERVICE_LINKS}
    sent = put_all(sent, {**values, **changes.rolls.annotations.get(ref, {})})
    if live:
        return _leaving_alone(changes.left_alone.get(ref, ()), sent, live)
    # A replacement keeps the values that `ignore` names.
    old = facts.live.objects.get(ref)
    return put_in_place(sent, {path: get(old, path) for path in changes.ignored.get(ref, ())}, like=old)


def with_others_fields(sent: Obj, live: Obj, removed: Iterable[Path]) -> Obj:
    """Return the object with the fields of other managers too. A PUT would otherwise remove them."""
    gone = [*removed, ("status",)]
    theirs = {
        path: value
        for path, value in leaves(live).items()
        if get(sent, path) is None and not is_bookkeeping(path) and not any(within(path, each) for each in gone)
        if writer_of(live, path) in (Writer.PERSON, Writer.CONTROLLER)
    }
    return put_all(sent, theirs)


def report_entry(facts: Facts, ref: ObjectRef) -> Entry:
    """Return what the report says of the object, for the dry-run check."""
    change, seen = facts.changes.objects.get(ref), facts.live.objects.get(ref)
    target = facts.changes.target(ref)
    if not change:
        return Entry(target, seen, is_listed=False)
    if not seen or change.action == Action.REPLACE:
        return Entry(target, None)
    paths = [field.path for field in (*change.fields, *change.left_to_cluster)]
    # When the check stops a write, it prints entries for `discard`. They must let that write through.
    for entry in facts.stack.config.discard:
        if entry.path and facts.changes.is_named(ref, entry.target):
            paths += fields_named(entry.path, seen, facts.desired.objects[ref])
    return Entry(target, seen, paths=paths)


def fields_to_take_over(facts: Facts, sent: Obj, live: Obj) -> list[Path]:
    """Return the fields that are to be removed, and that a plain apply would keep since they are not ours alone."""
    change = facts.changes.objects.get(ObjectRef.of(sent))
    if not change:
        return []
    removed = [path for path in change.removed_paths if not get(sent, path)]
    paths = []
    for path in [*removed, LAST_APPLIED]:
        owner = ownership(live, path)
        is_ours_alone = owner.whole is None and bool(owner.managers) and all(m.is_our_apply for m in owner.managers)
        is_in_sent_list = owner.whole is not None and isinstance(get(sent, owner.whole), list)
        if get(live, path) is not None and not is_ours_alone and not is_in_sent_list:
            paths.append(_widest_removed(path, sent, live, removed))
    return list(dict.fromkeys(paths))


def _widest_removed(path: Path, sent: Obj, live: Obj, removed: list[Path]) -> Path:
    """Return the outermost mapping around the field that loses all its values, and so must not be left empty."""
    for length in range(len(outermost_missing(sent, path)), len(path)):
        values = leaves(get(live, path[:length]), path[:length])
        if all(value in ({}, []) or any(within(leaf, each) for each in removed) for leaf, value in values.items()):
            return path[:length]
    return path


def _annotations_of_write(facts: Facts, ref: ObjectRef) -> dict[str, str]:
    declared = facts.desired.objects[ref]
    if ref not in facts.changes.objects:
        # The provider creates an unchanged object again if Pulumi's state has lost it. That must change nothing.
        return {
            name: text for name, text in annotations(facts.live.objects[ref]).items() if name.startswith(OWN_PREFIX)
        }
    # Knative's defaults count as declared, so that the report lists one that a later change of the settings takes away.
    defaults = service_defaults(declared, facts.desired.objects) if ref.type == KNATIVE_SERVICE else {}
    filled_in = {leaf: each for path, value in defaults.items() if value for leaf, each in leaves(value, path).items()}
    return (
        declared_fields_annotation(declared, filled_in)
        | template_digest_annotation(declared)
        | started_with_annotation(facts, ref)
    )


def _leaving_alone(paths: Iterable[Path], sent: Obj, live: Obj) -> Obj:
    """Return what to send so that the live values at these paths stay.

    A value that another manager owns is left out, since that manager may change it again before the write. A value
    that the apply would remove is sent as it is.
    """
    for path in paths:
        items = [path[: end + 1] for end, step in enumerate(path[:-1]) if isinstance(step, Item)]
        if any(get(live, item) is None for item in items):
            continue  # The list item is new, and needs its declared values.
        values = leaves(get(live, path), path)
        kept = {leaf: value for leaf, value in values.items() if _would_be_removed(leaf, path, sent, live)}
        value = get(put_all(put_all(sent, {path: None}), kept), path)
        sent = put_in_place(sent, {path: value}, like=live)
    return sent


def _would_be_removed(leaf: Path, left_out: Path, sent: Obj, live: Obj) -> bool:
    """Whether a live value is lost if the apply omits a path. An atomic value that is sent is replaced as a whole."""
    owner = ownership(live, leaf)
    is_in_sent_whole = (
        owner.whole is not None and not within(owner.whole, left_out) and get(sent, owner.whole) is not None
    )
    return owner.ours or is_in_sent_whole
