"""Which BareMetalHost a node runs on. A wrong match would reset another machine, so a name alone is no proof."""

from __future__ import annotations

from .._clients.kube.kinds import labels_of, name_of, namespace_of
from .._core.data import Json, dig


def machines_of(node: Json, machines: list[Json]) -> list[Json]:
    """Those that the node refers to, or else those that have its host name and one of its addresses."""
    return [machine for machine in machines if _refers_to(node, machine)] or [
        machine for machine in machines if _looks_like(node, machine)
    ]


def _refers_to(node: Json, machine: Json) -> bool:
    scheme, _, path = dig(node, "spec", "providerID", default="").partition("://")
    parts = path.strip("/").split("/") if scheme in ("metal3", "baremetalhost") else []
    uid = machine["metadata"]["uid"]
    named = parts[:2] == [namespace_of(machine), name_of(machine)]
    return named or parts == [uid] or labels_of(node).get("metal3.io/uuid") == uid


def _looks_like(node: Json, machine: Json) -> bool:
    hostname = dig(machine, "status", "hardware", "hostname") or name_of(machine)
    if hostname.partition(".")[0] != name_of(node).partition(".")[0]:
        return False
    addresses = {item.get("address") for item in dig(node, "status", "addresses", default=())}
    return any(nic.get("ip") in addresses for nic in dig(machine, "status", "hardware", "nics", default=()))
