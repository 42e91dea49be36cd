"""What a fleet's upgrade costs the controller, and how soon an end state is reported."""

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

from ._peers import RELEASE, childrens_cpu, first_release, verdict

PLAYBOOK = "edgeops.maintenance.upgrade"
FORKS = 5
FLEET = 500


def cost(folder: Path, count: int, env: dict[str, str] | None = None) -> tuple[float, float, float]:
    """For clusters that upgrade at once: seconds of CPU, MB while all wait before their pivot, and processes then.

    The clusters run in this process. The first release needs a fork for each.
    """
    with LightFleet(folder, count) as fleet:
        clusters = fleet.clusters.values()
        for cluster in clusters:
            cluster.held = True
        together, before = {"upgrade_canaries": 0, "upgrade_batches": [count]}, childrens_cpu()
        ansible = Ansible(folder, fleet.hosts(), env)
        process = ansible.start(PLAYBOOK, f"--forks={count if env else FORKS}", **fleet.variables(), **together)
        with process, ThreadPoolExecutor(1) as pool:
            output = pool.submit(process.stdout.read)
            try:
                until(
                    lambda: all("Upgrade" in cluster.times for cluster in clusters),
                    "every host to wait",
                    600,
                    pause=0.5,
                )
                summaries = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in family(process.pid)]
            finally:
                for cluster in clusters:
                    cluster.held = False
            assert process.wait() == 0, output.result()[-4000:]
        for cluster in clusters:
            assert (cluster.release, cluster.ibu["spec"]["stage"]) == (NEW, "Idle")
            assert not cluster.managed["metadata"]["annotations"]
    megabytes = sum(int(text.partition("\nPss:")[2].split()[0]) for text in summaries) / 1024
    cpu = childrens_cpu() - before
    whose = RELEASE if env else "now"
    print(f"{count} clusters, {whose}: {cpu:.1f} s of CPU, {megabytes:.0f} MB in {len(summaries)} processes")
    return cpu, megabytes, len(summaries)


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


def main() -> bool:
    init_plugin_loader([str(CHECKOUT / ".dev")])
    with tempfile.TemporaryDirectory() as scratch:
        delay = slowest_report(Path(scratch, "delay"))
        cost(Path(scratch, "then"), FLEET // 10, first_release())
        few, many = (cost(Path(scratch, str(count)), count) for count in (FLEET // 10, FLEET))
    return verdict(
        [
            ("Seconds to report an end state, at worst", delay, 2),
            (f"Seconds of CPU for each of {FLEET} clusters", many[0] / FLEET, 0.2),
            ("MB in all", many[1], 1024),
            ("Forks", many[2] - 1, FORKS),
            (f"CPU for {FLEET} over CPU for {FLEET // 10}", many[0] / few[0], 12),
        ]
    )
