"""The settings under `registry`: where the release's images come from."""

from collections.abc import Iterator

from knative_stack.config.stack import RegistryConfig
from knative_stack.errors import Problem, choose_from
from knative_stack.kinds import kind_of
from knative_stack.knative.catalog import addon_remedy, all_parts
from knative_stack.knative.serving.names import CONTROLLER, QUEUE_IMAGE, QUEUE_IMAGE_KEY, config_map
from knative_stack.kube.objects import JOB, Obj, Objects
from knative_stack.kube.paths import POD_SPEC, Item, Location, Path, containers, get
from knative_stack.transforms.transform import Declared, Transform
from knative_stack.transforms.workloads import deployments, first_container, pod_owners

MIRROR = ("registry", "mirror")
CA_VOLUME = "registry-ca"
CA_VARIABLE = "SSL_CERT_DIR"
CA_FOLDER = "/etc/registry-ca"
# The fields that reference the queue-proxy sidecar's image. No container of the release has that image.
QUEUE_MENTIONS = [
    Location(QUEUE_IMAGE, ("spec", "image")),
    Location(config_map("config-deployment"), ("data", QUEUE_IMAGE_KEY)),
]


def image_mentions(objects: Objects) -> Iterator[Location]:
    """Yield the location of every field in these objects that references an image."""
    mentions = []
    for ref, obj in objects.items():
        mentions += [Location(ref, (*path, "image")) for path in containers(obj, kind_of(ref).pod or POD_SPEC)]
    for ref in (holder for part in all_parts() for holder in part.image_referrers if holder in objects):
        mentions += [Location(ref, path) for path in _other_images(objects[ref])]
    for mention in [*mentions, *QUEUE_MENTIONS]:
        if isinstance(get(objects.get(mention.ref), mention.path), str):
            yield mention


def _other_images(holder: Obj) -> Iterator[Path]:
    """Yield the paths of images that are not a container's own: a ConfigMap's keys, or `*_IMAGE` variables."""
    yield from (("data", key) for key in holder.get("data") or () if not key.startswith("_"))
    for path, container in containers(holder).items():
        names = [variable["name"] for variable in container.get("env") or ()]
        yield from ((*path, "env", Item("name", name), "value") for name in names if name.endswith("_IMAGE"))


def override_targets(objects: Objects) -> dict[str, list[Location]]:
    """Return the fields that each possible key of `registry.overrides` sets."""
    targets = {}
    for name, ref in deployments(objects).items():
        targets[name] = [Location(ref, (*first_container(objects[ref]), "image"))]
    for ref, obj in objects.items():
        if ref.type == JOB:
            # A Job's name changes with the version, so its key is the name of its container.
            main = first_container(obj)
            name = get(obj, (*main, "name"))
            targets[f"{ref.namespace}/{name}" if name in targets else name] = [Location(ref, (*main, "image"))]
    return targets | {QUEUE_IMAGE.name: QUEUE_MENTIONS}


def mirrored(image: str, mirror: str) -> str:
    """Return the image with its registry host replaced by the mirror."""
    if image.startswith(f"{mirror}/"):
        return image
    first, slash, rest = image.partition("/")
    starts_with_host = bool(slash) and ("." in first or ":" in first or first == "localhost")
    return f"{mirror}/{rest if starts_with_host else image}"


def override_images(registry: RegistryConfig, objects: Objects) -> Declared:
    """Yield a transform for each image under `registry.overrides`."""
    targets = override_targets(objects)
    for name, image in registry.overrides.items():
        cause = ("registry", "overrides", name)
        if name not in targets:
            remedy = addon_remedy(name) or choose_from(name, targets, "It has")
            yield Problem(cause, f"the release has no such image.{remedy}")
            continue
        for ref, path in targets[name]:
            yield Transform(cause, ref, {path: image})


def use_mirror(registry: RegistryConfig, objects: Objects) -> Declared:
    """Yield transforms that point each image at the mirror, except those under `registry.overrides`.

    This runs after the other settings, so that a pinned image or a sidecar from a patch is mirrored too.
    """
    if not registry.mirror:
        return
    for ref, path in image_mentions(objects):
        image = get(objects[ref], path)
        if image not in registry.overrides.values():
            yield Transform(MIRROR, ref, {path: mirrored(image, registry.mirror)})


def add_pull_secrets(registry: RegistryConfig, objects: Objects) -> Declared:
    """Add the pull secrets to every workload in `objects`, and to the Image resource of the queue-proxy sidecar."""
    secrets = [{"name": name} for name in dict.fromkeys(registry.pull_secrets)]
    if not secrets:
        return
    cause = ("registry", "pullSecrets")
    for ref in pod_owners(objects):
        own = [each for each in get(objects[ref], (*POD_SPEC, "imagePullSecrets")) or [] if each not in secrets]
        yield Transform(cause, ref, {(*POD_SPEC, "imagePullSecrets"): [*own, *secrets]})
    yield Transform(cause, QUEUE_IMAGE, {("spec", "imagePullSecrets"): secrets})


def trust_ca(registry: RegistryConfig, objects: Objects) -> Declared:
    """Mount the CA in Knative's controller, which contacts registries to resolve image tags to digests."""
    ca = registry.ca
    if not ca:
        return
    main = first_container(objects[CONTROLLER])
    source = {"configMap": {"name": ca.config_map}} if ca.config_map else {"secret": {"secretName": ca.secret}}
    mount = {"name": CA_VOLUME, "mountPath": CA_FOLDER, "readOnly": True}
    assignments = {
        (*POD_SPEC, "volumes", Item("name", CA_VOLUME)): {"name": CA_VOLUME, **source},
        (*main, "volumeMounts", Item("mountPath", CA_FOLDER)): mount,
        (*main, "env", Item("name", CA_VARIABLE)): {"name": CA_VARIABLE, "value": CA_FOLDER},
    }
    yield Transform(("registry", "ca"), CONTROLLER, assignments)
