"""A forward proxy that wants a login, and leads to one port on loopback only."""

from __future__ import annotations

import base64
import contextlib
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Tunnel(ThreadingHTTPServer):
    def __init__(self, port: int, login: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.port = port
        self.authorization = f"Basic {base64.b64encode(login.encode()).decode()}"
        self.opened = 0
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Tunnel

    def do_CONNECT(self) -> None:
        if self.headers.get("Proxy-Authorization") != self.server.authorization:
            self.send_error(407)
            return
        self.server.opened += 1
        with socket.create_connection(("127.0.0.1", self.server.port)) as far, contextlib.suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[source].sendall(data)

    def log_message(self, format: str, *args: object) -> None:
        return
