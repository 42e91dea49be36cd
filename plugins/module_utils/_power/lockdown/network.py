"""Silencing the host's network, and bringing it back as it was."""

from __future__ import annotations

import contextlib
import socket
import struct
import time
from pathlib import Path
from typing import NamedTuple

from . import addresses, netlink
from .identity import LockdownError

_LINK = struct.Struct("BxHiII")
_UP, _LOOPBACK = 0x1, 0x8
_NAME, _PARENT, _MASTER, _INFO, _KIND, _OTHER_NAMESPACE = 3, 5, 10, 18, 1, 37
_ROUTE = struct.Struct("8BI")
_MULTIPATH, _CACHE_INFO, _NEXT_HOP_ID, _ON_LINK, _LOCAL_TABLE = 9, 12, 30, 0x4, 255
_NEIGHBOUR = struct.Struct("BxxxiHBB")
_PERMANENT = 0x80
_FAMILIES = (socket.AF_INET, socket.AF_INET6)
# An IPv6 address is unusable as a route's source until it has been checked for duplicates.
_ROUTE_PATIENCE = 10.0


class Link(NamedTuple):
    number: int
    name: str
    up: bool = True
    loopback: bool = False
    physical: bool = True
    # The link that it is a VLAN or the like of, and the bond or bridge that it is a port of.
    parent: int = 0
    master: int = 0


class Cut(NamedTuple):
    down: list[Link]
    # These stay up, and lose their addresses.
    stripped: list[Link]


def present_links() -> list[Link]:
    links = []
    for body in netlink.dump(netlink.NEW_LINK):
        index, flags = _LINK.unpack_from(body)[2:4]
        found = netlink.attributes(body[_LINK.size :])
        kind = netlink.attributes(found.get(_INFO, b"")).get(_KIND, b"")
        # A veth names its peer there, which it is not built on.
        parent = 0 if _OTHER_NAMESPACE in found or kind == b"veth\0" else netlink.number(found.get(_PARENT, bytes(4)))
        name = found[_NAME].rstrip(b"\0").decode(errors="replace")
        master = netlink.number(found.get(_MASTER, bytes(4)))
        links.append(Link(index, name, bool(flags & _UP), bool(flags & _LOOPBACK), not kind, parent, master))
    return links


def plan_cut(links: list[Link], named: list[str] | None, kept: list[str]) -> Cut:
    usable = [link for link in links if not link.loopback]
    known = [link.name for link in usable]
    if unknown := [name for name in (named or []) + kept if name not in known]:
        raise LockdownError(f"The host has no link {', '.join(unknown)} to act on. It has: {', '.join(known[:32])}.")
    if both := sorted(set(named or ()) & set(kept)):
        raise LockdownError(f"{', '.join(both)} is in both links and keep_links. Name it in one of them.")
    live = [link for link in usable if link.up]
    # A bond or bridge that is to stay up needs its ports, and a VLAN its parent.
    needed = _reached(usable, {link.number for link in usable if link.name in kept}, upwards=False)
    above = _reached(usable, needed, upwards=True)
    if named is None:
        chosen = [link for link in live if link.physical] or live
        down = [link for link in chosen if link.number not in above]
    else:
        down = [link for link in live if link.name in named]
        if carriers := [link.name for link in down if link.number in needed]:
            raise LockdownError(f"A link in keep_links runs over {', '.join(carriers)}. Leave that out of links.")
    return Cut(down, [link for link in live if link.number in above and link not in down])


def _reached(links: list[Link], start: set[int], upwards: bool) -> set[int]:
    layers = [(link.parent, link.number) for link in links if link.parent]
    layers += [(link.number, link.master) for link in links if link.master]
    steps = layers if upwards else [(upper, lower) for lower, upper in layers]
    found = set(start)
    while more := {end for begin, end in steps if begin in found} - found:
        found |= more
    return found


class Network:
    """The network as it is when this is made, and the cut that silences it."""

    def __init__(self, cut: Cut) -> None:
        self._cut = cut
        self._stripped = {link.number for link in cut.stripped}
        self._links = [link for link in present_links() if link.up]
        self._addresses = addresses.present_addresses()
        self._removed: list[addresses.Address] = []
        self._accept_ra: dict[Path, str] = {}
        self._routes = _routes()
        self._neighbours = [
            body
            for body in netlink.dump(netlink.NEW_NEIGHBOUR)
            if body[0] in _FAMILIES and _NEIGHBOUR.unpack_from(body)[2] & _PERMANENT
        ]

    def silence(self) -> None:
        """What fails here is noticed by the controller, which finds that the host still answers."""
        for link in self._cut.stripped:
            # A router's next advertisement would give the link an address again.
            setting = Path("/proc/sys/net/ipv6/conf", link.name, "accept_ra")
            with contextlib.suppress(OSError):
                self._accept_ra[setting] = setting.read_text()
                setting.write_text("0")
        self._removed = [address for address in self._addresses if address.link in self._stripped]
        self.keep_silent()
        # An IPv4 address outlasts its link going down. So if one goes, its owner has given it up, as keepalived does.
        left = {address.key for address in (*addresses.present_addresses(), *self._removed)}
        self._removed += [a for a in self._addresses if a.family == socket.AF_INET6 and a.key not in left]

    def keep_silent(self) -> None:
        """Undoes what a network manager or a DHCP client has brought back."""
        for address in addresses.present_addresses():
            if address.link in self._stripped:
                netlink.attempt(netlink.DELETE_ADDRESS, address.body)
        for link in self._cut.down:
            netlink.attempt(netlink.NEW_LINK, _LINK.pack(0, 0, link.number, 0, _UP))

    def restore(self) -> int:
        """Puts back what the cut has removed. The answer is the number of routes that it could not."""
        for setting, value in self._accept_ra.items():
            with contextlib.suppress(OSError):
                setting.write_text(value)
        # Twice, since a VLAN cannot come up before its parent.
        for link in self._links * 2:
            netlink.attempt(netlink.NEW_LINK, _LINK.pack(0, 0, link.number, _UP, _UP))
        addresses.give_back(self._removed)
        for body in self._neighbours:
            netlink.attempt(netlink.NEW_NEIGHBOUR, body, netlink.CREATE)
        present = set(_routes())
        missing = [route for route in self._routes if route not in present]
        deadline = time.monotonic() + _ROUTE_PATIENCE
        # A route through a gateway only goes in once the route to that gateway has.
        while missing and time.monotonic() < deadline:
            missing = [r for r in missing if not netlink.attempt(netlink.NEW_ROUTE, r, netlink.CREATE | netlink.APPEND)]
            time.sleep(0.1 if missing else 0)
        addresses.settle(self._removed)
        return len(missing)


def _routes() -> list[bytes]:
    """The routes as requests, without the kernel's remarks on them, which it would not take back."""
    routes = []
    for body in netlink.dump(netlink.NEW_ROUTE):
        *header, flags = _ROUTE.unpack_from(body)
        found = netlink.attributes(body[_ROUTE.size :])
        expires = netlink.number(found.pop(_CACHE_INFO, bytes(12))[8:])
        # Those that expire come from router advertisements, and come again.
        if header[0] not in _FAMILIES or header[4] == _LOCAL_TABLE or expires:
            continue
        found.pop(_NEXT_HOP_ID, None)
        if _MULTIPATH in found:
            found[_MULTIPATH] = _plain_hops(found[_MULTIPATH])
        routes.append(_ROUTE.pack(*header, flags & _ON_LINK) + netlink.packed(found))
    return routes


def _plain_hops(data: bytes) -> bytes:
    hops = bytearray(data)
    offset = 0
    while offset < len(hops):
        hops[offset + 2] &= _ON_LINK
        offset += netlink.aligned(struct.unpack_from("H", hops, offset)[0])
    return bytes(hops)
