"""JSON over HTTP with a token or basic authentication, for the systems around a cluster."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from .._core.data import Json
from .._core.errors import MaintenanceError
from .._core.run import Run
from .session import NoAnswer, Reply, Session, tls_context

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
_TRIES = 4
_INVITED_TRIES = 20
_BUSY = (429, 502, 503, 504)
# What Mimir and Cortex answer.
_NO_TENANT = "no org id"


class HttpError(MaintenanceError):
    def __init__(self, message: str, code: int, said: str) -> None:
        super().__init__(message)
        self.code = code
        self.said = said


def prefixed_options(prefix: str) -> Json:
    return {f"{prefix}_url": {"type": "str"}} | {f"{prefix}_{name}": spec for name, spec in ACCESS_OPTIONS.items()}


def access(options: Json, prefix: str) -> Json:
    """The options of one system. With no credential among them, PREFIX_TOKEN and its like are used.

    PREFIX_withheld forbids that. It holds the reason, which is the remedy if the system wants a login.
    """
    given = {name: options.get(f"{prefix}_{name}") for name in ACCESS_OPTIONS}
    if withheld := options.get(f"{prefix}_withheld"):
        return given | {"withheld": withheld}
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

    def __init__(
        self, title: str, prefix: str, settings: Json, run: Run, headers: Mapping[str, str] | None = None
    ) -> None:
        self.title = title
        self.run = run
        self.authorization = self.basic = None
        self._prefix = prefix
        self._headers = headers or {}
        self._withheld = settings.get("withheld")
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
        trust = settings.get("ca_cert"), settings.get("validate_certs") is not False
        tls = partial(tls_context, title, *trust, settings.get("client_cert"), settings.get("client_key"))
        self._session = Session(run, tls)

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
                reply = self._send(method, url, body)
            except NoAnswer as error:
                if last or not reads or error.untrusted:
                    remedy = " ".join(filter(None, (error.remedy(f"{self._prefix}ca_cert"), self._withheld)))
                    raise MaintenanceError(f"Cannot reach {self.title} at {url}: {error}. {remedy}") from None
            else:
                code, retry_after = reply.status, reply.retry_after
                if retry_after is not None:
                    pause = max(pause, retry_after)
                    last = attempt >= _INVITED_TRIES or pause >= self.run.remaining()
                if last or not (code == 429 or (reads and code in _BUSY)):
                    return self._answer(method, url, code, reply.data)
                if retry_after:
                    self.run.say(f"waiting {pause:.0f} s, as {self.title} asks")
            self.run.sleep(pause)

    def unexpected(self, url: str) -> MaintenanceError:
        return MaintenanceError(f"{url} does not answer like {self.title}. Check the address.")

    def _send(self, method: str, url: str, body: Any) -> Reply:
        headers = [("Authorization", self.authorization)] if self.authorization else []
        headers += self._headers.items()
        reply = self._session.send(method, url, body, headers, timeout=min(120.0, max(self.run.remaining(), 2.0)))
        self._skew = reply.sent_at - datetime.now(UTC) if reply.sent_at else timedelta()
        return reply

    def _answer(self, method: str, url: str, code: int, data: bytes) -> Any:
        if code >= 300:
            said = " ".join(data[:400].decode(errors="replace").split())
            remedy = "Check the address, and that system's log."
            if code == 401 and said == _NO_TENANT:
                remedy = f"Set {self._prefix}tenant."
            elif self._withheld and code < 404:
                remedy = self._withheld
            elif code in (401, 403):
                remedy = f"Check {self._prefix}token, or {self._prefix}username and {self._prefix}password."
            elif code == 429:
                remedy = "It limits requests: run this again later, or with a longer timeout."
            raise HttpError(f"{self.title} answered {code} to {method} {url}: {said}. {remedy}", code, said)
        try:
            return json.loads(data) if data.strip() else None
        except (ValueError, RecursionError):
            raise self.unexpected(url) from None
