"""Real requests to the cluster's gateway."""

import contextlib
import http.client
import re
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from knative_stack.cluster.client import UnreachableError
from tests.e2e.observe import one

SERVICE = ("service/kourier", "-n", "kourier-system")
PROXY = "/api/v1/namespaces/kourier-system/services/kourier:80/proxy/"
TIMEOUT = 60
LONGEST_LOAD = 1200


class Answer(NamedTuple):
    # 0 if there was no answer; the text then says why.
    status: int
    text: str
    location: str = ""


@dataclass
class Load:
    answers: list[Answer] = field(default_factory=list)
    slowest: float = 0

    @property
    def failed(self):
        return [answer for answer in self.answers if answer.status != 200]

    def __str__(self):
        return f"{len(self.answers)} requests, {len(self.failed)} failed, the slowest in {self.slowest:.2f} s"


class Gateway:
    """Requests go through the API server's proxy, which picks a ready pod for each and so outlasts a rollout.

    With `direct` they go to the Service's cluster IP, each on a new connection. That needs a route to that address.
    """

    def __init__(self, project, *, direct):
        self._project, self._direct = project, direct

    def get(self, host):
        """One request over plain HTTP."""
        return self._sender(host)()

    def get_https(self, host, trusting):
        """One request over TLS, with the certificate verified against the file `trusting`, for that host."""
        context = ssl.create_default_context(cafile=trusting)
        with self._forwarded(443) as port, socket.create_connection(("127.0.0.1", port), TIMEOUT) as plain:
            connection = http.client.HTTPConnection(host)
            connection.sock = context.wrap_socket(plain, server_hostname=host)
            return _exchange(connection, host)

    @contextlib.contextmanager
    def load(self, host, per_second=10):
        """Sends requests at a steady rate, however slowly they are answered. The Load is complete after the block."""
        load, send, stop = Load(), self._sender(host), threading.Event()

        def request():
            began = time.monotonic()
            load.answers.append(send())
            load.slowest = max(load.slowest, time.monotonic() - began)

        def keep_sending():
            began, sent = time.monotonic(), []
            with ThreadPoolExecutor(100) as requests:
                for number in range(LONGEST_LOAD * per_second):
                    if stop.wait(began + number / per_second - time.monotonic()):
                        break
                    sent.append(requests.submit(request))
            for each in sent:
                each.result()

        with ThreadPoolExecutor(1) as background:
            sending = background.submit(keep_sending)
            try:
                yield load
            finally:
                stop.set()
            sending.result()

    def _sender(self, host):
        client = self._project.sandbox.client()
        address = one(self._project, *SERVICE)["spec"]["clusterIP"]

        def send():
            try:
                if self._direct:
                    return _exchange(http.client.HTTPConnection(address, timeout=TIMEOUT), host)
                response = client.fetch(PROXY, {"Host": host}, timeout=TIMEOUT)
            except (OSError, http.client.HTTPException, UnreachableError) as error:
                return Answer(0, repr(error))
            return Answer(response.status, response.body.decode(), response.headers.get("Location", ""))

        return send

    @contextlib.contextmanager
    def _forwarded(self, port):
        """The API server's proxy ends TLS itself, and sends no server name. A forwarded port leaves TLS to us."""
        command = ["kubectl", "port-forward", *SERVICE, "--address=127.0.0.1", f":{port}"]
        with subprocess.Popen(command, env=self._project.env, stdout=subprocess.PIPE, text=True) as forward:
            try:
                yield int(re.search(r"127\.0\.0\.1:(\d+)", forward.stdout.readline())[1])
            finally:
                forward.terminate()


def _exchange(connection, host):
    with contextlib.closing(connection):
        connection.request("GET", "/", headers={"Host": host})
        response = connection.getresponse()
        return Answer(response.status, response.read().decode(), response.getheader("Location", ""))
