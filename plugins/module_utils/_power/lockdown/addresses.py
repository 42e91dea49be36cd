"""The host's addresses, and giving them back without taking one that has moved to another machine."""

from __future__ import annotations

import contextlib
import select
import socket
import struct
import time
from typing import NamedTuple

from . import netlink

_HEADER = struct.Struct("BBBBi")
_ADDRESS, _LOCAL, _FLAGS = 1, 2, 8
_NO_DAD, _DAD_FAILED, _TENTATIVE = 0x02, 0x08, 0x40
_GLOBAL = 0
_ETHERNET, _ARP = 1, 0x0806
_ARP_PACKET = struct.Struct("!HHBBH6s4s6s4s")
_PROBES, _BETWEEN_PROBES = 3, 0.3
# The kernel's check of an IPv6 address begins only when its link has a carrier again.
_DAD_PATIENCE = 15.0


class Address(NamedTuple):
    family: int
    prefix: int
    flags: int
    scope: int
    link: int
    ip: bytes
    # The request that would make it.
    body: bytes

    @property
    def key(self) -> tuple[int, bytes]:
        return self.link, self.ip


def present_addresses() -> list[Address]:
    found = []
    for body in netlink.dump(netlink.NEW_ADDRESS):
        family, prefix, flags, scope, link = _HEADER.unpack_from(body)
        if family in (socket.AF_INET, socket.AF_INET6):
            values = netlink.attributes(body[_HEADER.size :])
            found.append(Address(family, prefix, flags, scope, link, values.get(_LOCAL) or values[_ADDRESS], body))
    return found


def give_back(removed: list[Address]) -> None:
    """Adds them again. An IPv6 address is checked by the kernel, and `settle` acts on what it finds."""
    doubtful: dict[int, set[bytes]] = {}
    for address in removed:
        if address.family != socket.AF_INET:
            netlink.attempt(netlink.NEW_ADDRESS, _with_dad(address), netlink.CREATE)
        elif address.link in doubtful or address.prefix == 32:
            doubtful.setdefault(address.link, set()).add(address.ip)
        else:
            # A link's first address is the host's own, which a router with proxy ARP must not keep from it.
            netlink.attempt(netlink.NEW_ADDRESS, address.body, netlink.CREATE)
            doubtful[address.link] = set()
    free = {(link, ip) for link, ips in doubtful.items() if ips for ip in ips - _answered_for(link, ips)}
    for address in removed:
        if address.key in free:
            netlink.attempt(netlink.NEW_ADDRESS, address.body, netlink.CREATE)


def settle(removed: list[Address]) -> None:
    """Deletes the IPv6 addresses that the kernel finds on another machine, and gives the others their flags back."""
    waiting = {a.key: a for a in removed if a.family == socket.AF_INET6 and a.scope == _GLOBAL}
    deadline = time.monotonic() + _DAD_PATIENCE
    while waiting and time.monotonic() < deadline:
        flags = {address.key: address.flags for address in present_addresses()}
        for key, address in list(waiting.items()):
            if flags.get(key, _DAD_FAILED) & _DAD_FAILED:
                netlink.attempt(netlink.DELETE_ADDRESS, address.body)
            elif flags[key] & _TENTATIVE:
                continue
            elif address.flags & _NO_DAD:
                netlink.attempt(netlink.NEW_ADDRESS, address.body, netlink.REPLACE)
            del waiting[key]
        time.sleep(0.1)


def _with_dad(address: Address) -> bytes:
    """keepalived adds its virtual IP with the check for duplicates turned off."""
    values = netlink.attributes(address.body[_HEADER.size :])
    values[_FLAGS] = struct.pack("i", netlink.number(values.get(_FLAGS, bytes(4))) & ~_NO_DAD)
    header = _HEADER.pack(address.family, address.prefix, address.flags & ~_NO_DAD, address.scope, address.link)
    return header + netlink.packed(values)


def _answered_for(link: int, ips: set[bytes]) -> set[bytes]:
    """Those of these IPv4 addresses that another machine on the link answers an ARP probe for."""
    taken = set()
    with contextlib.suppress(OSError), socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as wire:
        wire.bind((name := socket.if_indextoname(link), _ARP))
        *_, hardware, own = wire.getsockname()
        for _ in range(_PROBES if hardware == _ETHERNET else 0):
            for ip in ips:
                probe = _ARP_PACKET.pack(_ETHERNET, 0x0800, 6, 4, 1, own, bytes(4), bytes(6), ip)
                wire.sendto(probe, (name, _ARP, 0, 0, b"\xff" * 6))
            until = time.monotonic() + _BETWEEN_PROBES
            while (left := until - time.monotonic()) > 0 and select.select([wire], [], [], left)[0]:
                sender, ip = _ARP_PACKET.unpack_from(wire.recv(64).ljust(_ARP_PACKET.size))[5:7]
                if ip in ips and sender != own:
                    taken.add(ip)
    return taken
