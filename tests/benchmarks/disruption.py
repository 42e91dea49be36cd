"""What a month of updates costs a site's services: with `maintain`, with kubectl drain each time, and in kured's way.

All is counted from the API server's watch. The three run side by side, each on a copy of the same site.
"""

from __future__ import annotations

import contextlib
import os
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lab.kubelet import is_true
from lab.mixed_site import Kind, Layout, build, layout_of, settle
from lab.patched_node import PatchedNode, Update
from lab.playbooks import Ansible
from lab.processes import until
from lab.programs import program
from lab.random_rolls import Suffering, suffering
from lab.site import Site

from ._peers import verdict

# Seeds below 100 are for development.
SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "100 101").split()]
START, STOP, MIGRATION, BOOT = 2, 1, 1, 6
# Those that keep a Ready replica through some order of evictions and migrations.
COULD_STAY_UP = (Kind.STATELESS, Kind.REPLICATED_DATABASE, Kind.MIGRATING_VM)
SECONDS, RESTARTS, MOVED, STOPPED = "seconds without a replica", "pods restarted", "VMs moved", "VMs stopped"
_ALLOWED = {Kind.SINGLE_DATABASE: "restart-in-place", Kind.REPLICATED_DATABASE: "wait-for-node"}
_KUREDS_TAINT = "weave.works/kured-node-reboot:PreferNoSchedule"

# Each figure, for each kind of update and of service.
Figures = Counter[tuple[str, Update, Kind]]


def month_of(seed: int) -> list[Update]:
    """One update for each night. Every second month has one of a daemon."""
    month = [*[Update.TOOL] * 4, Update.LIBRARY, Update.KERNEL, *[Update.DAEMON] * (seed % 2)]
    random.Random(seed).shuffle(month)
    return month


@dataclass(frozen=True)
class Copy:
    site: Site
    layout: Layout
    hosts: list[PatchedNode]
    chance: random.Random

    def kubectl(self, *arguments: str) -> None:
        plane = self.site.plane
        access = [f"--kubeconfig={plane.folder / 'peer.kubeconfig'}", f"--cache-dir={plane.folder / 'cache'}"]
        done = subprocess.run([program("kubectl"), *access, *arguments], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"kubectl {arguments} failed:\n{done.stderr[-4000:]}")

    def drain(self, host: PatchedNode) -> None:
        self.kubectl("drain", host.name, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=10m")

    def reboot(self, host: PatchedNode) -> None:
        def is_back() -> bool:
            node = self.site.node(host.name)
            return host.reboots > reboots and is_true(node) and node["status"]["nodeInfo"]["bootID"] != boot

        reboots, boot = host.reboots, self.site.node(host.name)["status"]["nodeInfo"]["bootID"]
        host.run("reboot")
        until(is_back, f"the reboot of {host.name}", pause=0.1)


def ours(copy: Copy) -> None:
    inventory = {host.name: host.variables | {"maintain_kubeconfig": copy.site.kubeconfig} for host in copy.hosts}
    entries = [
        {"namespace": "default", "name": service.name, "allow": [_ALLOWED[service.kind]]}
        for service in copy.layout.services
        if service.kind in _ALLOWED
    ]
    change = {"maintain_packages": "security", "maintain_action": "reboot_if_needed", "maintain_workloads": entries}
    Ansible(copy.site.plane.folder / "ansible", inventory).run("edgeops.maintenance.maintain", **change).succeeded()


def kubectl_drain(copy: Copy) -> None:
    """It downloads beforehand, reboots only if that is needed, and waits for every replica before the next node."""
    for host in copy.hosts:
        host.run("apt-get -q update; apt-get -qy --download-only dist-upgrade")
    for host in copy.hosts:
        copy.drain(host)
        host.run("apt-get -qy dist-upgrade")
        if host.needs_reboot:
            copy.reboot(host)
        copy.kubectl("uncordon", host.name)
        settle(copy.site, copy.layout)


def kured(copy: Copy) -> None:
    """With --prefer-no-schedule-taint, and a --lock-release-delay that is always long enough for every replica.

    kured drains with kubectl's own library. Its nodes race for its lock, so their order is random.
    """
    for host in copy.hosts:
        host.run("apt-get -q update; apt-get -qy dist-upgrade")
    waiting = [host for host in copy.hosts if host.needs_reboot]
    copy.chance.shuffle(waiting)
    for host in waiting:
        copy.kubectl("taint", "node", host.name, _KUREDS_TAINT)
    for host in waiting:
        copy.drain(host)
        copy.reboot(host)
        copy.kubectl("uncordon", host.name)
        copy.kubectl("taint", "node", host.name, f"{_KUREDS_TAINT}-")
        settle(copy.site, copy.layout)


TOOLS = (ours, kubectl_drain, kured)


def measure(seed: int, month: list[Update], tool: Callable[[Copy], None]) -> Figures:
    layout, figures = layout_of(seed), Figures()
    with contextlib.ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        site = running.enter_context(Site(folder, crds="short"))
        Path(site.plane.kubeconfig_for("peer")).rename(folder / "peer.kubeconfig")
        build(site, layout)
        site.kubelet.start_seconds, site.kubelet.stop_seconds, site.kubelet.boot_seconds = START, STOP, BOOT
        # A pod that goes down with its host must not read Ready for a moment longer.
        site.kubelet.notice_seconds = 0
        site.kubevirt.migration_seconds = MIGRATION
        hosts = [running.enter_context(PatchedNode(folder / name, name, site.kubelet)) for name in layout.nodes]
        copy, reboots = Copy(site, layout, hosts, random.Random(seed)), 0
        for update in month:
            for host in hosts:
                host.offer(update)
            with suffering(site) as seen:
                tool(copy)
                settle(site, layout)
            reboots += update in (Update.LIBRARY, Update.KERNEL)
            if not all(host.is_current and host.reboots == reboots for host in hosts):
                raise RuntimeError(f"{tool.__name__} has not done the same work for {update} with seed {seed}")
            figures.update(_figures_of(seen, layout, update))
    return figures


def _figures_of(seen: Suffering, layout: Layout, update: Update) -> Figures:
    figures = Figures()
    for service in layout.services:
        name = service.name
        found = {RESTARTS: seen.moves[name] + seen.restarts[name]}
        if service.kind.is_vm:
            found = {MOVED: seen.moves[name], STOPPED: seen.outages[name]}
        figures.update({(what, update, service.kind): n for what, n in (found | {SECONDS: seen.seconds[name]}).items()})
    return figures


def total(figures: Figures, what: str, updates: Collection[Update] = Update, kinds: Collection[Kind] = Kind) -> float:
    return sum(figures[what, update, kind] for update in updates for kind in kinds)


def _print_table(title: str, sums: list[Figures]) -> None:
    rows = {what: partial(total, what=what) for what in (SECONDS, RESTARTS, MOVED, STOPPED)}
    rows[f"{SECONDS}: could have stayed up"] = partial(total, what=SECONDS, kinds=COULD_STAY_UP)
    rows |= {f"{SECONDS}: {kind}": partial(total, what=SECONDS, kinds=[kind]) for kind in Kind}
    for what in (SECONDS, RESTARTS):
        rows |= {f"{what}, for {u.name.lower()} updates": partial(total, what=what, updates=[u]) for u in Update}
    print(f"{title:50}" + "".join(f"{tool.__name__:>15}" for tool in TOOLS))
    for label, row in rows.items():
        print(f"  {label:48}" + "".join(f"{row(figures):15.0f}" for figures in sums), flush=True)


def main(seeds: Collection[int] = SEEDS, month: Callable[[int], list[Update]] = month_of) -> bool:
    sums = [Figures() for _ in TOOLS]
    for seed in seeds:
        with ProcessPoolExecutor(len(TOOLS)) as pool:
            found = list(pool.map(partial(measure, seed, month(seed)), TOOLS))
        _print_table(f"Seed {seed}, at a load of {os.getloadavg()[1]:.1f}", found)
        for figures, more in zip(sums, found, strict=True):
            figures.update(more)
    _print_table(f"All {len(seeds)} months", sums)
    own, drained, rebooted = sums
    avoidable = partial(total, what=SECONDS, kinds=COULD_STAY_UP)
    return verdict(
        [
            (f"Against kubectl drain, {SECONDS}", total(own, SECONDS), total(drained, SECONDS) / 2),
            (f"Against kubectl drain, {RESTARTS}", total(own, RESTARTS), total(drained, RESTARTS) / 2),
            (f"Against kured, {SECONDS} that could have stayed up", avoidable(own), avoidable(rebooted) / 2),
            (f"Against kured, {RESTARTS}", total(own, RESTARTS), total(rebooted, RESTARTS)),
        ]
    )
