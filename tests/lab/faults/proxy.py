"""A loopback proxy in front of one of the lab's servers, through which a test can meddle with every request."""

from __future__ import annotations

import contextlib
import json
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler

import urllib3

from ..api import Json
from ..pki import Authority
from ..web import WebServer

_OF_THE_CONNECTION = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}
_RANDOM_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{10,}(-[0-9a-f]{4})?")
_PREFIX = re.compile(r"^/(api/v\d|apis/[^/]+/[^/]+|api/kytos|redfish/v1)(/namespaces/[^/]+(?=/))?/")


@dataclass(frozen=True)
class Call:
    system: str
    method: str
    # The path with its query.
    target: str
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def writes(self) -> bool:
        return self.method not in ("GET", "HEAD") and "dryRun=" not in self.target

    @property
    def watches(self) -> bool:
        return "watch=true" in self.target

    @property
    def spec(self) -> Json:
        """What it writes to the spec of an object in a cluster."""
        return json.loads(self.body or "{}").get("spec", {})

    @property
    def label(self) -> str:
        """The same in every run."""
        return f"{self.system} {self.method} {_RANDOM_ID.sub('ID', _PREFIX.sub('', self.path)).strip('/')}"


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes | Iterator[bytes] = b""
    headers: dict[str, str] = field(default_factory=dict)


Forward = Callable[[Call], Answer | None]
# Gets a request and the way to its server, which it may take or not. None drops the connection.
Meddler = Callable[[Call, Forward], Answer | None]


class Proxy(WebServer):
    def __init__(self, system: str, upstream: str, meddle: Meddler, authority: Authority | None = None) -> None:
        """With `authority`, both sides are TLS."""
        self.system = system
        self.meddle = meddle
        self._upstream = upstream
        self._pool = urllib3.PoolManager(ca_certs=authority and str(authority.cert), maxsize=32, retries=False)
        self._streams: list[urllib3.BaseHTTPResponse] = []
        super().__init__(lambda request: None, authority and authority.issue(f"proxy-{system}"))
        self.RequestHandlerClass = _Handler

    def forward(self, call: Call) -> Answer | None:
        try:
            response = self._pool.urlopen(
                call.method,
                self._upstream + call.target,
                body=call.body or None,
                headers=call.headers,
                redirect=False,
                preload_content=not call.watches,
            )
        except urllib3.exceptions.HTTPError:
            return None
        headers = _end_to_end(response.headers.items())
        if not call.watches or response.status != 200:
            return Answer(response.status, response.data, headers)
        self._streams.append(response)
        return Answer(200, _chunks(response), headers)

    def break_watches(self) -> None:
        while self._streams:
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                self._streams.pop().shutdown()

    def stop(self) -> None:
        self.break_watches()
        super().stop()
        self._pool.clear()


class StallingLink(Proxy):
    """A link to a cluster that can stop carrying data, while every connection over it stays open."""

    def __init__(self, upstream: str, authority: Authority) -> None:
        self._requests, self._watches = threading.Event(), threading.Event()
        self.resume()
        super().__init__("cluster", upstream, self._carry, authority)

    def stall(self, only_watches: bool = False) -> None:
        """`only_watches` is as when a firewall has forgotten the idle connections."""
        self._watches.clear()
        if not only_watches:
            self._requests.clear()

    def resume(self) -> None:
        self._requests.set()
        self._watches.set()

    def stop(self) -> None:
        self.resume()
        super().stop()

    def _carry(self, call: Call, forward: Forward) -> Answer | None:
        self._requests.wait()
        answer = forward(call)
        self._requests.wait()
        if answer is None or isinstance(answer.body, bytes):
            return answer
        return replace(answer, body=self._held_back(answer.body))

    def _held_back(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        with contextlib.closing(chunks):
            for chunk in chunks:
                self._watches.wait()
                yield chunk


def _chunks(response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    with contextlib.closing(response):
        yield from response.stream(None)


def _end_to_end(headers: Iterator[tuple[str, str]]) -> dict[str, str]:
    return {name: value for name, value in headers if name.lower() not in _OF_THE_CONNECTION}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def _serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        call = Call(self.server.system, self.command, self.path, _end_to_end(self.headers.items()), body)
        if (answer := self.server.meddle(call, self.server.forward)) is None:
            self.close_connection = True
            return
        whole = isinstance(answer.body, bytes)
        framing = {"Content-Length": str(len(answer.body))} if whole else {"Transfer-Encoding": "chunked"}
        self.send_response_only(answer.status)
        for name, value in (answer.headers | framing).items():
            self.send_header(name, value)
        self.end_headers()
        if whole:
            self.wfile.write(answer.body)
            return
        self.close_connection = True
        with contextlib.suppress(urllib3.exceptions.HTTPError), contextlib.closing(answer.body):
            for chunk in answer.body:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, format: str, *args: object) -> None:
        return
