"""Where the release's images come from."""

from collections.abc import Iterator

from knative_stack.config.stack import RegistryConfig
from knative_stack.errors import Problem, choose_from
from knative_stack.kube.knative import CONTROLLER, GATEWAY, QUEUE_IMAGE, QUEUE_IMAGE_KEY, config_map
from knative_stack.kube.objects import ObjectRef
from knative_stack.kube.paths import POD_SPEC, Item, Path, containers, get
from knative_stack.transforms.transform import Declared, Objects, declare
from knative_stack.transforms.workloads import deployments, first_container

MIRROR = ("registry", "mirror")
CA_VOLUME = "registry-ca"
CA_VARIABLE = "SSL_CERT_DIR"
CA_FOLDER = "/etc/registry-ca"
QUEUE_MENTIONS: list[tuple[ObjectRef, Path]] = [
    (QUEUE_IMAGE, ("spec", "image")),
    (config_map("config-deployment"), ("data", QUEUE_IMAGE_KEY)),
]


def image_mentions(objects: Objects) -> Iterator[tuple[ObjectRef, Path]]:
    for ref, obj in objects.items():
        yield from ((ref, (*path, "image")) for path in containers(obj))
    yield from ((ref, path) for ref, path in QUEUE_MENTIONS if get(objects.get(ref), path))


def override_targets(objects: Objects) -> dict[str, list[tuple[ObjectRef, Path]]]:
    mains = {name: [(ref, (*first_container(objects[ref]), "image"))] for name, ref in deployments(objects).items()}
    return mains | {QUEUE_IMAGE.name: QUEUE_MENTIONS}


def mirrored(image: str, mirror: str) -> str:
    host, slash, rest = image.partition("/")
    has_host = slash and ("." in host or ":" in host or host == "localhost")
    return image if image.startswith(f"{mirror}/") else f"{mirror}/{rest if has_host else image}"


def override_images(registry: RegistryConfig, objects: Objects) -> Declared:
    targets = override_targets(objects)
    for name, image in registry.overrides.items():
        cause = ("registry", "overrides", name)
        if name not in targets:
            yield Problem(cause, f"the release has no such image.{choose_from(name, targets, 'It has')}")
        elif name == GATEWAY.name and "@" not in image:
            yield Problem(cause, f"found {image}, expected Envoy's image with a digest, because a tag can move.")
        yield from (declare(cause, ref, {path: image}) for ref, path in targets.get(name, []))


def use_mirror(registry: RegistryConfig, objects: Objects) -> Declared:
    """This runs after the declarations, so that a pinned Envoy or a patched-in sidecar is mirrored too."""
    for ref, path in image_mentions(objects):
        image = get(objects[ref], path)
        if registry.mirror and isinstance(image, str) and image not in registry.overrides.values():
            yield declare(MIRROR, ref, {path: mirrored(image, registry.mirror)})


def add_pull_secrets(registry: RegistryConfig, objects: Objects) -> Declared:
    secrets = [{"name": name} for name in dict.fromkeys(registry.pull_secrets)]
    if secrets:
        cause = ("registry", "pullSecrets")
        yield from (
            declare(cause, ref, {(*POD_SPEC, "imagePullSecrets"): secrets}) for ref in deployments(objects).values()
        )
        yield declare(cause, QUEUE_IMAGE, {("spec", "imagePullSecrets"): secrets})


def trust_ca(registry: RegistryConfig, objects: Objects) -> Declared:
    """The controller asks registries for the digests of Services' images."""
    if not (ca := registry.ca):
        return
    main = first_container(objects[CONTROLLER])
    source = {"configMap": {"name": ca.config_map}} if ca.config_map else {"secret": {"secretName": ca.secret}}
    claims = {
        (*POD_SPEC, "volumes", Item("name", CA_VOLUME)): {"name": CA_VOLUME, **source},
        (*main, "volumeMounts", Item("mountPath", CA_FOLDER)): {
            "name": CA_VOLUME,
            "mountPath": CA_FOLDER,
            "readOnly": True,
        },
        (*main, "env", Item("name", CA_VARIABLE)): {"name": CA_VARIABLE, "value": CA_FOLDER},
    }
    yield declare(("registry", "ca"), CONTROLLER, claims)
