"""An HTTP proxy that reaches only loopback and notes where it was sent."""

import http.client
import select
import socket
from urllib.parse import urlsplit

from hub.listener import HOST, Listener

IDLE_SECONDS = 60


class Proxy(Listener):
    def __init__(self) -> None:
        super().__init__(self._forward)
        self.destinations: set[str] = set()

    def _forward(self, client: socket.socket) -> None:
        with client.makefile("rb", buffering=0) as stream:
            words = stream.readline().decode().split()
            headers = http.client.parse_headers(stream)
        if len(words) != 3:
            return
        method, target, version = words
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.destinations.add(url.netloc)
        if url.hostname != HOST or url.port is None:
            client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.create_connection((HOST, url.port)) as server:
            if method == "CONNECT":
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                # The client's next request may be for another origin.
                headers["Connection"] = "close"
                path = url._replace(scheme="", netloc="").geturl()
                lines = [f"{method} {path} {version}"]
                lines += [f"{name}: {value}" for name, value in headers.items()]
                server.sendall("\r\n".join([*lines, "", ""]).encode())
            _relay(client, server)


def _relay(one: socket.socket, other: socket.socket) -> None:
    while ready := select.select([one, other], [], [], IDLE_SECONDS)[0]:
        for source in ready:
            data = source.recv(1 << 16)
            if not data:
                return
            (other if source is one else one).sendall(data)
