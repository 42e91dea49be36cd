"""A URL that must answer 2xx."""

from __future__ import annotations

from functools import partial
from urllib.parse import unquote, urlsplit

from .._clients.http import Endpoint
from .._clients.session import NoAnswer, Session, tls_context
from .._core.data import Json
from .._core.errors import Finding
from .._core.run import Run
from .checks import shown_url
from .probe import REQUEST_TIMEOUT, Lost, Polled


def url_probe(check: Json, run: Run) -> Polled:
    parts, subject = urlsplit(check["url"]), f"URL {shown_url(check['url'])}"
    login = {"username": unquote(parts.username or ""), "password": unquote(parts.password or "")}
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
    # A new connection each time, as the one that is kept says nothing of whether others can still connect.
    headers = [("Accept", "*/*"), ("Connection", "close")]
    if authorization := Endpoint(subject, "", login | check, run).authorization:
        headers.append(("Authorization", authorization))
    trust = check.get("ca_cert"), check.get("validate_certs", True)
    session = Session(run, partial(tls_context, subject, *trust, check.get("client_cert"), check.get("client_key")))

    def ask() -> list[Finding]:
        try:
            reply = session.send("GET", url, headers=headers, timeout=REQUEST_TIMEOUT, stream=True)
        except NoAnswer as error:
            cause = str(error).replace(f"?{parts.query}", "?...") if parts.query else error
            raise Lost(f"It cannot be reached: {cause}. {error.remedy('ca_cert')}") from None
        if reply.stream:
            reply.stream.close()
        if 200 <= reply.status < 300:
            return []
        return [Finding("unhealthy", subject, f"It answers {reply.status}.", _remedy(reply.status))]

    return Polled(subject, ask, run)


def _remedy(status: int) -> str:
    if status in (401, 403):
        return "Give the check a valid token, or a username and a password."
    if status < 400:
        return "A redirect is not followed, as it may lead to a login page. Give the final address."
    return "Repair that service, or correct the check."
