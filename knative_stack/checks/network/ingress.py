"""The routes are not taken from another ingress unless the config says so."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, refuse, some
from knative_stack.errors import found
from knative_stack.knative.serving.annotations import INGRESS_CLASS
from knative_stack.knative.serving.names import config_map
from knative_stack.knative.settings.reading import Settings

_NETWORK, _CLASS = "config-network", "ingress-class"


def check_ingress(facts: Facts) -> Iterator[Finding]:
    """Refuse to change the class of a Knative that is there, if the config leaves the ingress to its default."""
    config, ref = facts.stack.config, config_map(_NETWORK)
    if ref not in facts.live.objects or ref not in facts.desired.objects:
        return
    live, wanted = Settings.of(facts.live.objects, _NETWORK), Settings.of(facts.desired.objects, _NETWORK)
    is_chosen = config.ingress or Settings(_NETWORK, config.config_maps.get(_NETWORK, {})).spellings(_CLASS)
    if is_chosen or live[_CLASS] == wanted[_CLASS]:
        return
    default = "" if live.spellings(_CLASS) else f", Knative's default while {ref.name} has no {_CLASS}"
    moved = [ref.key for ref, service in facts.live.services.items() if not INGRESS_CLASS.read(service["metadata"])]
    those = f"the routes of {some(moved)}" if moved else "every route that sets no class of its own"
    ours = next(part for part in facts.desired.parts if part.ingress_class)
    yield refuse(
        f"The cluster's ingress class is {found(live[_CLASS])}{default}. "
        f"This change would move {those} to {ours.title}, which has other addresses.\n"
        f"  If that is meant, say so: knative-stack:ingress: {ours.name}\n"
        f"  If not, do not run this stack on this cluster: it installs {ours.title}, and no other ingress."
    )
