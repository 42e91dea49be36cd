"""The site's network: one bridge, in a namespace that has no link to this machine's."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ..guest_image import run
from .boot import NEW_NETWORK, call

BRIDGE = "site"
# The bridge's own address. The tests, Ansible, the mirror and the load balancer are there.
GATEWAY = "192.0.2.1"
MIRROR_PORT = 5000
REGISTRY = f"{GATEWAY}:{MIRROR_PORT}"
MIRROR = f"http://{REGISTRY}"
PODS = "10.244.0.0/16"
SERVERS = ("node-a", "node-b", "node-c")
WORKER = "worker"
NUMBERS = {name: number for number, name in enumerate((*SERVERS, WORKER), start=11)}


def address_of(name: str) -> str:
    return f"192.0.2.{NUMBERS[name]}"


def pods_of(name: str) -> str:
    return f"10.244.{NUMBERS[name]}.0/24"


@contextlib.contextmanager
def site_network() -> Iterator[None]:
    """Moves this thread there, with the threads and processes that it starts meanwhile."""
    with open("/proc/thread-self/ns/net") as outside:
        call("unshare", NEW_NETWORK)
        try:
            ip(
                "link set lo up",
                f"link add {BRIDGE} address 02:00:00:00:00:01 up type bridge",
                f"address add {GATEWAY}/24 dev {BRIDGE}",
            )
            yield
        finally:
            call("setns", outside.fileno(), NEW_NETWORK)


def ip(*commands: str) -> None:
    run("ip", "-batch", "-", text="\n".join(commands))
