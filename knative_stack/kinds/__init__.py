"""Look up the rules for an object's kind, and apply them: defaults, readiness and valid fields."""

from knative_stack.knative.eventing.kinds import EVENTING_KINDS
from knative_stack.knative.serving.kinds import DORMANT_CERTIFICATE, SERVING_KINDS, awaits_certificate
from knative_stack.kube.defaults import OF_ANY_KIND, without_defaults_of
from knative_stack.kube.derived import Defaults
from knative_stack.kube.kinds import KUBERNETES_KINDS, Kind
from knative_stack.kube.objects import JOB, Obj, ObjectRef
from knative_stack.kube.paths import Path
from knative_stack.kube.shapes import METADATA, misfits
from knative_stack.kube.status import NotReady, general_readiness

KINDS = KUBERNETES_KINDS | SERVING_KINDS | EVENTING_KINDS
_ANY_OTHER = Kind()
_IDENTITY = {"apiVersion", "kind", "metadata"}


def kind_of(ref: ObjectRef) -> Kind:
    """Return the rules for the object's kind, or the default rules if the kind is unknown."""
    return KINDS.get(ref.type, _ANY_OTHER)


def normalized(obj: Obj) -> Obj:
    """Return the object in a form for comparison only: no defaults, no empty values, and quantities as numbers."""
    kind = kind_of(ObjectRef.of(obj))
    common = OF_ANY_KIND if kind.has_common_defaults else {}
    return without_defaults_of(common | kind.defaults, obj)


def derived_defaults(obj: Obj) -> Defaults:
    """Return the defaults that the API server derives from the object's other fields, by path."""
    return kind_of(ObjectRef.of(obj)).derived(obj)


def is_extended_by_controllers(ref: ObjectRef, path: Path) -> bool:
    """Return whether the field is in one of the few lists that controllers are known to extend."""
    return any(step in kind_of(ref).extended_by_controllers for step in path)


def has_readiness(ref: ObjectRef) -> bool:
    """Return whether the object can report readiness. A built-in kind can only if it has a `readiness` rule."""
    return (kind_of(ref).readiness is not None or not ref.is_built_in) and ref != DORMANT_CERTIFICATE


def not_ready(obj: Obj, *, https: bool = False) -> NotReady | None:
    """Return why the object's own status says that it is not ready, or None if it is ready or has no readiness.

    With `https`, a public Knative Service or a domain is ready only once it has its certificate.
    """
    ref = ObjectRef.of(obj)
    if not has_readiness(ref):
        return None
    if "deletionTimestamp" in obj["metadata"] and ref.type != JOB:
        return NotReady("it is being deleted", final=True)
    problem = (kind_of(ref).readiness or general_readiness)(obj)
    if not problem and https and awaits_certificate(obj):
        return NotReady("its certificate is not issued yet. Its certificates.cert-manager.io object says why")
    return problem


def shape_mistakes(obj: Obj) -> dict[Path, str]:
    """Return a message for each field that has the wrong shape. The object must have an apiVersion, kind and name."""
    wrong = misfits(obj, {"metadata": METADATA} | kind_of(ObjectRef.of(obj)).shape)
    return {each.path: each.sentence(each.value) for each in wrong}


def top_level_fields(obj: Obj) -> set[str]:
    """Return the top-level fields that the object may have. If they are unknown, its present fields are allowed."""
    return _IDENTITY | (_known_fields(obj) or {"spec", *obj})


def has_fields_of_its_own(obj: Obj) -> bool:
    """Return whether the object has a top-level field that is not known for its kind. The default is only `spec`."""
    return not obj.keys() <= _IDENTITY | (_known_fields(obj) or {"spec"})


def _known_fields(obj: Obj) -> set[str]:
    ref = ObjectRef.of(obj)
    # A built-in kind that has a `spec` has no other top-level field to declare.
    return set(kind_of(ref).fields.split()) or ({"spec"} if ref.is_built_in and "spec" in obj else set())
