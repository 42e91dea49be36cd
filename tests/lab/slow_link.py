"""A site's link, as a loopback relay of TCP that counts what it carries, and can be slow or far."""

from __future__ import annotations

import contextlib
import queue
import socket
import threading
import time
from urllib.parse import urlsplit

_PIECE = 2**16
# A link with a rate delivers this often.
_TICKS_A_SECOND = 20


class SlowLink:
    """It leaves TLS alone. `round_trip` is in seconds, and `rate` in bytes a second, for all that comes down."""

    def __init__(self, upstream: str, round_trip: float = 0.0, rate: int | None = None) -> None:
        self.round_trip = round_trip
        self.rate = rate
        self.bytes_down = 0
        self.connections = 0
        self._upstream = ("127.0.0.1", urlsplit(upstream).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open: set[tuple[socket.socket, socket.socket]] = set()
        self._line = threading.Lock()
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> SlowLink:
        return self

    def __exit__(self, *exception: object) -> None:
        _shut(self._listener)
        self._listener.close()
        for ends in list(self._open):
            _shut(*ends)

    @property
    def open_connections(self) -> int:
        return len(self._open)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        # TCP's own handshake.
        time.sleep(self.round_trip)
        with client, contextlib.suppress(OSError), socket.create_connection(self._upstream) as server:
            self._open.add((client, server))
            up = threading.Thread(target=self._carry, args=(client, server, False), daemon=True)
            up.start()
            self._carry(server, client, True)
            up.join()
            self._open.discard((client, server))

    def _carry(self, source: socket.socket, target: socket.socket, down: bool) -> None:
        under_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

        def receive() -> None:
            with contextlib.suppress(OSError):
                while data := source.recv(_PIECE):
                    under_way.put((time.monotonic() + self.round_trip / 2, data))
            under_way.put((0.0, b""))

        threading.Thread(target=receive, daemon=True).start()
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for due, data in iter(under_way.get, (0.0, b"")):
                time.sleep(max(0.0, due - time.monotonic()))
                if down:
                    self._send_down(target, data)
                else:
                    target.sendall(data)
        _shut(source, target)

    def _send_down(self, client: socket.socket, data: bytes) -> None:
        while data:
            rate = self.rate
            size = rate // _TICKS_A_SECOND if rate else len(data)
            piece, data = data[:size], data[size:]
            with self._line:
                time.sleep(len(piece) / rate if rate else 0)
                self.bytes_down += len(piece)
            client.sendall(piece)


def _shut(*ends: socket.socket) -> None:
    for end in ends:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
