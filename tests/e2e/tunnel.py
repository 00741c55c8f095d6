"""A stand-in for `ssh -L`: it relays a loopback port to the API server, and can be cut."""

import contextlib
import select
import socket
import threading


class Tunnel:
    def __init__(self, target_port):
        self.port, self._target_port = 0, target_port
        self.open()

    def open(self):
        """Listen, on the same port as before."""
        self._cut = threading.Event()
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self._accepting = threading.Thread(target=self._accept, args=(listener, self._cut), daemon=True)
        self._accepting.start()

    def cut(self):
        """Drop the open connections, and refuse new ones."""
        self._cut.set()
        self._accepting.join()

    def _accept(self, listener, cut):
        with listener:
            while not cut.is_set():
                if _readable([listener]):
                    threading.Thread(target=self._relay, args=(listener.accept()[0], cut), daemon=True).start()

    def _relay(self, near, cut):
        with near, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._target_port)) as far:
            other = {near: far, far: near}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not cut.is_set():
                for end in _readable(list(other)):
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)


def _readable(sockets):
    return select.select(sockets, [], [], 0.1)[0]
