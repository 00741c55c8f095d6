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

    def __init__(self, project, *, direct, service="kourier-system/kourier"):
        namespace, name = service.split("/")
        self._project, self._direct = project, direct
        self._service = (f"service/{name}", "-n", namespace)
        self._proxy = f"/api/v1/namespaces/{namespace}/services/{name}:80/proxy/"

    def at(self, service):
        """The same way to send requests, to another Service."""
        return Gateway(self._project, direct=self._direct, service=service)

    def get(self, host):
        """One request over plain HTTP."""
        with self._http(host) as send:
            return _answer(send)

    def get_https(self, host, trusting):
        """One request over TLS. Raises ssl.SSLError unless the file `trusting` vouches for that host's certificate."""
        with self._https(host, trusting) as send:
            return send()

    @contextlib.contextmanager
    def load(self, host, per_second=10, trusting=None):
        """Sends requests at a steady rate, however slowly they are answered. The Load is complete after the block.

        With `trusting` they go over TLS. Unless `direct`, those reach one pod, and do not outlast its end.
        """
        load, stop = Load(), threading.Event()

        def request(send):
            began = time.monotonic()
            load.answers.append(_answer(send))
            load.slowest = max(load.slowest, time.monotonic() - began)

        def keep_sending(send):
            began, sent = time.monotonic(), []
            with ThreadPoolExecutor(100) as requests:
                for number in range(LONGEST_LOAD * per_second):
                    if stop.wait(began + number / per_second - time.monotonic()):
                        break
                    sent.append(requests.submit(request, send))
            for each in sent:
                each.result()

        sender = self._https(host, trusting) if trusting else self._http(host)
        with sender as send, ThreadPoolExecutor(1) as background:
            sending = background.submit(keep_sending, send)
            try:
                yield load
            finally:
                stop.set()
            sending.result()

    @contextlib.contextmanager
    def _http(self, host):
        """Gives a function that sends one request."""
        client, address = self._project.sandbox.client(), self._cluster_ip()

        def send():
            if self._direct:
                return _exchange(http.client.HTTPConnection(address, timeout=TIMEOUT), host)
            response = client.fetch(self._proxy, {"Host": host}, timeout=TIMEOUT)
            return Answer(response.status, response.body.decode(), response.headers.get("Location", ""))

        yield send

    @contextlib.contextmanager
    def _https(self, host, trusting):
        """Gives a function that sends one request, on a new connection."""
        context = ssl.create_default_context(cafile=trusting)

        def send():
            with socket.create_connection(address, TIMEOUT) as plain:
                connection = http.client.HTTPConnection(host)
                connection.sock = context.wrap_socket(plain, server_hostname=host)
                return _exchange(connection, host)

        with self._tls_address() as address:
            yield send

    @contextlib.contextmanager
    def _tls_address(self):
        """The API server's proxy ends TLS itself, and sends no server name. A forwarded port leaves TLS to us."""
        if self._direct:
            yield self._cluster_ip(), 443
            return
        with forwarded(self._project, self._service, 443) as address:
            yield address

    def _cluster_ip(self):
        return one(self._project, *self._service)["spec"]["clusterIP"]


@contextlib.contextmanager
def forwarded(project, service, port):
    """Gives a local address that leads to one pod of the Service."""
    command = ["kubectl", "port-forward", *service, "--address=127.0.0.1", f":{port}"]
    with subprocess.Popen(command, env=project.env, stdout=subprocess.PIPE, text=True) as forward:
        try:
            local = int(re.search(r"127\.0\.0\.1:(\d+)", forward.stdout.readline())[1])
            # It prints a line for each connection, and would stall on a full pipe.
            threading.Thread(target=forward.stdout.read, daemon=True).start()
            yield "127.0.0.1", local
        finally:
            forward.terminate()


def _answer(send):
    try:
        return send()
    except (OSError, http.client.HTTPException, UnreachableError) as error:
        return Answer(0, repr(error))


def _exchange(connection, host):
    with contextlib.closing(connection):
        connection.request("GET", "/", headers={"Host": host})
        response = connection.getresponse()
        return Answer(response.status, response.read().decode(), response.getheader("Location", ""))
