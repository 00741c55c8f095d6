"""The objects that put a Knative Service on a domain of its own."""

from collections.abc import Iterator

from knative_stack.config import StackConfig
from knative_stack.errors import Key, Problem
from knative_stack.kube.objects import Obj


def domain_objects(config: StackConfig) -> Iterator[tuple[Key, Obj] | Problem]:
    yield from ()
