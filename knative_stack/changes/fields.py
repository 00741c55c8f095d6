"""What becomes of each field of one live object at the next `pulumi up`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from knative_stack.changes.deviations import Deviation, covers
from knative_stack.kube.bookkeeping import DECLARED, stamp, written_by_us
from knative_stack.kube.defaults import essence
from knative_stack.kube.objects import CRD, SERVICE, Obj, ObjectRef, annotations
from knative_stack.kube.paths import POD_METADATA, get
from knative_stack.kube.runtime import REPLICAS

RESTARTED_AT = (*POD_METADATA, "annotations", "kubectl.kubernetes.io/restartedAt")
_ALLOCATED_PORTS = {"nodePort": ("NodePort", "LoadBalancer"), "healthCheckNodePort": ("LoadBalancer",)}


class Fate(Enum):
    CHANGES = auto()
    # What kubectl added: deleted by this `up`, by a later update of the object, or never.
    EDIT_LOST = auto()
    EDIT_AT_RISK = auto()
    EDIT_STAYS = auto()
    # What kubectl installed from a release's files, and this `up` cannot remove.
    LEFT_OVER = auto()


@dataclass(frozen=True)
class Write:
    """How Pulumi will treat the object."""

    happens: bool
    redeclared: bool
    # An update, which takes over kubectl's fields. Creating over a live object does not.
    takes_over: bool

    @classmethod
    def of(cls, live: Obj, wanted: Obj, stack: str | None, found: Sequence[Deviation]) -> "Write":
        stamped = stamp(wanted, stack)
        redeclared = annotations(live).get(DECLARED) != annotations(stamped)[DECLARED]
        # The provider, too, takes quantities by value and ignores what the API server leaves out.
        happens = any(not d.addition for d in found) or not covers(essence(live), essence(stamped))
        return cls(happens, redeclared, happens and written_by_us(live))


def fates(
    found: Sequence[Deviation], wanted: Obj, write: Write, *, releases: Sequence[Obj] = (), autoscaled: bool = False
) -> Iterator[tuple[Deviation, Fate]]:
    """`releases` has the object as upstream declares it, now and in the release that was installed."""
    kind = ObjectRef.of(wanted).type
    for deviation in found:
        path, owner = deviation.path, deviation.owner
        if not deviation.addition:
            yield deviation, Fate.CHANGES
        elif kind == SERVICE and path[-1] in _ALLOCATED_PORTS:
            # The API server keeps a port for as long as the type has one, whoever owns it.
            if get(wanted, ("spec", "type")) not in _ALLOCATED_PORTS[str(path[-1])]:
                yield deviation, Fate.CHANGES
            elif owner.by_hand:
                yield deviation, Fate.EDIT_STAYS
        else:
            lost = _is_lost(deviation, write, by_put=kind == CRD)
            # `kubectl scale` leaves no manager on replicas that had none.
            scaled = path == REPLICAS and not owner.managers
            edited = owner.by_hand or scaled or (deviation.replaced and not owner.ours)
            if not edited or path == RESTARTED_AT or (autoscaled and path == REPLICAS):
                if lost:
                    yield deviation, Fate.CHANGES
            elif any(_is_from(release, deviation) for release in releases):
                yield deviation, Fate.CHANGES if lost else Fate.LEFT_OVER
            elif lost:
                yield deviation, Fate.EDIT_LOST
            else:
                yield deviation, Fate.EDIT_AT_RISK if owner.removable or deviation.replaced else Fate.EDIT_STAYS


def _is_lost(deviation: Deviation, write: Write, *, by_put: bool) -> bool:
    if by_put and write.takes_over:
        return True
    if deviation.replaced:
        # Inside a value that we own whole, what we never declared is a webhook's default, and comes back.
        return write.redeclared if deviation.owner.ours else write.happens
    return write.takes_over and deviation.owner.removable


def _is_from(release: Obj, deviation: Deviation) -> bool:
    declared = get(release, deviation.path)
    if isinstance(declared, list) and isinstance(deviation.live, list) and len(declared) != len(deviation.live):
        return False
    return declared is not None and covers(deviation.live, declared)
