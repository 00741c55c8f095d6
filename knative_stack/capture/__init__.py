"""Generate the stack config that describes a live install.

The config's settings are first guessed from the live objects. The guess is then rendered and compared with the cluster.
Each remaining difference, called a gap, becomes a patch if it can, and is listed in a comment otherwise.
"""

from collections.abc import Iterator
from pathlib import Path

from knative_stack.capture import gateway
from knative_stack.capture.domains import ROUTING_LOOKUPS, capture_domain_objects, capture_ingress, capture_routing
from knative_stack.capture.draft import Draft
from knative_stack.capture.gaps import Gaps, as_patch
from knative_stack.capture.operator import remarks_on_installs
from knative_stack.capture.services import capture_services
from knative_stack.capture.settings import capture_settings
from knative_stack.cluster.client import Client
from knative_stack.cluster.receipt import Receipt
from knative_stack.cluster.snapshot import Snapshot, api_versions, look_up, read_snapshot
from knative_stack.config.load import stack_file_text
from knative_stack.errors import StackError, count, found, some
from knative_stack.knative.catalog import PRODUCTS, addon_names, option_of, parts_of
from knative_stack.knative.model import version_of
from knative_stack.knative.operator import INSTALLS
from knative_stack.knative.serving.names import CONTROLLER
from knative_stack.kube.bookkeeping import STACK_LABEL
from knative_stack.kube.display import masked, short_path
from knative_stack.kube.objects import SECRET, Listing, Obj, Objects, labels, without_empty
from knative_stack.kube.paths import Location, changes_template, get
from knative_stack.releases import Release, Store
from knative_stack.releases.release import installed_options, load_release
from knative_stack.releases.relocation import as_installed

_NAMESPACES = [product.controller.namespace for product in PRODUCTS]


def capture(client: Client, store: Store, folder: Path) -> str:
    """Return the text of a stack file for the Knative that runs on the client's cluster."""
    controller = client.get("apps/v1", CONTROLLER)
    version = version_of(controller)
    if not controller or not version:
        lack = "has no version label" if controller else "does not exist"
        elsewhere = [ref for ref in look_up(client, INSTALLS)[0] if ref.namespace not in _NAMESPACES]
        remedy = f"{some(elsewhere)} is in a namespace that a stack cannot use." if elsewhere else "Check the context."
        raise StackError(f'Context "{client.context}" has no Knative to capture: {CONTROLLER} {lack}. {remedy}')
    landmarks: Objects = {}
    wanted: Listing = {}
    for product in PRODUCTS:
        if installed := version_of(client.get("apps/v1", product.controller)):
            optional = [part for part in parts_of(product) if option_of(part)]
            own, listing = store.of(product), {p.landmark_in(installed): p.landmark_api_version for p in optional}
            landmarks |= look_up(client, listing)[0]
            release = load_release(installed, own, installed_options(installed, own, landmarks))
            wanted |= api_versions(as_installed(release, landmarks).objects)
    live = read_snapshot(client, labels(controller).get(STACK_LABEL, ""), wanted)
    live.others, live.forbidden = look_up(client, ROUTING_LOOKUPS | INSTALLS)
    live.others |= landmarks
    return describe(version, live, store, folder)


def describe(version: str, live: Snapshot, store: Store, folder: Path) -> str:
    """Return the text of a stack file for this snapshot. Comments at its top list what it could not express."""
    live.objects |= capture_domain_objects(live)
    draft, chosen = Draft(store, live, folder), capture_ingress(live)
    draft.add({"cluster": {"context": live.context, "uid": live.uid}, "version": version} | chosen)
    draft.add(gateway.guess_namespace(draft.desired.release.ingress.gateway, live.objects))
    for product in PRODUCTS[1:]:
        if installed := version_of(live.objects.get(product.controller)):
            draft.add({product.name: {"version": installed}})
    recorded = live.receipt.config if live.receipt else {}
    draft.add(
        without_empty(
            recorded | {"ingress": chosen.get("ingress")} | capture_services(live, folder) | capture_routing(live)
        )
    )
    for release in draft.desired.release.by_product:
        if addons := _addons(draft, release):
            name = release.product.name
            draft.add({name: draft.values[name] | {"addons": addons}} if name in draft.values else {"addons": addons})
    draft.add(capture_settings(draft.gaps(), draft.desired.release, live.objects, draft.values))
    draft.drop_wrong_guesses()
    patchable = {gap: value for gap, value in _open_gaps(draft).items() if _is_patchable(draft, gap, value)}
    draft.add_patches([(gap.ref, as_patch(gap.path, value)) for gap, value in patchable.items()])
    notes = [
        *remarks_on_installs(live.others),
        *_unexpressed(draft),
        *gateway.keep_running_image(draft),
        *_remarks(draft),
    ]
    if live.receipt and live.receipt.approvers is not None:
        draft.add({"approval": _approval(live.receipt)})
    return stack_file_text(without_empty(draft.in_order()), notes)


def _addons(draft: Draft, release: Release) -> list[str]:
    """Return the product's installed add-ons, except those that a file under `manifests` already declares."""
    undeclared = draft.live.objects.keys() - draft.desired.objects.keys()
    installed = installed_options(release.version, draft.store.of(release.product), undeclared)
    return [name for name in installed if name in addon_names(release.product)]


def _approval(receipt: Receipt) -> Obj:
    """Return the `approval` section, with the approvers and delegates that the receipt records."""
    section: Obj = {"required": True, "approvers": receipt.approvers}
    if receipt.delegation and receipt.delegation.delegates:
        section["delegates"] = {name: each.written() for name, each in receipt.delegation.delegates.items()}
    return section


def _is_patchable(draft: Draft, gap: Location, value: object) -> bool:
    """Return whether a patch can close the gap.

    A Secret's values must stay out of the stack file, and a patch cannot remove a field that the stack itself adds.
    """
    upstream = draft.desired.release.objects.get(gap.ref)
    is_ours_to_add = value is None and upstream is not None and get(upstream, gap.path) is None
    return gap.ref.type != SECRET and not is_ours_to_add


def _open_gaps(draft: Draft) -> Gaps:
    return {gap: value for gap, value in draft.gaps().items() if not gateway.is_not_for_a_patch(draft, gap, value)}


def _unexpressed(draft: Draft) -> Iterator[str]:
    for (ref, path), value in _open_gaps(draft).items():
        subject = f"{ref} {short_path(path)}".strip()
        state = "is missing" if value is None else f"is {found(masked(ref, path, value))}"
        restart = ", so the first `up` restarts its pods" if changes_template([path]) else ""
        yield f"Not expressed: {subject} {state}{restart}"
    yield from draft.left_out
    for ref in sorted(draft.live.objects.keys() - draft.desired.objects.keys()):
        remedy = "Declare it under secrets or manifests." if ref.type == SECRET else "Add its file under manifests."
        yield f"Not expressed: {ref} belongs to the stack, and this config would delete it. {remedy}"


def _remarks(draft: Draft) -> Iterator[str]:
    for release in draft.desired.release.by_product:
        yield from _remarks_on_parts(draft, release)
    if others := draft.live.services.keys() - draft.live.objects.keys():
        yield f"Not captured, and left alone by the stack: {count(len(others), 'Knative Service')} managed by others."


def _remarks_on_parts(draft: Draft, release: Release) -> Iterator[str]:
    live, lock = draft.live, draft.store.of(release.product).lock
    for part in parts_of(release.product):
        landmark = part.landmark_in(release.version)
        running, locked = version_of(live.objects.get(landmark)), version_of(release.objects.get(landmark))
        if part in release.parts and running and running != locked:
            yield (
                f"{landmark} is {running}, and the lock has {part.title} {locked}. "
                "The captured config includes the difference."
            )
        elif part.addon and part not in release.parts and landmark in draft.desired.objects:
            yield f"{landmark} comes from manifests. `addons: [{part.addon}]` can take the place of its file."
        elif part.addon and part not in release.parts and landmark in live.others:
            yield (
                f"Not captured: {landmark} is the add-on {part.addon}, which the lock lacks. "
                f"Run `{lock.command('lock', release.version)}`, and capture again."
            )
