"""Which proxy leads to an address, and its login, which urllib3 takes by itself for a SOCKS proxy only."""

from __future__ import annotations

import base64
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies

from .._core.run import Run

HOW_TO_WRITE = "Write it as http://USER:PASSWORD@HOST:PORT, with any / \\ ? # [ or ] in the login percent-encoded."
_LOOPBACK = ("localhost", "127.0.0.0/8", "::1")


def from_environment(url: str) -> str:
    """Empty for a host that kubectl would reach directly: one on loopback, or one that no_proxy names."""
    parts, proxies = urlsplit(url), getproxies()
    host, port = parts.hostname or "", parts.port or (80 if parts.scheme == "http" else 443)
    rules = [*_LOOPBACK, *proxies.get("no", "").lower().split(",")]
    return "" if any(_exempts(rule.strip(), host, port) for rule in rules) else proxies.get(parts.scheme, "")


def _exempts(rule: str, host: str, port: int) -> bool:
    if rule == "*":
        return True
    # In a bare IPv6 address the last part is no port.
    if rule.count(":") == 1 or "]:" in rule:
        rule = rule.removesuffix(f":{port}")
    try:
        return ip_address(host) in ip_network(rule.strip("[]"), strict=False)
    except ValueError:
        return bool(domain := rule.lstrip("*.")) and f".{host}".endswith(f".{domain}")


def has_plain_login(address: str) -> bool:
    """Otherwise a part of the login passes for the host or the path, and errors would show it."""
    return not set("/\\?#[]") & set(address.split("://", 1)[-1].rpartition("@")[0])


def login_headers(address: str, run: Run) -> dict[str, str]:
    parts = urlsplit(address)
    if not (parts.username and parts.scheme.startswith("http")):
        return {}
    password = unquote(parts.password or "")
    login = base64.b64encode(f"{unquote(parts.username)}:{password}".encode()).decode()
    run.hide(parts.password, password, login)
    return {"Proxy-Authorization": f"Basic {login}"}
