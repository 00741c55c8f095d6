"""The API server calls `webhook.knative-serving.svc:443`. As its HTTPS proxy, this leads it to a local port."""

import contextlib
import select
import socket
import socketserver
import threading


def serve_tunnel(port: int, target: int) -> None:
    class Connect(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            request = list(iter(lambda: self.rfile.readline().strip(), b""))
            if not request or not request[0].startswith(b"CONNECT webhook.knative-serving.svc:"):
                return
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", target)) as webhook:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                _relay(self.connection, webhook)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", port), Connect)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def _relay(one: socket.socket, other: socket.socket) -> None:
    peers = {one: other, other: one}
    for end in peers:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while True:
        for source in select.select(list(peers), [], [])[0]:
            if not (data := source.recv(65536)):
                return
            peers[source].sendall(data)
