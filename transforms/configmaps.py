"""Keys of Knative's ConfigMaps."""

from knative_stack.errors import Problem, choose_from, found
from knative_stack.kube.knative import INGRESS_CLASS, config_map
from knative_stack.kube.objects import CONFIG_MAP
from knative_stack.transforms.transform import INGRESS, Declared, Objects, declare, declare_each

INGRESS_KEYS = ("ingress-class", "ingress.class")


def set_ingress_class() -> Declared:
    yield declare(INGRESS, config_map("config-network"), {("data", INGRESS_KEYS[0]): INGRESS_CLASS})


def set_keys(config_maps: dict[str, dict[str, str]], objects: Objects, version: str) -> Declared:
    known = {ref.name: ref for ref in objects if ref.type == CONFIG_MAP}
    for name, declared in config_maps.items():
        cause, values = ("configMaps", name), dict(declared)
        if name not in known:
            yield Problem(cause, f"{version} has no such ConfigMap.{choose_from(name, known, 'It has')}")
            continue
        for key in INGRESS_KEYS if name == "config-network" else ():
            if values.get(key, INGRESS_CLASS) != INGRESS_CLASS:
                message = (
                    f"found {found(values.pop(key))}, expected {INGRESS_CLASS}, which is always set. Remove the key."
                )
                yield Problem((*cause, key), message)
        if name == "config-network":
            values.pop(INGRESS_KEYS[0], None)
        yield from declare_each(cause, known[name], ("data",), values)
