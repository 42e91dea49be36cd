"""Just enough of rtnetlink to list links, addresses and routes, and to send them back."""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Iterator

NEW_LINK, NEW_ADDRESS, DELETE_ADDRESS, NEW_ROUTE, NEW_NEIGHBOUR = 16, 20, 21, 24, 28
REPLACE, CREATE, APPEND = 0x100, 0x400, 0x800
_HEADER = struct.Struct("IHHII")
_ATTRIBUTE = struct.Struct("HH")
_REQUEST, _ACKNOWLEDGE, _DUMP = 0x1, 0x4, 0x300
_ERROR, _DONE = 2, 3
_TYPE_BITS = 0x3FFF


def dump(kind: int) -> list[bytes]:
    """Every object of a NEW_ kind, each as the body of the request that would make it."""
    return _exchange(kind + 2, _DUMP, bytes(4))


def send(kind: int, body: bytes, flags: int = 0) -> None:
    _exchange(kind, _ACKNOWLEDGE | flags, body)


def attempt(kind: int, body: bytes, flags: int = 0) -> bool:
    """Whether the request was carried out, or what it makes was there already."""
    try:
        send(kind, body, flags)
    except OSError as error:
        return isinstance(error, FileExistsError)
    return True


def attributes(data: bytes) -> dict[int, bytes]:
    found = {}
    offset = 0
    while offset + _ATTRIBUTE.size <= len(data):
        length, kind = _ATTRIBUTE.unpack_from(data, offset)
        found[kind & _TYPE_BITS] = data[offset + _ATTRIBUTE.size : offset + length]
        offset += aligned(max(length, _ATTRIBUTE.size))
    return found


def packed(values: dict[int, bytes]) -> bytes:
    return b"".join(
        _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value.ljust(aligned(len(value)), b"\0")
        for kind, value in values.items()
    )


def number(data: bytes) -> int:
    return int(struct.unpack_from("i", data)[0])


def aligned(length: int) -> int:
    return (length + 3) & ~3


def _exchange(kind: int, flags: int, body: bytes) -> list[bytes]:
    found = []
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.settimeout(30)
        kernel.send(_HEADER.pack(_HEADER.size + len(body), kind, _REQUEST | flags, 1, 0) + body)
        for answer, data in _answers(kernel):
            if answer in (_ERROR, _DONE):
                if code := -number(data):
                    raise OSError(code, os.strerror(code))
                break
            found.append(data)
    return found


def _answers(kernel: socket.socket) -> Iterator[tuple[int, bytes]]:
    while True:
        data = kernel.recv(2**18)
        offset = 0
        while offset < len(data):
            length, kind = _HEADER.unpack_from(data, offset)[:2]
            yield kind, data[offset + _HEADER.size : offset + length]
            offset += aligned(length)
