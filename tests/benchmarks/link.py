"""What a reboot of three empty nodes beside 2,000 pods costs the site's link."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from lab.crowded_site import EMPTY_NODES, crowd, gzipped_list_size
from lab.demo_site import bmcs_of, inventory_of
from lab.playbooks import Ansible
from lab.site import Site
from lab.slow_link import SlowLink

from ._peers import verdict

PODS = 2000
ROUND_TRIP = 0.6


@dataclass(frozen=True)
class Cost:
    seconds: float
    bytes_down: int
    requests: int
    connections: int


def reboot(site: Site, folder: Path, round_trip: float) -> Cost:
    with bmcs_of(site) as bmcs, SlowLink(site.plane.url, round_trip) as link:
        far = {"maintain_kubeconfig": site.plane.kubeconfig_for("operator", link.url)}
        inventory = inventory_of(site, bmcs)
        ansible = Ansible(folder, {name: inventory[name] | far for name in EMPTY_NODES})
        site.plane.forget_requests()
        began = time.monotonic()
        ansible.run("edgeops.maintenance.maintain", maintain_action="reboot", maintain_id=folder.name).succeeded()
        cost = Cost(time.monotonic() - began, link.bytes_down, len(site.plane.requests()), link.connections)
        assert [len(bmcs[name].resets) for name in EMPTY_NODES] == [1] * len(EMPTY_NODES)
    print(
        f"Round trip of {round_trip * 1000:.0f} ms: {cost.seconds:.0f} s, {cost.bytes_down / 1e6:.2f} MB, "
        f"{cost.requests} requests, {cost.connections} connections",
        flush=True,
    )
    return cost


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        crowd(site, PODS)
        one_list = gzipped_list_size(site.plane)
        print(f"One gzipped list of {PODS} pods: {one_list / 1e6:.2f} MB", flush=True)
        near, far = reboot(site, Path(folder, "near"), 0), reboot(site, Path(folder, "far"), ROUND_TRIP)
    return verdict(
        [
            ("Bytes down the link, in gzipped lists of the pods", near.bytes_down / one_list, 2),
            ("Requests", near.requests, 150),
            ("Connections", near.connections, 15),
            ("Seconds that the round trip adds", far.seconds - near.seconds, 30),
        ]
    )
