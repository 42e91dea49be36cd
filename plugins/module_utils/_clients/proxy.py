"""Which proxy leads to an address, and its login, which urllib3 takes by itself for a SOCKS proxy only."""

from __future__ import annotations

import base64
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from .._core.run import Run

HOW_TO_WRITE = "Write it as http://USER:PASSWORD@HOST:PORT, with any / ? # [ or ] in the login percent-encoded."


def from_environment(url: str) -> str:
    """Empty where no_proxy exempts the host: by name or, which urllib does not know, by network."""
    parts, proxies = urlsplit(url), getproxies()
    networks = proxies.get("no", "").split(",")
    if proxy_bypass(parts.netloc.rpartition("@")[2]) or any(_holds(network, parts.hostname) for network in networks):
        return ""
    return proxies.get(parts.scheme, "")


def _holds(network: str, host: str | None) -> bool:
    try:
        return ip_address(host or "") in ip_network(network.strip(), strict=False)
    except ValueError:
        return False


def with_scheme(address: str) -> str:
    return address if "://" in address else f"http://{address.strip()}"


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
