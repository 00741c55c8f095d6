"""Who gets cluster-wide access to Secrets from a change. Knative's own controllers always have it, and are left out."""

from collections.abc import Iterator

from knative_stack.forecast.planned import PlannedChange
from knative_stack.kube.objects import Obj, ObjectRef, Objects, labels
from knative_stack.kube.paths import get
from knative_stack.kube.scheduling import selects

_RBAC = "rbac.authorization.k8s.io"
_CLUSTER_ROLE, _BINDING = (_RBAC, "ClusterRole"), (_RBAC, "ClusterRoleBinding")
# Kubernetes' own ClusterRoles that can read Secrets.
_BUILT_IN_ROLES = ("admin", "cluster-admin", "edit")


def new_secret_access(planned: PlannedChange) -> list[tuple[ObjectRef, ObjectRef]]:
    """Return each subject that gets the access, with the ClusterRoleBinding that grants it."""
    had_access = {subject for subject, _ in _grants(planned.live.objects)}
    return [
        (subject, binding)
        for subject, binding in _grants(planned.desired.objects)
        if subject not in had_access and binding not in planned.desired.release.objects
    ]


def _grants(objects: Objects) -> Iterator[tuple[ObjectRef, ObjectRef]]:
    roles = {ref.name: obj for ref, obj in objects.items() if ref.type == _CLUSTER_ROLE}
    direct = {name: role for name, role in roles.items() if any(map(_covers_secrets, _mappings(role, "rules")))}
    aggregating = [
        name
        for name, role in roles.items()
        for selector in _mappings(role, "aggregationRule", "clusterRoleSelectors")
        if any(selects(selector, labels(part)) for part in direct.values())
    ]
    with_access = {*_BUILT_IN_ROLES, *direct, *aggregating}
    for ref, binding in objects.items():
        if ref.type == _BINDING and str(get(binding, ("roleRef", "name"))) in with_access:
            for subject in _mappings(binding, "subjects"):
                yield ObjectRef("", *(str(subject.get(key) or "") for key in ("kind", "namespace", "name"))), ref


def _covers_secrets(rule: Obj) -> bool:
    def lists(field: str, value: str) -> bool:
        return isinstance(rule.get(field), list) and (value in rule[field] or "*" in rule[field])

    return lists("apiGroups", "") and lists("resources", "secrets") and not rule.get("resourceNames")


def _mappings(obj: Obj, *path: str) -> list[Obj]:
    """Return the mappings in the list at the path. The API server has not validated a declared object yet."""
    value = get(obj, path)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
