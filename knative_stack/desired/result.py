"""The pipeline's result: the desired objects, and the config key behind each object and field."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from knative_stack.desired.stages import Stage, stage_of
from knative_stack.errors import Key, Problem
from knative_stack.knative.model import Part, StartupSetting, Webhook
from knative_stack.kube.objects import DEPLOYMENT, REPLICATED, Listing, ObjectRef, Objects, digest
from knative_stack.kube.paths import Path
from knative_stack.releases import Release
from knative_stack.transforms.transform import FieldCauses, Transform

# The config sections that can contain arbitrary fields, which no model validates.
FREE_FORM_SECTIONS = ("patches", "manifests")


@dataclass
class Desired:
    """The objects that a stack should have."""

    release: Release
    # The objects before any transform: upstream's, and those that the config adds.
    sources: Objects
    # For each object that the config adds, the key that adds it.
    causes: dict[ObjectRef, Key] = field(default_factory=dict)
    # For each object of a manifest, its file and line, or its kustomization. An object from a URL has neither.
    files: dict[ObjectRef, str] = field(default_factory=dict)
    # For each object of a manifest, orphaned or not, the name of its entry under `manifests`.
    entries: dict[ObjectRef, str] = field(default_factory=dict)
    # For each object, its transforms in the order in which they are applied.
    transforms: dict[ObjectRef, list[Transform]] = field(default_factory=dict)
    # For each object, the same transforms, indexed by the fields that they set.
    field_causes: dict[ObjectRef, FieldCauses] = field(default_factory=lambda: defaultdict(FieldCauses))
    # The objects after all transforms, in apply order.
    objects: Objects = field(default_factory=dict)
    # The objects of entries that have `orphan: true`. They are in `entries`, and in no other field.
    orphaned: Listing = field(default_factory=dict)
    # For each object with a depends-on annotation, the objects that must be ready first. All of them are in `objects`.
    depends_on: dict[ObjectRef, list[ObjectRef]] = field(default_factory=dict)
    advice: list[Problem] = field(default_factory=list)

    @property
    def webhooks(self) -> list[Webhook]:
        """The release's webhooks, except those that run on demand and those whose configuration a patch deletes."""
        return [each for each in self.release.webhooks if each.configuration in self.objects and not each.on_demand]

    @property
    def startup_settings(self) -> list[StartupSetting]:
        """The settings that the release's Deployments read only when they start."""
        return [each.at(self.release.moved) for part in self.release.parts for each in part.startup_settings]

    @property
    def jobs(self) -> list[ObjectRef]:
        """The release's Jobs, which run after the rollouts."""
        return [ref for ref in self.objects if self.stage(ref) == Stage.JOBS]

    def counts_pods_of(self, ref: ObjectRef) -> bool:
        """Return whether restarts and capacity are forecast for the object.

        They are for every Deployment, and for the release's other replicated workloads.
        """
        return ref.type == DEPLOYMENT or (ref.type in REPLICATED and ref in self.release.objects)

    def stage(self, ref: ObjectRef) -> Stage:
        """Return the stage in which the object is applied."""
        return stage_of(ref, self.release)

    def owner(self, ref: ObjectRef) -> Part | None:
        """Return the part of the release that the object belongs to, or None if the config adds the object."""
        return self.release.owners.get(ref)

    def cause(self, ref: ObjectRef, *paths: Path) -> Key:
        """Return the config key that last set one of these fields, or else the one that added the object, or ()."""
        return self.field_causes[ref].cause(*paths) or self.causes.get(ref, ())

    @cached_property
    def free_form(self) -> dict[ObjectRef, Key]:
        """The objects that come from a manifest or have a patch, each with the config key of the last such entry."""
        shaped = {}
        for ref in self.objects:
            causes = [self.causes[ref]] if ref in self.causes else []
            causes += [transform.cause for transform in self.transforms.get(ref, [])]
            for cause in causes:
                if cause[0] in FREE_FORM_SECTIONS:
                    shaped[ref] = cause
        return shaped

    @cached_property
    def digest(self) -> str:
        """A checksum of all the objects."""
        return digest(sorted(self.objects.items()))
