"""Follow the objects of one kind through a watch. Listing them again and again would slow the sandbox down."""

import contextlib
import json
import threading
import time
from collections.abc import Callable
from http import HTTPStatus

import urllib3

from knative_stack.cluster.connection import Connection
from knative_stack.kube.objects import Obj, ObjectRef, Objects

_RETRY_SECONDS = 0.5


class Watch:
    """The objects at an API path that meet a condition. A thread keeps them up to date until the process ends."""

    def __init__(self, connection: Connection, path: str, condition: Callable[[Obj], bool]) -> None:
        self._connection, self._path, self._condition = connection, path, condition
        self._objects: Objects = {}
        threading.Thread(target=self._run, daemon=True).start()

    def objects(self) -> list[Obj]:
        return list(self._objects.copy().values())

    def _run(self) -> None:
        # A watch ends when it times out, and cannot start until the kind's CRD exists.
        while True:
            with contextlib.suppress(urllib3.exceptions.HTTPError, ValueError):
                self._follow()
            self._objects = {}
            time.sleep(_RETRY_SECONDS)

    def _follow(self) -> None:
        """Read one watch to its end. It begins with an event for each object that exists."""
        url, headers = f"{self._connection.server}{self._path}?watch=true", self._connection.headers
        with self._connection.pool.request("GET", url, headers=headers, preload_content=False) as response:
            for event in map(json.loads, response if response.status == HTTPStatus.OK else ()):
                if event["type"] == "ERROR":
                    return
                obj = event["object"]
                if event["type"] != "DELETED" and self._condition(obj):
                    self._objects[ObjectRef.of(obj)] = obj
                else:
                    self._objects.pop(ObjectRef.of(obj), None)
