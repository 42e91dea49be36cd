"""The login in a proxy's address, which urllib3 takes by itself for a SOCKS proxy only."""

from __future__ import annotations

import base64
from urllib.parse import unquote, urlsplit

from .._core.run import Run

HOW_TO_WRITE = "Write it as http://USER:PASSWORD@HOST:PORT, with any / ? # [ or ] in the login percent-encoded."


def has_plain_login(address: str) -> bool:
    """Otherwise a part of the login passes for the host or the path, and errors would show it."""
    return not set("/?#[]") & set(address.split("://", 1)[-1].rpartition("@")[0])


def login_headers(address: str, run: Run) -> dict[str, str]:
    parts = urlsplit(address)
    if not (parts.username and parts.scheme.startswith("http")):
        return {}
    password = unquote(parts.password or "")
    login = base64.b64encode(f"{unquote(parts.username)}:{password}".encode()).decode()
    run.hide(parts.password, password, login)
    return {"Proxy-Authorization": f"Basic {login}"}
