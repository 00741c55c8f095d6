"""What the cluster's ConfigMaps will hold once the change is made. A key that was set by hand may outlive it."""

from knative_stack.checks.findings import Facts
from knative_stack.kube.objects import CONFIG_MAP, Objects
from knative_stack.kube.paths import get


def config_maps_after(facts: Facts) -> Objects:
    """Each desired ConfigMap, with the live keys too that the change leaves alone."""
    after = {}
    for ref, wanted in facts.desired.objects.items():
        if ref.type == CONFIG_MAP:
            changed = {field.path for field in facts.changes.fields(ref)}
            live = get(facts.live.objects.get(ref), ("data",)) or {}
            kept = {key: text for key, text in live.items() if ("data", key) not in changed}
            after[ref] = wanted | {"data": kept | (wanted.get("data") or {})}
    return after
