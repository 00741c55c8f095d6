"""Restart the Deployments that read a setting only when they start."""

from collections.abc import Callable, Iterable

from knative_stack.config import StackConfig
from knative_stack.errors import Key
from knative_stack.knative.model import StartupSetting
from knative_stack.knative.serving.names import NETWORK
from knative_stack.knative.settings.reading import Settings
from knative_stack.kube.objects import Obj, ObjectRef, Objects, digest
from knative_stack.kube.paths import POD_METADATA, get
from knative_stack.transforms.transform import Declared, Transform

# By the key's present spelling, a digest of its value. A key that has its default is left out.
Values = dict[str, str]

# The one key that `tls` sets and that is read only at start.
_TLS_KEY = "external-domain-tls"
_DIGEST_LENGTH = 12


def restart_on_change(
    config: StackConfig,
    startup_settings: list[StartupSetting],
    objects: Objects,
    version_for: Callable[[ObjectRef], str],
) -> Declared:
    """Annotates each reader's pod template with a digest of what it reads at start, so that a change rolls it.

    `restartOnChange` asks for this. `tls.clusterIssuer` has it for its own key, which does nothing without a restart.
    """
    for (source, deployment), settings in readers(startup_settings).items():
        values = values_at_start(settings, objects.get(source), version_for(source))
        cause: Key
        if config.restart_on_change and values:
            cause = ("restartOnChange",)
        elif config.tls and config.tls.cluster_issuer and source == NETWORK and _TLS_KEY in values:
            cause = ("tls", "clusterIssuer")
        else:
            continue
        annotation = (*POD_METADATA, "annotations", f"knative-stack/{source.name}")
        yield Transform(cause, deployment, {annotation: digest(values)[:_DIGEST_LENGTH]})


def readers(settings: Iterable[StartupSetting]) -> dict[tuple[ObjectRef, ObjectRef], list[StartupSetting]]:
    """The settings, for each pair of a ConfigMap and a Deployment that reads it at start."""
    by_pair: dict[tuple[ObjectRef, ObjectRef], list[StartupSetting]] = {}
    for setting in settings:
        for deployment in setting.deployments:
            by_pair.setdefault((setting.config_map, deployment), []).append(setting)
    return by_pair


def values_at_start(settings: list[StartupSetting], source: Obj | None, version: str) -> Values:
    """What a process takes from these settings of the ConfigMap `source`. A respelt key or value gives the same."""
    given = Settings.at(settings[0].config_map, get(source, ("data",)) or {}, version)
    values = {}
    for key, text in given.data.items():
        if not any(setting.covers(given.key_of(key)) for setting in settings):
            continue
        if row := given.setting(key):
            default = None if row.default is None else row.form.read(row.default)
            if given[key] not in (None, default):
                values[given.key_of(key)] = repr(given[key])
        elif not given.knows_every_key:
            values[key] = text
    return {key: digest(value)[:_DIGEST_LENGTH] for key, value in values.items()}
