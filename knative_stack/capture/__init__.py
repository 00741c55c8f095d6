"""From a live install to the stack config that describes it.

Typed settings are guessed from the objects. The pipeline and the differ then judge the guess: what still differs
becomes patches, and what differs after that is listed.
"""

from collections.abc import Iterator
from pathlib import Path

from knative_stack.capture.draft import Draft
from knative_stack.capture.gaps import Gaps, as_patch
from knative_stack.capture.services import capture_services
from knative_stack.capture.settings import capture_settings
from knative_stack.cluster.client import Client
from knative_stack.cluster.pods import pods_of, running_digests
from knative_stack.cluster.snapshot import Snapshot, api_versions, read_snapshot
from knative_stack.config.load import stack_file_text
from knative_stack.errors import StackError, count, found
from knative_stack.kube.bookkeeping import STACK_LABEL
from knative_stack.kube.display import masked, short_path
from knative_stack.kube.knative import CONTROLLER, GATEWAY, GATEWAY_CONTAINER, GATEWAY_IMAGE, version_of
from knative_stack.kube.objects import SECRET, labels, without_empty
from knative_stack.kube.paths import get
from knative_stack.releases import Store, load_release


def capture(client: Client, store: Store, folder: Path) -> str:
    controller = client.get("apps/v1", CONTROLLER)
    if not controller or not (version := version_of(controller)):
        lack = "has no version label" if controller else "does not exist"
        raise StackError(
            f'Context "{client.context}" has no Knative to capture: {CONTROLLER} {lack}. Check the context.'
        )
    release = load_release(version, store)
    live = read_snapshot(client, labels(controller).get(STACK_LABEL, ""), api_versions(release.objects))
    if GATEWAY not in live.objects:
        raise StackError(f'Context "{client.context}" has no {GATEWAY}. This stack runs Knative with Kourier only.')
    draft = Draft(release, live, folder)
    draft.add({"cluster": {"context": client.context, "uid": live.uid}, "version": version})
    draft.add((live.receipt.config if live.receipt else {}) | capture_services(live))
    draft.add(capture_settings(draft.gaps(), release.objects, live.objects))
    draft.drop_wrong_guesses()
    gaps = _open_gaps(draft).items()
    draft.add_patches({(ref, path): as_patch(path, value) for (ref, path), value in gaps if ref.type != SECRET})
    notes = [*_unexpressed(draft), *_pin_gateway(draft, live), *_remarks(draft, live)]
    if live.receipt and live.receipt.approvers is not None:
        draft.add({"approval": {"required": True, "approvers": live.receipt.approvers}})
    return stack_file_text(without_empty(draft.in_order()), notes)


def _open_gaps(draft: Draft) -> Gaps:
    """An Envoy image without a digest is left to `_pin_gateway`."""
    return {key: value for key, value in draft.gaps().items() if key != (GATEWAY, GATEWAY_IMAGE) or "@" in value}


def _unexpressed(draft: Draft) -> Iterator[str]:
    for (ref, path), value in _open_gaps(draft).items():
        state = "is missing" if value is None else f"is {found(masked(ref, path, value))}"
        yield f"Not expressed: {ref} {short_path(path)} {state}"
    yield from (f"Left out: {reason}" for reason in draft.reasons)
    for ref in sorted(draft.live.objects.keys() - draft.desired.objects.keys()):
        yield f"Not expressed: {ref} is the stack's, and this config would delete it. Add its file under manifests."


def _pin_gateway(draft: Draft, live: Snapshot) -> Iterator[str]:
    image = get(live.objects[GATEWAY], GATEWAY_IMAGE)
    if "@" in str(image):
        return
    digests = running_digests(pods_of(live.objects[GATEWAY], live.pods), GATEWAY_CONTAINER)
    if len(digests) != 1:
        yield f"Not expressed: the gateway runs the moving tag {image}. Set gateway.image, with a digest."
        yield f"  Its pods report {count(len(digests), 'digest')}: {', '.join(sorted(digests)) or 'none'}"
        return
    draft.add({"gateway": draft.values.get("gateway", {}) | {"image": f"{image}@{digests.pop()}"}})
    yield "gateway.image pins the digest that its pods run. The first `up` restarts them once, with that same image."


def _remarks(draft: Draft, live: Snapshot) -> Iterator[str]:
    running, locked = (version_of(objects.get(GATEWAY)) for objects in (live.objects, draft.release.objects))
    if running and running != locked:
        yield f"Kourier is {running}, and the lock pairs this Serving with {locked}. The difference is written out."
    if others := live.services.keys() - live.objects.keys():
        yield f"Not captured, and left alone by the stack: {count(len(others), 'Knative Service')} of others."
