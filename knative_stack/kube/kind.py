"""What the general rules cannot know of a kind. A kind that states nothing has the defaults here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from knative_stack.kube.defaults import DefaultsTable
from knative_stack.kube.derived import Defaults
from knative_stack.kube.objects import Obj
from knative_stack.kube.paths import Path
from knative_stack.kube.shapes import Shape
from knative_stack.kube.status import NotReady


@dataclass(frozen=True)
class Kind:
    # Where it has a pod's spec.
    pod: Path | None = None
    # Its top-level fields besides apiVersion, kind and metadata. With none, only the cluster's schema can tell.
    fields: str = ""
    # The shape of those of them that our code reads.
    shape: dict[str, Shape] = field(default_factory=dict)
    # What the cluster fills in, which a report folds away.
    defaults: DefaultsTable = field(default_factory=dict)
    # Gives the defaults that follow from the object's other fields.
    derived: Callable[[Obj], Defaults] = lambda _: {}
    # The fields that cannot change: those for which the provider replaces an object, and those that only the API
    # server knows to be fixed.
    fixed: Sequence[Path] = ()
    # Whether deleting an object can lose what no manifest brings back.
    holds_data: bool = False
    # Says why a live object is not ready. A kind without it is never waited for.
    readiness: Callable[[Obj], NotReady | None] | None = None
    # Whether a workload may need it before it can start.
    is_foundation: bool = False
    # The field that names the Secret which its controller makes. If that is not set, the Secret has the object's name.
    makes_secret: Path | None = None
    # The names of the objects that Kubernetes makes by itself.
    built_in_names: tuple[str, ...] = ()
