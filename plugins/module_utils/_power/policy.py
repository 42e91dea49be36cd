"""Who says that a machine must not be powered off. Any one voice is enough."""

from __future__ import annotations

from .._clients.bmc import address as addresses
from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, Kind, annotations_of, name_of, namespace_of
from .._core.data import Json, dig
from .._core.errors import MaintenanceError
from .._core.records import PREFIX
from .metal3 import machines_of

ANNOTATION = PREFIX + "disable-power-off"
BARE_METAL_HOST = Kind("metal3.io/v1alpha1", "BareMetalHost", "baremetalhosts")


def forbids_power_off(options: Json, cluster: Cluster | None, node: Json | None) -> str:
    """The source that forbids it, or nothing if the user has allowed it and no source objects."""
    bmc = options["bmc"] or {}
    said = [flag for flag in (options["disable_power_off"], bmc.get("disable_power_off")) if flag is not None]
    if not said or any(said):
        return "disable_power_off"
    if cluster is None or node is None:
        return ""
    # A mistyped value must not be what strands a machine.
    if annotations_of(node).get(ANNOTATION, "false").strip().lower() != "false":
        return f"the annotation {ANNOTATION} of {NODE.label(name_of(node))}"
    for host in cluster.list(BARE_METAL_HOST):
        if not dig(host, "spec", "disablePowerOff"):
            continue
        if machines_of(node, [host]) or describes(host, node, bmc.get("address", "")):
            return f"spec.disablePowerOff of {BARE_METAL_HOST.label(name_of(host), namespace_of(host))}"
    return ""


def describes(host: Json, node: Json, address: str) -> bool:
    """Whether a BareMetalHost is this node's machine. A doubtful match errs towards keeping the power on."""
    names = (name_of(host), dig(host, "status", "hardware", "hostname", default=""))
    if name_of(node).partition(".")[0] in (name.partition(".")[0] for name in names):
        return True
    if f"/{namespace_of(host)}/{name_of(host)}/" in dig(node, "spec", "providerID", default=""):
        return True
    try:
        ours, theirs = addresses.parse(address), addresses.parse(dig(host, "spec", "bmc", "address", default=""))
    except MaintenanceError:
        return False
    if ours.transport != theirs.transport:
        return ours.host == theirs.host
    return ours.origin == theirs.origin and (ours.system == theirs.system or not (ours.system and theirs.system))
