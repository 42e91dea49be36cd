"""Whole processes draining one node, each on a fresh cluster: ours, kubectl drain and kubernetes.core.k8s_drain."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from lab import manifests as m
from lab.api import ApiFailure, path_to
from lab.kubevirt import ENDED, VERSION, phase
from lab.playbooks import Ansible
from lab.processes import until
from lab.programs import CACHE, program
from lab.site import Site

from ._peers import RELEASE, childrens_cpu, first_release, peer_collections, verdict

ROUNDS = int(os.environ.get("ROUNDS", "3"))
NODE = "node-a"


def pods(site: Site) -> None:
    site.add(*(m.workload("Deployment", f"app{n}", 10) for n in range(10)), on=NODE)


def budgets(site: Site) -> None:
    site.add(*(m.workload("Deployment", f"app{n}", 6) for n in range(5)), on=NODE)
    site.add(*(m.budget(f"app{n}", maxUnavailable=1) for n in range(5)))


def vms(site: Site) -> None:
    site.add(*(m.vm(f"vm{n}", evictionStrategy="LiveMigrate") for n in range(20)), on=NODE)


def playbook(site: Site, task: dict, env: dict[str, str] | None = None) -> None:
    play = [{"hosts": "localhost", "gather_facts": False, "tasks": [task]}]
    Ansible(site.plane.folder / "ansible", env=env).run(play).succeeded()


def ours(site: Site, env: dict[str, str] | None = None) -> None:
    playbook(site, {"edgeops.maintenance.node_maintenance": {"kubeconfig": site.kubeconfig, "name": NODE}}, env)


def released(site: Site) -> None:
    ours(site, {"ANSIBLE_COLLECTIONS_PATH": str(CACHE / RELEASE)})


@cache
def empty_playbook() -> float:
    """The median of runs with one task that does nothing."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(ROUNDS):
            began = time.monotonic()
            play = {"hosts": "localhost", "gather_facts": False, "tasks": [{"ansible.builtin.debug": {}}]}
            Ansible(Path(folder)).run([play]).succeeded()
            times.append(time.monotonic() - began)
    return statistics.median(times)


def k8s_drain(site: Site) -> None:
    options = {"kubeconfig": site.plane.kubeconfig_for("peer"), "name": NODE}
    options["delete_options"] = {"wait_sleep": 1, "wait_timeout": 600, "ignore_daemonsets": True}
    loop = {"register": "drain", "until": "drain is succeeded", "retries": 300, "delay": 1}
    playbook(
        site, {"kubernetes.core.k8s_drain": options, **loop}, {"ANSIBLE_COLLECTIONS_PATH": str(peer_collections())}
    )


def kubectl(site: Site) -> None:
    access = [f"--kubeconfig={site.plane.kubeconfig_for('peer')}", f"--cache-dir={site.plane.folder / 'cache'}"]
    command = [program("kubectl"), *access, "drain", NODE, "--ignore-daemonsets", "--delete-emptydir-data"]
    subprocess.run(command, check=True, capture_output=True)


def own_need(site: Site) -> None:
    """Everything asked for as soon as the cluster allows it, from a process that is already running."""
    site.api.patch(f"/api/v1/nodes/{NODE}", {"spec": {"unschedulable": True}})
    (_migrate_all if site.kubevirt else _evict_all)(site)


def _evict_all(site: Site) -> None:
    def evicted(pod: dict) -> bool:
        name = pod["metadata"]["name"]
        with contextlib.suppress(ApiFailure):
            return bool(site.api.call("POST", f"{path_to(pod)}/eviction", m.manifest("policy/v1", "Eviction", name)))
        return False

    # The pods of one Deployment go in turn, as the API server makes evictions under one budget conflict.
    apps: dict[str, list[dict]] = {}
    for pod in site.pods(NODE):
        apps.setdefault(pod["metadata"]["generateName"], []).append(pod)
    with ThreadPoolExecutor(len(apps)) as pool:
        list(
            pool.map(
                lambda pods: [until(partial(evicted, pod), "an eviction", pause=0.05) for pod in pods], apps.values()
            )
        )
    until(lambda: not site.pods(NODE), "an empty node", pause=0.05)


def _migrate_all(site: Site) -> None:
    for vmi in site.kubevirt.vmis.items():
        name = vmi["metadata"]["name"]
        site.api.create(m.manifest(VERSION, "VirtualMachineInstanceMigration", name, spec={"vmiName": name}))
    until(lambda: sum(phase(obj) in ENDED for obj in site.kubevirt.migrations.items()) == 20, "migrations", pause=0.01)


def measure(load: Callable[[Site], None], tool: Callable[[Site], None]) -> tuple[float, int, float]:
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder), crds="short" if load is vms else None) as site:
        site.two_and_a_witness()
        load(site)
        site.kubelet.start_seconds = site.kubelet.stop_seconds = 0.5
        if site.kubevirt:
            site.kubevirt.migration_seconds = 0.5
        site.plane.forget_requests()
        began, before = time.monotonic(), childrens_cpu()
        tool(site)
        took, cpu = time.monotonic() - began, childrens_cpu() - before
        if left := site.pods(NODE):
            raise RuntimeError(f"{tool.__name__} left {len(left)} pods on the node")
        return took, len(site.plane.requests()), cpu


def compare(title: str, load: Callable[[Site], None], *tools: Callable[[Site], None]) -> dict[str, tuple[float, float]]:
    rounds = [[measure(load, tool) for tool in tools] for _ in range(ROUNDS)]
    medians = {}
    for tool, runs in zip(tools, zip(*rounds, strict=True), strict=True):
        times, requests, cpu = zip(*runs, strict=True)
        took, sent = medians[tool.__name__] = statistics.median(times), statistics.median(requests)
        spread = f"{min(times):.1f} to {max(times):.1f}"
        cost = "" if tool is own_need else f", {sent:.0f} requests, {statistics.median(cpu):.1f} s of CPU"
        print(f"{title}: {tool.__name__} {took:.2f} s ({spread}){cost}", flush=True)
    return medians


def targets(title: str, load: Callable[[Site], None], *others: Callable[[Site], None]) -> bool:
    first_release()
    print(f"An empty playbook: {(empty := empty_playbook()):.2f} s")
    took = {tool: figures[0] for tool, figures in compare(title, load, ours, own_need, *others).items()}
    figures = [
        (f"{title}, seconds over the own need and an empty playbook", took["ours"] - took["own_need"] - empty, 0.5)
    ]
    if "released" in took:
        figures.append((f"{title}, time as a share of {RELEASE}'s", took["ours"] / took["released"], 1))
    return verdict(figures)


def peers() -> bool:
    peer_collections()
    figures = []
    for title, load, others in (
        ("100 pods", pods, [kubectl, k8s_drain]),
        ("30 pods under budgets", budgets, [kubectl]),
    ):
        run = compare(title, load, ours, *others)
        for peer in others:
            print(f"{title}: {run[peer.__name__][0] / run['ours'][0]:.1f} times faster than {peer.__name__}")
        figures.append((f"{title}, requests as a share of kubectl's", run["ours"][1] / run["kubectl"][1], 1))
    return verdict(figures)


PARTS = {
    "pods": partial(targets, "100 pods", pods, released),
    "budgets": partial(targets, "30 pods under budgets", budgets, released),
    "vms": partial(targets, "20 VMs", vms),
    "peers": peers,
}
