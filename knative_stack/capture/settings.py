"""Guess the typed settings that would close the gaps."""

from collections import Counter
from itertools import takewhile
from typing import Any

from knative_stack.capture.gaps import Gaps, without_defaults
from knative_stack.config.containers import env_as_written
from knative_stack.kube.knative import CONTROLLER, GATEWAY, GATEWAY_IMAGE, GATEWAY_SERVICE, MIN_VERSION_VARIABLE
from knative_stack.kube.objects import CONFIG_MAP, Obj, ObjectRef, without_empty
from knative_stack.kube.paths import POD_METADATA, POD_SPEC, Item, Path, containers, get, overlap, put, within
from knative_stack.kube.runtime import REPLICAS, autoscalers
from knative_stack.transforms.gateway import ADDRESS, NODE_PORTS, SERVICE_TYPE
from knative_stack.transforms.registry import CA_VARIABLE, CA_VOLUME, QUEUE_MENTIONS, mirrored, override_targets
from knative_stack.transforms.scale import BOUNDS, MAX_REPLICAS, METRICS, MIN_REPLICAS, budget_of, cpu_target
from knative_stack.transforms.transform import Objects
from knative_stack.transforms.workloads import deployments, first_container


def capture_settings(gaps: Gaps, upstream: Objects, live: Objects) -> Obj:
    present = {name: ref for name, ref in deployments(upstream).items() if ref in live}
    registry = _images(upstream, live) | _credentials(gaps, list(present.values()), live)
    floors = {
        get(gaps.get((ref, (*path, "env", Item("name", MIN_VERSION_VARIABLE)))), ("value",))
        for ref in present.values()
        for path in containers(upstream[ref])
    }
    floor = floors.pop() if len(floors) == 1 else None
    # These variables come after the workload's own.
    later = [*[MIN_VERSION_VARIABLE] * bool(floor), *[CA_VARIABLE] * ("ca" in registry)]
    maps = {
        ref.name: {
            key: value
            for key, value in _below(gaps, ref, ("data",)).items()
            if (ref, ("data", key)) not in QUEUE_MENTIONS
        }
        for ref in upstream
        if ref.type == CONFIG_MAP
    }
    return without_empty(
        {
            "kubernetesMinVersion": floor,
            "gateway": _gateway(gaps, live, registry),
            "workloads": without_empty(
                {name: _workload(gaps, ref, upstream, live, later) for name, ref in present.items()}
            ),
            "configMaps": without_empty(maps),
            "registry": registry,
        }
    )


def _below(gaps: Gaps, ref: ObjectRef, outer: Path) -> Any:
    """The live values of the gaps inside `outer`."""
    values: Any = {}
    for (target, path), value in gaps.items():
        if target == ref and within(path[:-1], outer) and not isinstance(path[len(outer)], Item):
            values = put(values, path[len(outer) :], value)
    return values


def _gateway(gaps: Gaps, live: Objects, registry: Obj) -> Obj:
    image = get(live[GATEWAY], GATEWAY_IMAGE)
    pinned = "@" in str(image) and GATEWAY.name not in registry.get("overrides", {})
    return without_empty(
        {
            "serviceType": gaps.get((GATEWAY_SERVICE, SERVICE_TYPE)),
            "image": image if pinned else None,
            "nodePorts": without_empty({name: gaps.get((GATEWAY_SERVICE, path)) for name, path in NODE_PORTS.items()}),
            "loadBalancerIP": gaps.get((GATEWAY_SERVICE, ADDRESS)),
            "annotations": _below(gaps, GATEWAY_SERVICE, ("metadata", "annotations")),
        }
    )


def _images(upstream: Objects, live: Objects) -> Obj:
    mentions = {name: targets[-1] for name, targets in override_targets(upstream).items()}
    pairs = {name: (get(upstream[ref], path), get(live.get(ref), path)) for name, (ref, path) in mentions.items()}
    pairs = {name: pair for name, pair in pairs.items() if all(pair)}
    tails = ((mirrored(shipped, ""), running) for shipped, running in pairs.values() if running != shipped)
    prefixes = Counter(running.removesuffix(tail) for tail, running in tails if running.endswith(tail))
    mirror = next((prefix for prefix, images in prefixes.most_common(1) if images > 1), None)
    overrides = {
        name: running
        for name, (shipped, running) in pairs.items()
        if running != (mirrored(shipped, mirror) if mirror else shipped)
        # Envoy has a setting of its own, which the mirror would rewrite.
        and (name != GATEWAY.name or (mirror and mirrored(running, mirror) != running))
    }
    return without_empty({"mirror": mirror, "overrides": overrides})


def _credentials(gaps: Gaps, refs: list[ObjectRef], live: Objects) -> Obj:
    first, *others = (get(live[ref], (*POD_SPEC, "imagePullSecrets")) or [] for ref in refs)
    volume = gaps.get((CONTROLLER, (*POD_SPEC, "volumes", Item("name", CA_VOLUME))))
    source = {"configMap": get(volume, ("configMap", "name")), "secret": get(volume, ("secret", "secretName"))}
    secrets = [secret["name"] for secret in first] if all(other == first for other in others) else []
    return without_empty({"pullSecrets": secrets, "ca": without_empty(source)})


def _workload(gaps: Gaps, ref: ObjectRef, upstream: Objects, live: Objects, later: list[str]) -> Obj:
    plain, main = without_defaults(live[ref], live), first_container(upstream[ref])
    # Not those of a list that is given whole.
    changed = {path[len(main) + 1] for target, path in gaps if target == ref and within(path[:-1], (*main, "env"))}
    variables = takewhile(lambda variable: variable["name"] not in later, get(plain, (*main, "env")) or [])
    spread = (*POD_SPEC, "topologySpreadConstraints")
    pod = _below(gaps, ref, POD_SPEC)
    return without_empty(
        {
            **{bound: _below(gaps, ref, (*main, "resources", bound)) for bound in ("requests", "limits")},
            "env": env_as_written([variable for variable in variables if Item("name", variable["name"]) in changed]),
            **{field: _on_both(gaps, ref, field) for field in ("labels", "annotations")},
            **{field: pod.get(field) for field in ("nodeSelector", "tolerations", "affinity", "priorityClassName")},
            "topologySpreadConstraints": get(plain, spread)
            if any(t == ref and overlap(p, spread) for t, p in gaps)
            else None,
            **_scale(gaps, ref, upstream, live),
        }
    )


def _on_both(gaps: Gaps, ref: ObjectRef, field: str) -> Obj:
    own, pods = (_below(gaps, ref, (*at, field)) for at in (("metadata",), POD_METADATA))
    return dict(sorted(own.items() & pods.items()))


def _scale(gaps: Gaps, ref: ObjectRef, upstream: Objects, live: Objects) -> Obj:
    hpa, budget = autoscalers(upstream).get(ref, ref), budget_of(ref, live)
    bounds = without_empty({bound: get(live.get(budget or ref), ("spec", bound)) for bound in BOUNDS})
    shipped = budget in upstream and not any((budget, ("spec", bound)) in gaps for bound in BOUNDS)
    return {
        "replicas": gaps.get((hpa, MIN_REPLICAS), gaps.get((ref, REPLICAS))),
        "maxReplicas": gaps.get((hpa, MAX_REPLICAS)),
        "targetCpuUtilization": cpu_target(live[hpa]) if (hpa, METRICS) in gaps else None,
        "disruptionBudget": None if shipped else bounds,
    }
