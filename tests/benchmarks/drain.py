"""Whole processes draining one node, each on a fresh cluster: ours, kubectl drain and kubernetes.core.k8s_drain."""

import compileall
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from lab import manifests as m
from lab.kubevirt import ENDED, VERSION, phase
from lab.playbooks import Ansible
from lab.processes import until
from lab.programs import CHECKOUT, program
from lab.site import Site

from ._peers import peer_collections

ROUNDS = 3
NODE = "node-a"


def pods(site: Site) -> None:
    site.add(*(m.workload("Deployment", f"app{n}", 10) for n in range(10)), on=NODE)


def budgets(site: Site) -> None:
    site.add(*(m.workload("Deployment", f"app{n}", 6) for n in range(5)), on=NODE)
    site.add(*(m.budget(f"app{n}", maxUnavailable=1) for n in range(5)))


def vms(site: Site) -> None:
    site.add(*(m.vm(f"vm{n}", evictionStrategy="LiveMigrate") for n in range(20)), on=NODE)


def playbook(site: Site, task: dict) -> None:
    paths = {"ANSIBLE_COLLECTIONS_PATH": f"{CHECKOUT / '.dev'}:{peer_collections()}"}
    play = [{"hosts": "localhost", "gather_facts": False, "tasks": [task]}]
    Ansible(site.plane.folder / "ansible", env=paths).run(play).succeeded()


def ours(site: Site) -> None:
    playbook(site, {"edgeops.maintenance.node_maintenance": {"kubeconfig": site.kubeconfig, "name": NODE}})


def k8s_drain(site: Site) -> None:
    options = {"kubeconfig": site.plane.kubeconfig_for("peer"), "name": NODE}
    options["delete_options"] = {"wait_sleep": 1, "wait_timeout": 600, "ignore_daemonsets": True}
    loop = {"register": "drain", "until": "drain is succeeded", "retries": 300, "delay": 1}
    playbook(site, {"kubernetes.core.k8s_drain": options, **loop})


def kubectl(site: Site) -> None:
    access = [f"--kubeconfig={site.plane.kubeconfig_for('peer')}", f"--cache-dir={site.plane.folder / 'cache'}"]
    command = [program("kubectl"), *access, "drain", NODE, "--ignore-daemonsets", "--delete-emptydir-data"]
    subprocess.run(command, check=True, capture_output=True)


def own_need(site: Site) -> None:
    """Every migration asked for at once, from a process that is already running."""
    for vmi in site.kubevirt.vmis.items():
        name = vmi["metadata"]["name"]
        site.api.create(m.manifest(VERSION, "VirtualMachineInstanceMigration", name, spec={"vmiName": name}))
    until(lambda: sum(phase(obj) in ENDED for obj in site.kubevirt.migrations.items()) == 20, "migrations", pause=0.01)


def measure(load: Callable[[Site], None], tool: Callable[[Site], None]) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder), crds="short" if load is vms else None) as site:
        site.two_and_a_witness()
        load(site)
        site.kubelet.start_seconds = site.kubelet.stop_seconds = 0.5
        if site.kubevirt:
            site.kubevirt.migration_seconds = 0.5
        began = time.monotonic()
        tool(site)
        took = time.monotonic() - began
        if left := site.pods(NODE):
            raise RuntimeError(f"{tool.__name__} left {len(left)} pods on the node")
        return took, len(site.plane.requests())


def compare(title: str, load: Callable[[Site], None], *tools: Callable[[Site], None]) -> dict[str, tuple[float, float]]:
    rounds = [[measure(load, tool) for tool in tools] for _ in range(ROUNDS)]
    medians = {}
    for tool, runs in zip(tools, zip(*rounds, strict=True), strict=True):
        times, requests = zip(*runs, strict=True)
        took, sent = medians[tool.__name__] = statistics.median(times), statistics.median(requests)
        spread = f"{min(times):.1f} to {max(times):.1f}"
        print(f"{title}: {tool.__name__} {took:.2f} s ({spread}), {sent:.0f} requests", flush=True)
    return medians


def main() -> bool:
    peer_collections()
    # Python keeps no bytecode where PYTHONDONTWRITEBYTECODE is set, and an installed collection has it after one run.
    for path in (CHECKOUT / "plugins", peer_collections() / "ansible_collections" / "kubernetes"):
        compileall.compile_dir(path, quiet=2)
    free = compare("100 pods, no budget", pods, ours, kubectl, k8s_drain)
    held = compare("5 x 6 pods, maxUnavailable 1", budgets, ours, kubectl)
    guests = compare("20 VMs", vms, ours, own_need)
    results = {
        "100 pods, times faster than kubectl (6)": (ratio := free["kubectl"][0] / free["ours"][0], ratio >= 6),
        "100 pods, times faster than k8s_drain (1.5)": (ratio := free["k8s_drain"][0] / free["ours"][0], ratio >= 1.5),
        "budgets, times faster than kubectl (5)": (ratio := held["kubectl"][0] / held["ours"][0], ratio >= 5),
        "VMs, seconds over the cluster's own need (1.5)": (
            over := guests["ours"][0] - guests["own_need"][0],
            over <= 1.5,
        ),
        "requests, as a share of kubectl's (1)": (
            share := max(run["ours"][1] / run["kubectl"][1] for run in (free, held)),
            share <= 1,
        ),
    }
    for title, (value, met) in results.items():
        print(f"{title}: {value:.2f} {'met' if met else 'MISSED'}")
    return all(met for _, met in results.values())
