"""JSON over HTTP with a token or basic authentication, for the systems around a cluster."""

from __future__ import annotations

import base64
import json
import os
import ssl
import warnings
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from .._core.data import Json
from .._core.errors import MaintenanceError, MissingLibrary
from .._core.run import Run

try:
    import urllib3

    INSTALLED = True
except ImportError:
    INSTALLED = False

ACCESS_OPTIONS: Json = {
    "token": {"type": "str", "no_log": True},
    "username": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "validate_certs": {"type": "bool"},
    "ca_cert": {"type": "path"},
    "client_cert": {"type": "path"},
    "client_key": {"type": "path", "no_log": False},
}
CREDENTIALS = ("token", "username", "password")
TLS_OPTIONS = tuple(name for name in ACCESS_OPTIONS if name not in CREDENTIALS)
LARGEST_REPLY = 2**30
_TRIES = 4
_INVITED_TRIES = 20
_BUSY = (429, 502, 503, 504)


class HttpError(MaintenanceError):
    def __init__(self, message: str, code: int, said: str) -> None:
        super().__init__(message)
        self.code = code
        self.said = said


def prefixed_options(prefix: str) -> Json:
    return {f"{prefix}_url": {"type": "str"}} | {f"{prefix}_{name}": spec for name, spec in ACCESS_OPTIONS.items()}


def access(options: Json, prefix: str) -> Json:
    """The options of one system. With no credential among them, PREFIX_TOKEN and its like are used."""
    given = {name: options.get(f"{prefix}_{name}") for name in ACCESS_OPTIONS}
    if not any(given[name] for name in CREDENTIALS):
        given |= {name: os.environ.get(f"{prefix}_{name}".upper()) for name in CREDENTIALS}
    return given


def checked_url(url: str, option: str, query: bool = False) -> str:
    url = url.strip()
    if "?" in url and not query:
        raise MaintenanceError(f"{option} has a query. Give the root alone, and a credential in its own option.")
    if "@" in url.partition("://")[2].partition("/")[0]:
        raise MaintenanceError(f"{option} holds a credential. Give it in the username and password options instead.")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and len(url.split()) == 1:
            return url
    except ValueError:
        pass
    raise MaintenanceError(
        f"{option} is {url.partition('?')[0].rpartition('@')[2][:200]!r}. Write it as https://host:port."
    )


class Endpoint:
    """One system. `prefix` begins the names of its options, for the remedies."""

    def __init__(self, title: str, prefix: str, settings: Json, run: Run) -> None:
        if not INSTALLED:
            raise MissingLibrary("urllib3")
        self.title = title
        self.run = run
        self.authorization = self.basic = None
        self._prefix = prefix
        self._skew = timedelta()
        if token := (settings.get("token") or "").strip():
            run.hide(token)
            if not (token.isascii() and token.isprintable()):
                raise MaintenanceError(f"{prefix}token holds a line break or an accented character. Paste it again.")
            self.authorization = f"Bearer {token}"
        elif settings.get("username") or settings.get("password"):
            if not (settings.get("username") and settings.get("password")):
                raise MaintenanceError(f"{title} needs both {prefix}username and {prefix}password. Set the other.")
            pair = base64.b64encode(f"{settings['username']}:{settings['password']}".encode()).decode()
            run.hide(settings["password"], pair)
            self.authorization = self.basic = f"Basic {pair}"
        self._settings = settings
        self._pools: dict[bool, Any] = {}

    @property
    def skew(self) -> timedelta:
        """How far the server's clock is ahead of ours, to within a second or two."""
        return self._skew

    def request(self, method: str, url: str, body: Any = None, *, reads: bool = False) -> Any:
        """A write is sent once, since it may have happened even when no answer came."""
        reads = reads or method == "GET"
        if not reads and self.run.check_mode:
            raise AssertionError(f"{method} {url} in check mode")
        attempt = 0
        while True:
            attempt += 1
            self.run.guard()
            last = attempt >= _TRIES or self.run.remaining() <= 0
            pause = 0.1 * 2 ** min(attempt, _TRIES)
            try:
                code, data, retry_after = self._send(method, url, body)
            except (urllib3.exceptions.HTTPError, OSError) as error:
                if last or not reads or "CERTIFICATE" in str(error):
                    raise self._unreachable(url, error) from None
            else:
                if retry_after is not None:
                    pause = max(pause, retry_after)
                    last = attempt >= _INVITED_TRIES or pause >= self.run.remaining()
                if last or not (code == 429 or (reads and code in _BUSY)):
                    return self._answer(method, url, code, data)
                if retry_after:
                    self.run.say(f"waiting {pause:.0f} s, as {self.title} asks")
            self.run.sleep(pause)

    def unexpected(self, url: str) -> MaintenanceError:
        return MaintenanceError(f"{url} does not answer like {self.title}. Check the address.")

    def _send(self, method: str, url: str, body: Any) -> tuple[int, bytes, float | None]:
        headers = {
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": "edgeops.maintenance",
        }
        patience = max(self.run.remaining(), 2.0)
        response = self._pool(url.lower().startswith("https")).urlopen(
            method,
            url,
            body=None if body is None else json.dumps(body).encode(),
            headers=headers | ({"Authorization": self.authorization} if self.authorization else {}),
            timeout=urllib3.Timeout(connect=min(5.0, patience), read=min(120.0, patience)),
            retries=False,
            redirect=False,
            preload_content=False,
        )
        try:
            self._skew = parsedate_to_datetime(response.headers.get("Date", "")) - datetime.now(UTC)
        except (ValueError, TypeError):
            self._skew = timedelta()
        data = bytearray()
        for chunk in response.stream(2**22):
            data += chunk
            if len(data) > LARGEST_REPLY:
                raise MaintenanceError(f"The reply of {url} is over 1 GiB. Check the address.")
        response.release_conn()
        return response.status, bytes(data), self._seconds_until(response.headers.get("Retry-After", "").strip())

    def _seconds_until(self, retry_after: str) -> float | None:
        """The header holds seconds, or a date on the server's clock."""
        if retry_after.isdecimal():
            return float(retry_after)
        try:
            return max((parsedate_to_datetime(retry_after) - datetime.now(UTC) - self._skew).total_seconds(), 0)
        except (ValueError, TypeError, OverflowError):
            return None

    def _pool(self, secure: bool) -> Any:
        if secure not in self._pools:
            self._pools[secure] = urllib3.PoolManager(ssl_context=self._tls()) if secure else urllib3.PoolManager()
            self.run.cleanup.callback(self._pools[secure].clear)
        return self._pools[secure]

    def _tls(self) -> ssl.SSLContext:
        option = "ca_cert"
        try:
            context = ssl.create_default_context(cafile=self._settings.get("ca_cert"))
            if self._settings.get("client_cert"):
                option = "client_cert or its key"
                context.load_cert_chain(self._settings["client_cert"], self._settings.get("client_key"), password="")
        except OSError as error:
            raise MaintenanceError(
                f"Cannot use {self._prefix}{option}: {error.strerror}. Give the path of a PEM file."
            ) from None
        if self._settings.get("validate_certs") is False:
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context

    def _unreachable(self, url: str, error: BaseException) -> MaintenanceError:
        cause = str(error).rpartition(">: ")[2]
        untrusted = "CERTIFICATE_VERIFY_FAILED" in cause
        remedy = f"Give its CA as {self._prefix}ca_cert." if untrusted else "Check the address and the network."
        return MaintenanceError(f"Cannot reach {self.title} at {url}: {cause}. {remedy}")

    def _answer(self, method: str, url: str, code: int, data: bytes) -> Any:
        if code >= 300:
            said = " ".join(data[:400].decode(errors="replace").split())
            remedy = "Check the address, and that system's log."
            if code in (401, 403):
                remedy = f"Check {self._prefix}token, or {self._prefix}username and {self._prefix}password."
            elif code == 429:
                remedy = "It limits requests: run this again later, or with a longer timeout."
            raise HttpError(f"{self.title} answered {code} to {method} {url}: {said}. {remedy}", code, said)
        try:
            return json.loads(data) if data.strip() else None
        except (ValueError, RecursionError):
            raise self.unexpected(url) from None
