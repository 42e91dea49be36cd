"""The site of the demo: two nodes and a witness, with BMCs, VMs of all four strategies, and pods under a budget."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

from . import manifests
from .api import Json
from .redfish import RedfishBmc
from .site import Site

VMS = {
    "router": "Migrate",
    "scratch": "Shutdown",
    "licence-server": "ShutdownAndRestartAfterEnable",
    "camera-gpu": "ShutdownAndRestartAfterDisable",
}
OWNER = "edgeops.maintenance/owner"


def add_workloads(site: Site) -> None:
    gpu = {"gpus": [{"name": "gpu", "deviceName": "example.org/gpu"}]}
    vms = [manifests.vm(name, strategy, devices=gpu if "gpu" in name else None) for name, strategy in VMS.items()]
    for vm, owner in zip(vms, ("network", "lab", "it", "security"), strict=True):
        vm["metadata"]["labels"][OWNER] = owner
    shop = manifests.workload("Deployment", "shop", 3, {"labels": {OWNER: "retail"}})
    site.add(*vms, shop, manifests.budget("shop", maxUnavailable=1), on="node-a")
    site.add(manifests.workload("DaemonSet", "node-agent", tolerations=[{"operator": "Exists"}]))


@contextlib.contextmanager
def bmcs_of(site: Site) -> Iterator[dict[str, RedfishBmc]]:
    """A BMC for each node, whose reset reboots it."""
    with contextlib.ExitStack() as running:
        bmcs = {}
        for name in (node["metadata"]["name"] for node in site.api.list("/api/v1/nodes")):
            bmcs[name] = RedfishBmc(site.plane.authority, on_reset=functools.partial(site.kubelet.reboot, name))
            running.callback(bmcs[name].stop)
        yield bmcs


def inventory_of(site: Site, bmcs: dict[str, RedfishBmc], prefix: str = "") -> dict[str, Json]:
    """The hosts are pretend, so they have no SSH, and their BMCs restart them gracefully."""
    shared = {"maintain_kubeconfig": site.kubeconfig, "maintain_lockdown": False}
    return {prefix + name: {**shared, "maintain_node": name, "maintain_bmc": bmc.options} for name, bmc in bmcs.items()}


@contextlib.contextmanager
def whole_site(folder: Path) -> Iterator[dict[str, Json]]:
    with Site(folder, crds="short") as site:
        site.two_and_a_witness()
        add_workloads(site)
        with bmcs_of(site) as bmcs:
            yield inventory_of(site, bmcs)
