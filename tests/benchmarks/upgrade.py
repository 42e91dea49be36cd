"""What a fleet's upgrade costs the controller, and how soon an end state is reported."""

import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ansible.plugins.loader import init_plugin_loader

from lab.light_fleet import LightFleet
from lab.playbooks import Ansible
from lab.processes import until
from lab.programs import CHECKOUT
from lab.single_node import NEW, SingleNode
from lab.upgrade_driver import CAUSE, Driver

PLAYBOOK = "edgeops.maintenance.upgrade"
FORKS = 50
WAITING = 100


def cost(folder: Path, count: int) -> tuple[float, float]:
    """CPU and wall seconds of ansible-playbook with all its workers. The clusters run in this process."""
    with LightFleet(folder, count) as fleet:
        ansible = Ansible(folder, fleet.hosts())
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        ansible.run(PLAYBOOK, f"--forks={FORKS}", **fleet.variables()).succeeded()
        after, wall = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - began
        for cluster in fleet.clusters.values():
            assert (cluster.release, cluster.ibu["spec"]["stage"]) == (NEW, "Idle")
            assert not cluster.managed["metadata"]["annotations"]
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall


def family(pid: int) -> list[int]:
    children = [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return [pid, *(member for child in children for member in family(child))]


def megabytes_while_waiting(folder: Path) -> float:
    """The proportional set size of the playbook and its workers, for each host that waits before its pivot."""
    with LightFleet(folder, WAITING) as fleet:
        clusters = fleet.clusters.values()
        for cluster in clusters:
            cluster.held = True
        together = {"upgrade_canaries": 0, "upgrade_batches": [WAITING]}
        process = Ansible(folder, fleet.hosts()).start(PLAYBOOK, f"--forks={WAITING}", **fleet.variables(), **together)
        with process, ThreadPoolExecutor(1) as pool:
            output = pool.submit(process.stdout.read)
            try:
                until(lambda: all("Upgrade" in cluster.times for cluster in clusters), "every host to wait", 600)
                summaries = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in family(process.pid)]
            finally:
                for cluster in clusters:
                    cluster.held = False
            assert process.wait() == 0, output.result()[-4000:]
    return sum(int(text.partition("\nPss:")[2].split()[0]) for text in summaries) / 1024 / WAITING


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


def main() -> bool:
    init_plugin_loader([str(CHECKOUT / ".dev")])
    with tempfile.TemporaryDirectory() as scratch:
        delay = slowest_report(Path(scratch, "delay"))
        memory = megabytes_while_waiting(Path(scratch, "memory"))
        (few, few_wall), (many, many_wall) = (cost(Path(scratch, str(count)), count) for count in (50, 500))
    print(f"50 clusters: {few:.1f} s of CPU in {few_wall:.0f} s. 500 clusters: {many:.1f} s in {many_wall:.0f} s.")
    figures = [
        ("Seconds to report an end state, at worst", delay, 2),
        ("Seconds of CPU for each of 500 clusters", many / 500, 0.5),
        ("MB for each waiting host", memory, 15),
        ("CPU for 500 over CPU for 50", many / few, 12),
    ]
    for name, value, target in figures:
        print(f"{name}: {value:.2f} (at most {target})")
    return all(value <= target for _name, value, target in figures)
