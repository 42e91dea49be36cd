"""A BMC's address, in any of Metal3's forms or as a plain URL."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from ..._core.errors import MaintenanceError
from ..urls import with_scheme

REDFISH_SCHEMES = (
    "redfish",
    "redfish-virtualmedia",
    "redfish-uefihttp",
    "idrac-redfish",
    "idrac-virtualmedia",
    "ilo5-redfish",
    "ilo5-virtualmedia",
)
IPMI_SCHEMES = ("ipmi", "libvirt")
PRIVILEGES = {"CALLBACK": 1, "USER": 2, "OPERATOR": 3, "ADMINISTRATOR": 4}
LONGEST = 2048
_PORTS = {"ipmi": 623, "http": 80, "https": 443}
_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f.]*:[0-9a-f:.]+(%[\w.-]+)?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Address:
    # ipmi, http or https.
    transport: str
    host: str
    port: int
    # The path of the Redfish system, where one was named.
    system: str = ""
    privilege: int = PRIVILEGES["ADMINISTRATOR"]

    @property
    def origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.transport}://{host}" + ("" if self.port == _PORTS[self.transport] else f":{self.port}")

    def __str__(self) -> str:
        return self.origin + self.system


def parse(text: str) -> Address:
    text = text.strip()
    # Neither of these two is quoted back: one is too long, and the other holds a password.
    if len(text) > LONGEST:
        raise MaintenanceError(f"The BMC's address is longer than {LONGEST} characters. Check the variable.")
    if "@" in text:
        raise MaintenanceError("The BMC's address holds a login. Give that as username and password instead.")
    if not text.isprintable() or " " in text:
        raise _malformed(text, "it holds a space or a control character")
    try:
        url = urlsplit(with_scheme(text, "ipmi"))
        host, port = url.hostname or "", url.port
    except ValueError:
        raise _malformed(text, "its host or port is malformed (an IPv6 address goes in brackets)") from None
    if not _HOST.fullmatch(host) or port == 0:
        raise _malformed(text, "it has no valid host and port")
    path = url.path.rstrip("/")
    if url.scheme in IPMI_SCHEMES:
        if path and url.scheme == "ipmi":
            raise _malformed(text, "it has a path, but means IPMI, as any address without a scheme does")
        level = parse_qs(url.query).get("privilegelevel", ["ADMINISTRATOR"])[-1].upper()
        if level not in PRIVILEGES:
            raise _malformed(text, f"privilegelevel is none of {', '.join(PRIVILEGES)}")
        return Address("ipmi", host, port or _PORTS["ipmi"], privilege=PRIVILEGES[level])
    driver, plus, transport = url.scheme.partition("+")
    if url.scheme in ("http", "https"):
        transport = url.scheme
    elif driver not in REDFISH_SCHEMES or (plus and transport not in ("http", "https")):
        raise _malformed(text, f"its scheme is none of https, {', '.join(REDFISH_SCHEMES + IPMI_SCHEMES)}")
    transport = transport or "https"
    unnamed = path in ("", "/redfish", "/redfish/v1", "/redfish/v1/Systems")
    return Address(transport, host, port or _PORTS[transport], "" if unnamed else path)


def _malformed(text: str, cause: str) -> MaintenanceError:
    return MaintenanceError(
        f"Cannot use {text!r} as a BMC's address: {cause}. "
        "Write it as https://HOST, redfish://HOST/redfish/v1/Systems/ID or ipmi://HOST."
    )
