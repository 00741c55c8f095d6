"""Turn on the Knative feature flags that the declared Services need.

Knative's webhook rejects a field whose flag is off, without saying which flag that is.
"""

from collections.abc import Mapping

from knative_stack.errors import Advice, Key, Problem
from knative_stack.knative.serving.flags import (
    FEATURES,
    POD_INFO,
    POD_INFO_ANNOTATION,
    asks_for_pod_info,
    flags_used,
    is_on,
    missing_flags,
)
from knative_stack.knative.serving.names import KNATIVE_SERVICE, config_map
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import ObjectRef, Objects
from knative_stack.transforms.transform import Declared, Transform


def turn_on_flags(objects: Objects, version: str, causes: Mapping[ObjectRef, Key]) -> Declared:
    """Yield a transform that enables each flag that a declared Service needs.

    `causes` has each Service's config key.
    """
    features = Settings.of(objects, FEATURES, version)
    users: dict[str, list[ObjectRef]] = {}
    for ref, obj in objects.items():
        if ref.type != KNATIVE_SERVICE:
            continue
        missing = missing_flags(obj, objects)
        for flag in flags_used(obj):
            if flag in missing or not features.setting(flag):
                users.setdefault(flag, []).append(ref)
        if asks_for_pod_info(obj) and not is_on(POD_INFO, objects):
            message = f"{POD_INFO_ANNOTATION} does nothing until {FEATURES} has {POD_INFO}: allowed. Set that."
            yield Advice(causes[ref], message)
    for flag, services in users.items():
        cause = causes[services[0]]
        if not features.setting(flag):
            yield Problem(cause, f"{services[0]} needs the flag {flag}, which this release lacks. Upgrade first.")
        elif flag in features.data:
            names = ", ".join(ref.key for ref in services)
            message = f"is {features.data[flag]}, and is needed by the Service {names}, as enabled. Remove this line."
            yield Problem(("configMaps", FEATURES, flag), message)
        else:
            yield Transform(cause, config_map(FEATURES), {("data", flag): "enabled"})
