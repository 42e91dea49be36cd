"""Which proxy leads to an address: kubectl's rule, for every system that we call."""

from __future__ import annotations

import base64
import contextlib
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies

from .._core.errors import MaintenanceError
from .._core.run import Run
from .urls import with_scheme

_SCHEMES = ("http", "https", "socks4", "socks4a", "socks5", "socks5h")
_HOW_TO_WRITE = "Write it as http://USER:PASSWORD@HOST:PORT, with any / \\ ? # [ or ] in the login percent-encoded."
_LOOPBACK = ("localhost", "127.0.0.0/8", "::1")


def chosen(url: str, run: Run, named: str | None = None) -> str:
    """The proxy that is `named`, whatever no_proxy says, or else the environment's. Empty for none."""
    if not (address := (named or from_environment(url)).strip()):
        return ""
    # The libraries' errors quote the part that they cannot parse, which may be the password.
    with contextlib.suppress(ValueError):
        parts = urlsplit(with_scheme(address, "http"))
        if _has_plain_login(address) and parts.scheme in _SCHEMES and parts.hostname and parts.port != 0:
            run.hide(parts.password, unquote(parts.password or ""), _login(parts.geturl()))
            return parts.geturl().rstrip("/")
    source = "The proxy that is set" if named else f"The proxy in {urlsplit(url).scheme}_proxy"
    raise MaintenanceError(f"{source} cannot be used. {_HOW_TO_WRITE}")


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


def _has_plain_login(address: str) -> bool:
    """Otherwise a part of the login passes for the host or the path, and errors would show it."""
    return not set("/\\?#[]") & set(address.split("://", 1)[-1].rpartition("@")[0])


def login_headers(address: str) -> dict[str, str]:
    """urllib3 takes the login from the address for a SOCKS proxy only."""
    return {"Proxy-Authorization": f"Basic {login}"} if (login := _login(address)) else {}


def _login(address: str) -> str:
    if not (parts := urlsplit(address)).username:
        return ""
    return base64.b64encode(f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()).decode()
