"""The order of a container's variables. Kubernetes expands `$(NAME)` only if NAME comes earlier in the list."""

import heapq
import re
from graphlib import CycleError, TopologicalSorter

from knative_stack.errors import some
from knative_stack.kube.objects import Obj

# `$$` is an escaped dollar sign, so `$$(NAME)` is no reference.
_REFERENCE = re.compile(r"\$\$|\$\(([^$()]+)\)")


def in_expansion_order(variables: list[Obj]) -> list[Obj]:
    """Return the variables with each one moved behind those that it references. All others keep their order.

    Raise ValueError if variables reference each other.
    """
    positions = {variable["name"]: position for position, variable in enumerate(variables)}
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for position, variable in enumerate(variables):
        names = _REFERENCE.findall(str(variable.get("value", "")))
        # A variable that references itself extends a value from `envFrom`.
        sorter.add(position, *{positions[name] for name in names if name in positions} - {position})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = some(sorted({variables[position]["name"] for position in error.args[1]}))
        raise ValueError(
            f"the variables {cycle} reference each other, so Kubernetes cannot expand them. "
            "Remove one reference, or write $$(NAME) to keep it as a literal."
        ) from None
    ordered = []
    ready: list[int] = []
    while sorter.is_active():
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
        first = heapq.heappop(ready)
        ordered.append(variables[first])
        sorter.done(first)
    return ordered
