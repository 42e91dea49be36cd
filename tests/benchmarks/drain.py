"""Whole processes draining one node, each on a fresh cluster: ours, kubectl drain and kubernetes.core.k8s_drain."""

import contextlib
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from lab import manifests as m
from lab.api import ApiFailure, path_to
from lab.controller import Mirror
from lab.kubelet import is_true
from lab.kubevirt import ENDED, VERSION, phase
from lab.playbooks import Ansible
from lab.processes import until
from lab.programs import program
from lab.site import Site

from ._peers import peer_collections, verdict
from ._processes import Measured, Usage

ROUNDS = int(os.environ.get("ROUNDS", "5"))
NODE = "node-a"
Tool = Callable[[Site], Usage]


def pods(site: Site) -> None:
    site.add(*(m.workload("Deployment", f"app{n}", 10) for n in range(10)), on=NODE)


def budgets(site: Site) -> None:
    site.add(*(m.workload("Deployment", f"app{n}", 6) for n in range(5)), on=NODE)
    site.add(*(m.budget(f"app{n}", maxUnavailable=1) for n in range(5)))


def vms(site: Site) -> None:
    site.add(*(m.vm(f"vm{n}", evictionStrategy="LiveMigrate") for n in range(20)), on=NODE)


def playbook(site: Site, task: dict, env: dict[str, str] | None = None) -> Usage:
    play = [{"hosts": "localhost", "gather_facts": False, "tasks": [task]}]
    return Measured.playbook(Ansible(site.plane.folder / "ansible", env=env), play).finish()


def ours(site: Site) -> Usage:
    return playbook(site, {"edgeops.maintenance.node_maintenance": {"kubeconfig": site.kubeconfig, "name": NODE}})


def empty_playbook() -> float:
    """The median of runs with one task that does nothing."""
    play = [{"hosts": "localhost", "gather_facts": False, "tasks": [{"ansible.builtin.debug": {}}]}]
    times = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            times.append(Measured.playbook(Ansible(Path(folder)), play).finish().seconds)
    return statistics.median(times)


def k8s_drain(site: Site) -> Usage:
    options = {"kubeconfig": site.plane.kubeconfig_for("peer"), "name": NODE}
    options["delete_options"] = {"wait_sleep": 1, "wait_timeout": 600, "ignore_daemonsets": True}
    loop = {"register": "drain", "until": "drain is succeeded", "retries": 300, "delay": 1}
    return playbook(
        site, {"kubernetes.core.k8s_drain": options, **loop}, {"ANSIBLE_COLLECTIONS_PATH": str(peer_collections())}
    )


def kubectl(site: Site) -> Usage:
    access = [f"--kubeconfig={site.plane.kubeconfig_for('peer')}", f"--cache-dir={site.plane.folder / 'cache'}"]
    command = [program("kubectl"), *access, "drain", NODE, "--ignore-daemonsets", "--delete-emptydir-data"]
    return Measured(command).finish()


def own_need(site: Site) -> Usage:
    """Everything asked for as soon as it is safe and the cluster allows it, from a process that is already running."""
    with contextlib.ExitStack() as stack:
        watched = Mirror(site.api, "/api/v1/pods", threading.Event())
        stack.callback(watched.stop)
        watched.synced.wait()
        began = time.monotonic()
        site.api.patch(f"/api/v1/nodes/{NODE}", {"spec": {"unschedulable": True}})
        if site.kubevirt:
            _migrate_all(site)
        else:
            _evict_all(site, watched)
        return Usage(time.monotonic() - began, 0, 0, "")


def _evict_all(site: Site, watched: Mirror) -> None:
    def evicted(pod: dict) -> bool:
        name = pod["metadata"]["name"]
        with contextlib.suppress(ApiFailure):
            return bool(site.api.call("POST", f"{path_to(pod)}/eviction", m.manifest("policy/v1", "Eviction", name)))
        return False

    def is_here(pod: dict) -> bool:
        return pod["spec"].get("nodeName") == NODE

    def app_of(pod: dict) -> str:
        return pod["metadata"]["generateName"]

    def serves_elsewhere(app: str) -> bool:
        return any(app_of(pod) == app and not is_here(pod) and is_true(pod) for pod in watched.items())

    def move(app: str) -> None:
        """In turn, as evictions under one budget conflict. The last pod serves until a replacement is Ready."""
        *others, last = apps[app]
        for pod in others:
            until(partial(evicted, pod), "an eviction", pause=0.05)
        until(partial(serves_elsewhere, app), "a replacement", pause=0.02)
        until(partial(evicted, last), "an eviction", pause=0.05)

    apps: dict[str, list[dict]] = {}
    for pod in filter(is_here, watched.items()):
        apps.setdefault(app_of(pod), []).append(pod)
    with ThreadPoolExecutor(len(apps)) as pool:
        list(pool.map(move, apps))
    until(lambda: all(phase(pod) in ENDED for pod in watched.items() if is_here(pod)), "an empty node", pause=0.01)


def _migrate_all(site: Site) -> None:
    for vmi in site.kubevirt.vmis.items():
        name = vmi["metadata"]["name"]
        site.api.create(m.manifest(VERSION, "VirtualMachineInstanceMigration", name, spec={"vmiName": name}))
    until(lambda: sum(phase(obj) in ENDED for obj in site.kubevirt.migrations.items()) == 20, "migrations", pause=0.01)


def measure(load: Callable[[Site], None], tool: Tool) -> tuple[float, int, float]:
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder), crds="short" if load is vms else None) as site:
        site.two_and_a_witness()
        load(site)
        site.kubelet.start_seconds = site.kubelet.stop_seconds = 0.5
        if site.kubevirt:
            site.kubevirt.migration_seconds = 0.5
        site.plane.forget_requests()
        usage = tool(site)
        if left := site.pods(NODE):
            raise RuntimeError(f"{tool.__name__} left {len(left)} pods on the node")
        return usage.seconds, len(site.plane.requests()), usage.cpu


def compare(title: str, load: Callable[[Site], None], *tools: Tool) -> dict[str, tuple[float, float]]:
    rounds = [[measure(load, tool) for tool in tools] for _ in range(ROUNDS)]
    medians = {}
    for tool, runs in zip(tools, zip(*rounds, strict=True), strict=True):
        times, requests, cpu = zip(*runs, strict=True)
        took, sent = medians[tool.__name__] = statistics.median(times), statistics.median(requests)
        spread = f"{min(times):.1f} to {max(times):.1f}"
        cost = "" if tool is own_need else f", {sent:.0f} requests, {statistics.median(cpu):.1f} s of CPU"
        print(f"{title}: {tool.__name__} {took:.2f} s ({spread}){cost}", flush=True)
    return medians


def targets(title: str, load: Callable[[Site], None], *others: Tool) -> bool:
    print(f"An empty playbook: {(empty := empty_playbook()):.2f} s")
    took = {tool: figures[0] for tool, figures in compare(title, load, ours, own_need, *others).items()}
    figures = [
        (f"{title}, seconds over the own need and an empty playbook", took["ours"] - took["own_need"] - empty, 0.5)
    ]
    if k8s_drain in others:
        figures.append((f"{title}, time as a share of k8s_drain's", took["ours"] / took["k8s_drain"], 0.5))
    return verdict(figures)


def peers() -> bool:
    figures = []
    for title, load in {"100 pods": pods, "30 pods under budgets": budgets}.items():
        run = compare(title, load, ours, kubectl)
        print(f"{title}: {run['kubectl'][0] / run['ours'][0]:.1f} times as fast as kubectl")
        figures.append((f"{title}, requests as a share of kubectl's", run["ours"][1] / run["kubectl"][1], 1))
    return verdict(figures)


PARTS = {
    "pods": partial(targets, "100 pods", pods, k8s_drain),
    "budgets": partial(targets, "30 pods under budgets", budgets),
    "vms": partial(targets, "20 VMs", vms),
    "peers": peers,
}
