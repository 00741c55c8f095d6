"""Write an object, and leave the fields that a controller has taken over as they are."""

from collections.abc import Iterable

from knative_stack.kube.objects import CRD, Obj, ObjectRef
from knative_stack.kube.ownership import ownership
from knative_stack.kube.paths import Path, get, leaves, put_all


def leaving_alone(paths: Iterable[Path], sent: Obj, live: Obj | None) -> Obj:
    """What to send so that the live values at these paths stay. A new object gets the declared ones.

    A value that the controller owns is left out, since it may change again before the write. One that the write
    would remove is sent as it is.
    """
    if live is None:
        return sent
    is_put_whole = ObjectRef.of(live).type == CRD
    for path in paths:
        values = leaves(get(live, path), path)
        at_risk = {leaf: value for leaf, value in values.items() if is_put_whole or ownership(live, leaf).removable}
        sent = put_all(put_all(sent, {path: None}), at_risk)
    return sent
