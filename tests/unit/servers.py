"""Small servers on loopback: one that answers as it is told, an HTTP proxy and a SOCKS proxy."""

import base64
import contextlib
import json
import select
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def running(server):
    server.daemon_threads = True
    server.handle_error = lambda *_: None
    server.port = server.server_address[1]
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


class _Answering(_Handler):
    def do_GET(self):
        self.server.requests.append(self)
        self.certificate = self.connection.getpeercert() if self.server.tls else None
        status, body, *headers = self.server.answer(self)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **dict(*headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_HEAD = do_GET

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()


def answering(answer, tls=None):
    """`answer` gives a request's status, body and, if it likes, headers. The server keeps its `requests`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Answering)
    server.answer, server.requests, server.tls = answer, [], tls
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    return running(server)


def _relay(client, port):
    """Whatever host was asked for, the other end is on loopback."""
    with socket.create_connection(("127.0.0.1", port)) as target:
        other = {client: target, target: client}
        while ready := select.select(list(other), [], [], 5)[0]:
            if not (data := ready[0].recv(65536)):
                return
            other[ready[0]].sendall(data)


class _Tunnel(_Handler):
    def do_CONNECT(self):
        host, port = self.path.rsplit(":", 1)
        login = base64.b64decode(self.headers.get("Proxy-Authorization", "").removeprefix("Basic ")).decode()
        self.server.requests.append((host, login))
        self.send_response(200 if login == self.server.login else 407)
        self.end_headers()
        if login == self.server.login:
            _relay(self.connection, int(port))


class _Socks(socketserver.BaseRequestHandler):
    def handle(self):
        def read(size=None):
            return self.request.recv(read(1)[0] if size is None else size, socket.MSG_WAITALL)

        read(1), read()
        self.request.sendall(b"\5\2" if self.server.login else b"\5\0")
        login = ""
        if self.server.login:
            read(1)
            login = f"{read().decode()}:{read().decode()}"
            self.request.sendall(b"\1\0")
        is_name = read(4)[3] == 3
        host = read().decode() if is_name else socket.inet_ntoa(read(4))
        port = int.from_bytes(read(2))
        self.server.requests.append((host, login))
        self.request.sendall(b"\5\0\0\1" + bytes(6))
        _relay(self.request, port)


def proxy(scheme, login=""):
    """It keeps the host and the login of each of its `requests`."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Socks if scheme == "socks5" else _Tunnel)
    server.login, server.requests = login, []
    return running(server)
