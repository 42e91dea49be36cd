"""The HTTP layer under every client: TLS, the proxy, connection pools, and one attempt at a request.

What to repeat, and when, differs from one system to the next, and is left to the clients.
"""

from __future__ import annotations

import contextlib
import json
import re
import ssl
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

from .._core.errors import MaintenanceError, MissingLibrary
from .._core.run import Run
from . import proxy

try:
    import urllib3

    INSTALLED = True
except ImportError:
    INSTALLED = False

LARGEST_REPLY = 2**30
_CONNECT_TIMEOUT = 5.0
_CHUNK = 2**18
_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "edgeops.maintenance"}
# Before the cause, urllib3 names its own object, in a way that differs between its releases.
_LIBRARY_PREFIX = re.compile(
    r"^(.*>|HTTPS?Connection\w*\(.*?\)): (Failed to establish a new connection: )?(\[Errno -?\d+\] )?"
)
_loading = threading.Lock()

# A process's first context sets OpenSSL up. Done before Ansible forks, that memory is shared by all hosts.
ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class NoAnswer(Exception):
    """A write may or may not have happened."""

    def __init__(self, error: BaseException | str) -> None:
        super().__init__(_LIBRARY_PREFIX.sub("", str(error)))
        self.untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        # It took the request, and then said nothing.
        self.mute = isinstance(error, urllib3.exceptions.ReadTimeoutError)

    def remedy(self, ca_option: str) -> str:
        if "Tunnel connection failed: 407" in str(self):
            return "The proxy wants a login: write it as http://USER:PASSWORD@HOST:PORT."
        return f"Give its CA as {ca_option}." if self.untrusted else "Check the address, the network and any proxy."


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    data: bytes = b""
    # The open response, where a stream was asked for and granted.
    stream: Any = None

    @property
    def sent_at(self) -> datetime | None:
        """By the server's clock."""
        return _date(self.headers.get("Date", ""))

    @property
    def retry_after(self) -> float | None:
        """The header holds seconds, or a date on the server's clock."""
        if (text := self.headers.get("Retry-After", "").strip()).isdecimal():
            return float(text)
        until = _date(text)
        return max((until - (self.sent_at or datetime.now(UTC))).total_seconds(), 0) if until else None


class Session:
    """`tls` is called at the first HTTPS request. `through` is what `proxy.chosen` gave, if it has been asked."""

    def __init__(self, run: Run, tls: Callable[[], ssl.SSLContext], through: str | None = None, **pool: Any) -> None:
        if not INSTALLED:
            raise MissingLibrary("urllib3")
        self._run = run
        self._tls = cache(tls)
        self._through = through
        self._settings = pool
        self._pools: dict[tuple[str, bool], Any] = {}
        run.cleanup.callback(self.close)

    def send(
        self,
        method: str,
        url: str,
        body: Any = None,
        headers: Iterable[tuple[str, str]] = (),
        *,
        timeout: float,
        largest: int = LARGEST_REPLY,
        stream: bool = False,
        patience: Callable[[], float] | None = None,
    ) -> Reply:
        """Sends `body` as JSON, or bytes as they are. It repeats nothing, and follows no redirect with its login.

        `patience` is asked before each piece of the reply how long to wait for it, and may raise to end the reading.
        """
        fields = urllib3.HTTPHeaderDict(list(headers))
        fields.extend({name: value for name, value in _HEADERS.items() if name not in fields})
        try:
            response = self._pool(url).urlopen(
                method,
                url,
                body=body if body is None or isinstance(body, bytes) else json.dumps(body).encode(),
                headers=fields,
                timeout=urllib3.Timeout(connect=min(_CONNECT_TIMEOUT, timeout), read=timeout),
                retries=False,
                redirect=False,
                preload_content=False,
            )
            if stream and response.status < 300:
                return Reply(response.status, response.headers, stream=response)
            return Reply(response.status, response.headers, _content(response, url, largest, patience))
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise NoAnswer(error) from None

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.clear()

    def _pool(self, url: str) -> Any:
        through = proxy.chosen(url, self._run) if self._through is None else self._through
        key = through, url.lower().startswith("https")
        if key not in self._pools:
            settings = self._settings | ({"ssl_context": self._tls()} if key[1] else {})
            self._pools.setdefault(key, _manager(through, settings))
        return self._pools[key]


def tls_context(
    owner: str, ca_cert: str | None, verify: bool = True, client_cert: str | None = None, client_key: str | None = None
) -> ssl.SSLContext:
    """`owner` says whose files they are. A damaged one would otherwise pass for a server that cannot be reached."""
    if verify and not (ca_cert or client_cert):
        with _loading:
            return _trusting_the_system(ssl.get_default_verify_paths())
    context, what = _blank_context(verify), "CA certificate"
    try:
        if ca_cert:
            context.load_verify_locations(ca_cert)
        elif verify:
            context.load_default_certs()
        if client_cert:
            what = "client certificate or its key"
            context.load_cert_chain(client_cert, client_key, password="")
    except OSError as error:
        cause = getattr(error, "reason", None) or error.strerror
        raise MaintenanceError(f"{owner}'s {what} cannot be used ({cause}). Give it as a plain PEM file.") from None
    if not verify:
        warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
    return context


@cache
def _trusting_the_system(paths: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    """One for all who read the same `paths`, as the system's CAs cost more to load than a cluster's whole upgrade."""
    context = _blank_context(verify=True)
    context.load_default_certs()
    return context


def _blank_context(verify: bool) -> ssl.SSLContext:
    context = urllib3.util.create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if verify else ssl.CERT_NONE)
    # As kubectl: trust ends at any certificate that is given, root or not, and a CA needs no keyUsage.
    context.verify_flags = (context.verify_flags | ssl.VERIFY_X509_PARTIAL_CHAIN) & ~ssl.VERIFY_X509_STRICT
    return context


def _manager(through: str, settings: dict[str, Any]) -> Any:
    if not through:
        return urllib3.PoolManager(**settings)
    if not through.startswith("socks"):
        return urllib3.ProxyManager(through, proxy_headers=proxy.login_headers(through), **settings)
    try:
        # Imported here, as it needs PySocks.
        from urllib3.contrib.socks import SOCKSProxyManager
    except ImportError:
        raise MissingLibrary("PySocks") from None
    return SOCKSProxyManager(through, **settings)


def _content(response: Any, url: str, largest: int, patience: Callable[[], float] | None) -> bytes:
    chunks, size = [], 0
    try:
        while chunk := _next_piece(response, patience):
            chunks.append(chunk)
            if (size := size + len(chunk)) > largest:
                raise MaintenanceError(
                    f"The reply of {url.partition('?')[0]} is over {largest >> 20} MiB. Check the address."
                )
    except MaintenanceError:
        response.close()
        raise
    response.release_conn()
    return b"".join(chunks)


def _next_piece(response: Any, patience: Callable[[], float] | None) -> bytes:
    if patience is None:
        return bytes(response.read(_CHUNK))
    if not response.isclosed():
        seconds = patience()
        if open_socket := getattr(response.connection, "sock", None):
            open_socket.settimeout(seconds)
    return bytes(response.read1(_CHUNK))


def _date(text: str) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
