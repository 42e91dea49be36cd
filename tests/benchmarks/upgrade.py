"""What a fleet's upgrade costs the controller, and how soon an end state is reported."""

import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ansible.plugins.loader import init_plugin_loader

from lab.light_fleet import LightFleet, Simulated
from lab.playbooks import Ansible
from lab.processes import until
from lab.programs import CHECKOUT
from lab.single_node import NEW, SingleNode
from lab.upgrade_driver import CAUSE, Driver

from ._peers import RELEASE, childrens_cpu, first_release, verdict

PLAYBOOK = "edgeops.maintenance.upgrade"
FORKS = 5
FLEET = 500
SETTLE, SAMPLE = 2, 15


class Cost(NamedTuple):
    cpu: float
    # While all wait before their pivot.
    megabytes: float
    forks: int


def cost(folder: Path, count: int, env: dict[str, str] | None = None) -> Cost:
    """Of clusters that upgrade at once. They run in this process. The first release needs a fork for each.

    All wait together before their pivot, and again in their reboot. The CPU that samples those waits is told apart.
    """
    with LightFleet(folder, count) as fleet:
        clusters = fleet.clusters.values()
        for cluster in clusters:
            cluster.held = cluster.stays_away = True
        together, before = {"upgrade_canaries": 0, "upgrade_batches": [count]}, childrens_cpu()
        ansible, began = Ansible(folder, fleet.hosts(), env), time.monotonic()
        process = ansible.start(PLAYBOOK, f"--forks={count if env else FORKS}", **fleet.variables(), **together)

        def waiting(there: Callable[[Simulated], object]) -> float:
            until(lambda: process.poll() is not None or all(map(there, clusters)), "every host", 900, pause=0.5)
            assert process.poll() is None, output.result()[-4000:]
            time.sleep(SETTLE)
            used = cpu_so_far(process.pid)
            time.sleep(SAMPLE)
            return cpu_so_far(process.pid) - used

        with process, ThreadPoolExecutor(1) as pool:
            output = pool.submit(process.stdout.read)
            try:
                followed = waiting(lambda cluster: "Upgrade" in cluster.times)
                summaries = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in family(process.pid)]
                for cluster in clusters:
                    cluster.held = False
                rebooting = waiting(lambda cluster: cluster.away)
            finally:
                for cluster in clusters:
                    cluster.held = cluster.stays_away = False
            assert process.wait() == 0, output.result()[-4000:]
        for cluster in clusters:
            assert (cluster.release, cluster.ibu["spec"]["stage"]) == (NEW, "Idle")
            assert not cluster.managed["metadata"]["annotations"]
    megabytes = sum(int(text.partition("\nPss:")[2].split()[0]) for text in summaries) / 1024
    found = Cost(childrens_cpu() - before - followed - rebooting, megabytes, len(summaries) - 1)
    print(
        f"{count} clusters, {RELEASE if env else 'now'}: {found.cpu / count:.2f} s of CPU each, {megabytes:.0f} MB, "
        f"{found.forks} forks, {time.monotonic() - began:.0f} s. Waiting takes {followed / SAMPLE:.0%} of a core "
        f"before the pivot, and {rebooting / SAMPLE:.0%} in the reboot",
        flush=True,
    )
    return found


def cpu_so_far(pid: int) -> float:
    stats = (Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split() for member in family(pid))
    return sum(int(ticks) for stat in stats for ticks in stat[11:13]) / os.sysconf("SC_CLK_TCK")


def family(pid: int) -> list[int]:
    children = [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return [pid, *(member for child in children for member in family(child))]


def slowest_report(folder: Path) -> float:
    """Seconds from letting a real API server show an end state to the task's return."""
    delays = []
    ends = [
        ("preparing", "prepared", "prep"),
        ("before_pivot", "upgraded", "pre-pivot"),
        ("after_pivot", "upgraded", ""),
    ]
    with SingleNode(folder, real_pivot=False) as node, Driver(node) as drive:
        for row, state, failing in [*ends, ("after_pivot", "upgraded", "post-pivot")] * 3:
            node.reset()
            drive.to(row)
            task = drive.start(state)
            node.agent.script.fail[failing] = CAUSE
            began = time.monotonic()
            drive.release()
            assert bool(task.result().get("failed")) == bool(failing)
            delays.append(time.monotonic() - began)
    return max(delays)


def report() -> bool:
    init_plugin_loader([str(CHECKOUT / ".dev")])
    with tempfile.TemporaryDirectory() as scratch:
        return verdict([("Seconds to report an end state, at worst", slowest_report(Path(scratch)), 2)])


def against_the_release() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        then, now = cost(Path(scratch, "then"), FLEET // 10, first_release()), cost(Path(scratch, "now"), FLEET // 10)
    return verdict([(f"CPU for {FLEET // 10} clusters, as a share of {RELEASE}'s", now.cpu / then.cpu, 1)])


def whole_fleet() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (cost(Path(scratch, str(count)), count) for count in (FLEET // 10, FLEET))
    return verdict(
        [
            (f"Seconds of CPU for each of {FLEET} clusters", many.cpu / FLEET, 0.2),
            ("MB in all", many.megabytes, 1024),
            ("Forks", many.forks, FORKS),
            (f"CPU for {FLEET} over CPU for {FLEET // 10}", many.cpu / few.cpu, 12),
        ]
    )


PARTS = {"report": report, "release": against_the_release, "fleet": whole_fleet}
