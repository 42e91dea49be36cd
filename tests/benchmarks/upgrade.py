"""What a fleet's upgrade costs the controller, and how soon an end state is reported."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ansible.plugins.loader import init_plugin_loader

from lab.light_fleet import LightFleet, Simulated
from lab.playbooks import Ansible
from lab.processes import until
from lab.programs import CHECKOUT
from lab.single_node import NEW, SingleNode
from lab.upgrade_driver import CAUSE, Driver

from ._peers import BASELINE, baseline, verdict
from ._processes import Measured

PLAYBOOK = "edgeops.maintenance.upgrade"
FORKS = 5
FLEET = 500
SETTLE, SAMPLE = 2, 15


class Cost(NamedTuple):
    cpu: float
    # While all wait before their pivot.
    megabytes: float
    forks: int


def cost(folder: Path, count: int, env: dict[str, str] | None = None, samples_waits: bool = True) -> Cost:
    """Of clusters that upgrade at once. They run in this process.

    All wait together before their pivot, and again in their reboot. The CPU that samples those waits is told apart.
    """
    with LightFleet(folder, count) as fleet:
        clusters = fleet.clusters.values()
        for cluster in clusters:
            cluster.held = cluster.stays_away = True
        together = {"upgrade_canaries": 0, "upgrade_batches": [count]}
        ansible = Ansible(folder, fleet.hosts(), env)
        run = Measured.playbook(ansible, PLAYBOOK, f"--forks={FORKS}", **fleet.variables(), **together)

        def waiting(there: Callable[[Simulated], object]) -> float:
            until(lambda: not run.is_running or all(map(there, clusters)), "every host", 900, pause=0.1)
            assert run.is_running, "The playbook has ended early."
            if not samples_waits:
                return 0
            time.sleep(SETTLE)
            used = run.cpu_so_far()
            time.sleep(SAMPLE)
            return run.cpu_so_far() - used

        try:
            followed = waiting(lambda cluster: "Upgrade" in cluster.times)
            megabytes, forks = run.megabytes(), run.forks()
            for cluster in clusters:
                cluster.held = False
            rebooting = waiting(lambda cluster: cluster.away)
        finally:
            for cluster in clusters:
                cluster.held = cluster.stays_away = False
            usage = run.finish()
        for cluster in clusters:
            assert (cluster.release, cluster.ibu["spec"]["stage"]) == (NEW, "Idle")
            assert not cluster.managed["metadata"]["annotations"]
    found = Cost(usage.cpu - followed - rebooting, megabytes, forks)
    print(
        f"{count} clusters, {BASELINE if env else 'now'}: {found.cpu / count:.3f} s of CPU each, {megabytes:.0f} MB, "
        f"{forks} forks, {usage.seconds:.0f} s",
        flush=True,
    )
    if samples_waits:
        print(
            f"Waiting takes {followed / SAMPLE:.0%} of a core before the pivot, {rebooting / SAMPLE:.0%} in the reboot"
        )
    return found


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


def against_the_baseline(count: int = FLEET) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        then = cost(Path(scratch, "then"), count, baseline(), samples_waits=False)
        now = cost(Path(scratch, "now"), count, samples_waits=False)
    return verdict([(f"CPU for {count} clusters, as a share of {BASELINE}'s", now.cpu / then.cpu, 1)])


def whole_fleet() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (cost(Path(scratch, str(count)), count) for count in (FLEET // 10, FLEET))
    return verdict(
        [
            (f"Seconds of CPU for each of {FLEET} clusters", many.cpu / FLEET, 0.2),
            ("MB in all", many.megabytes, 1024),
            ("Forks below the playbook", many.forks, FORKS),
            (f"CPU for {FLEET} over CPU for {FLEET // 10}", many.cpu / few.cpu, 12),
        ]
    )


PARTS = {"report": report, "cpu": against_the_baseline, "fleet": whole_fleet}
