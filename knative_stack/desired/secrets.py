"""The Secrets of `secrets`, without their values."""

from collections.abc import Iterator

from knative_stack.config import Stack
from knative_stack.errors import Key, Problem
from knative_stack.kube.objects import Obj


def secret_objects(stack: Stack) -> Iterator[tuple[Key, Obj] | Problem]:
    yield from ()


def as_comparable(live: Obj, wanted: Obj) -> Obj:
    """The live object in the form in which `wanted` declares it."""
    return live
