"""What must hold of the objects once every declaration has had its say."""

import re
from collections.abc import Iterator

from knative_stack.desired.settings import advise_on_settings, check_setting
from knative_stack.errors import Advice, Key, Problem, found
from knative_stack.kube.knative import GATEWAY, GATEWAY_IMAGE
from knative_stack.kube.objects import CONFIG_MAP, DEPLOYMENT, HPA, Obj, ObjectRef
from knative_stack.kube.paths import POD_METADATA, Path, containers, get, overlap
from knative_stack.kube.quantity import is_quantity, value_of
from knative_stack.kube.runtime import REPLICAS, autoscalers
from knative_stack.kube.scheduling import selects
from knative_stack.releases import Release
from knative_stack.transforms.scale import MAX_REPLICAS, MIN_REPLICAS, advise_on_budget, budget_of
from knative_stack.transforms.transform import Objects, Transform

_ROLLING: Path = ("spec", "strategy", "rollingUpdate")


class Soundness:
    def __init__(
        self,
        release: Release,
        objects: Objects,
        causes: dict[ObjectRef, Key],
        transforms: dict[ObjectRef, list[Transform]],
    ) -> None:
        self.release, self.objects, self.causes, self.transforms = release, objects, causes, transforms
        self.scaled = autoscalers(objects)

    def problems(self) -> Iterator[Problem]:
        for ref, obj in self.objects.items():
            if obj is self.release.objects.get(ref):
                continue
            yield from self._containers(ref, obj)
            if ref.type == DEPLOYMENT:
                yield from self._deployment(ref, obj)
            elif ref.type == HPA:
                yield from self._autoscaler(ref, obj)
            elif ref.type == CONFIG_MAP and ref in self.release.objects:
                yield from self._settings(ref, obj)
        yield from self._budgets()
        yield from advise_on_settings(self.objects)

    def _cause(self, ref: ObjectRef, *paths: Path) -> Key:
        """The declaration that last touched one of the paths, or else the one that made the object."""
        touching = (
            t for t in reversed(self.transforms.get(ref, [])) if any(overlap(c, p) for c in t.claims for p in paths)
        )
        return next((transform.cause for transform in touching), self.causes.get(ref, ()))

    def _containers(self, ref: ObjectRef, obj: Obj) -> Iterator[Problem]:
        for path, container in containers(obj).items():
            if not container.get("image"):
                names = ", ".join(c["name"] for c in containers(obj).values() if c.get("image"))
                message = f"{ref} has no container {found(container['name'])}, and a new one needs an image."
                yield Problem(self._cause(ref, path), f"{message}\n  It has: {names}")
            requests, limits = (get(container, ("resources", bound)) or {} for bound in ("requests", "limits"))
            for name, quantity in [*requests.items(), *limits.items()]:
                cause = self._cause(ref, *((*path, "resources", bound, name) for bound in ("requests", "limits")))
                if not is_quantity(quantity):
                    yield Problem(cause, f"{ref}: found {found(quantity)} for {name}, expected a quantity such as 50m.")
                elif is_quantity(limit := limits.get(name)) and value_of(str(quantity)) > value_of(str(limit)):
                    message = f"{ref} would request {quantity} of {name}, above its limit of {limit}."
                    yield Problem(cause, f"{message} Lower the request, or raise the limit.")
                elif name == "memory" and 0 < value_of(str(quantity)) < value_of("1Mi"):
                    yield Advice(cause, f"{ref}: {quantity} of memory is less than 1Mi. Give a unit such as Mi or Gi.")

    def _deployment(self, ref: ObjectRef, obj: Obj) -> Iterator[Problem]:
        if ref in self.scaled and get(obj, REPLICAS) is not None:
            message = (
                f"{ref}: its HPA writes spec.replicas. Set workloads.{ref.name}.replicas, which is the HPA's minimum."
            )
            yield Problem(self._cause(ref, REPLICAS), message)
        selector, pod_labels = get(obj, ("spec", "selector")) or {}, (*POD_METADATA, "labels")
        if not selects(selector, get(obj, pod_labels) or {}):
            message = f"{ref} finds its pods by {found(selector)}. Leave those labels as they are."
            yield Problem(self._cause(ref, pod_labels, ("spec", "selector")), message)
        for bound, given in (get(obj, _ROLLING) or {}).items():
            if not re.fullmatch(r"\d+%" if isinstance(given, str) else r"\d+", str(given), re.ASCII):
                message = (
                    f"{ref}: found {found(given)} for {bound}, expected a whole number or a percentage such as 25%."
                )
                yield Problem(self._cause(ref, (*_ROLLING, bound)), message)
        cause = self._cause(ref, GATEWAY_IMAGE)
        if ref == GATEWAY and cause[:1] == ("patches",) and "@sha256:" not in str(get(obj, GATEWAY_IMAGE)):
            yield Problem(cause, "Envoy's image needs a digest, because a tag can move. Set gateway.image.")

    def _autoscaler(self, ref: ObjectRef, obj: Obj) -> Iterator[Problem]:
        fewest, most = get(obj, MIN_REPLICAS), get(obj, MAX_REPLICAS)
        if fewest is not None and not 1 <= fewest <= most:
            message = f"{ref} would have a minimum of {fewest}, expected 1 to its maximum of {most}."
            yield Problem(self._cause(ref, MIN_REPLICAS, MAX_REPLICAS), f"{message} Change replicas or maxReplicas.")

    def _settings(self, ref: ObjectRef, obj: Obj) -> Iterator[Problem]:
        upstream = self.release.objects[ref]
        for key, value in (obj.get("data") or {}).items():
            if value != get(upstream, ("data", key)):
                yield from check_setting(
                    self._cause(ref, ("data", key)), ref, key, value, upstream, self.release.version
                )

    def _budgets(self) -> Iterator[Problem]:
        """Upstream's own budgets let no node drain either, but are left alone until the config touches the matter."""
        for ref in (ref for ref in self.objects if ref.type == DEPLOYMENT):
            budget, hpa = budget_of(ref, self.objects), self.scaled.get(ref)
            if budget and (cause := self._cause(budget, ("spec",)) or self._cause(hpa or ref, MIN_REPLICAS, REPLICAS)):
                yield from advise_on_budget(cause, ref, self.objects)
